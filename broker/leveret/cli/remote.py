"""What the commands that talk to a running broker have in common."""

import json
import os
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any

import click

from leveret.cli.api import Api
from leveret.cli.output import echo_json
from leveret.config.places import CONTROL_SOCKET, Places

DEFAULT_URL = "http://127.0.0.1:15672"

Show = Callable[[Any], None]

vhost_option = click.option("-p", "--vhost", default="/", show_default=True)
count_option = click.option("-n", "--count", type=click.IntRange(0), help="At most this many.")


def pairs(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise click.BadParameter(f"expected NAME=VALUE, not {wrong[0]!r}")
    return dict(each.split("=", 1) for each in given)


def typed_pairs(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, object]:
    try:
        return {
            name.removesuffix(":"): json.loads(text) if name.endswith(":") else text
            for name, text in pairs(context, parameter, given).items()
        }
    except (ValueError, RecursionError):
        raise click.BadParameter("what follows := must be JSON") from None


header_option = click.option(
    "-H",
    "--header",
    "headers",
    multiple=True,
    callback=typed_pairs,
    metavar="NAME=VALUE",
    help="A header, which is text unless given as NAME:=JSON. It may be repeated.",
)


url_option = click.option(
    "--url", envvar="LEVERET_URL", help=f"Management URL.  [default: {DEFAULT_URL}]"
)
data_dir_option = click.option(
    "--data-dir", type=Path, help="A local broker's folder, which needs no password."
)


def way_to_broker(url: str | None, data_dir: Path | None) -> list[Path] | str:
    return [data_dir] if data_dir else url or _usual_target()


def _usual_target() -> list[Path] | str:
    places = Places(os.environ)
    folders = places.control_dirs(places.data_dir())
    return [each for each in folders if os.access(each / CONTROL_SOCKET, os.W_OK)] or DEFAULT_URL


def remote(show: Show) -> Callable[[Callable[..., object]], click.Command]:
    """Makes a command of a function that takes an Api and gives JSON, which `show` prints."""

    def build(function: Callable[..., object]) -> click.Command:
        @click.command(function.__name__.rstrip("_").replace("_", "-"))
        @url_option
        @data_dir_option
        @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
        @wraps(function)
        def command(
            url: str | None, data_dir: Path | None, as_json: bool, **options: object
        ) -> None:
            answer = function(Api(way_to_broker(url, data_dir)), **options)
            (echo_json if as_json else show)(answer)

        return command

    return build
