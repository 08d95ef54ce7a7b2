"""The options that choose messages, and the progress of a long job on them."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import click

from leveret.cli.remote import typed_pairs
from leveret.core.base.exits import DEATHS, NO_ROUTE

REQUEST_SECONDS = 1

F = TypeVar("F", bound=Callable[..., object])
Answer = dict[str, Any]

dry_run_option = click.option("--dry-run", is_flag=True, help="Count, and change nothing.")
offset_option = click.option("--offset", type=click.IntRange(0), help="Pass over this many.")


def _once(context: click.Context, parameter: click.Parameter, given: tuple[str, ...]) -> str | None:
    """Of several, click would take the last without a word."""
    if len(given) > 1:
        raise click.BadParameter("it can be given only once")
    return next(iter(given), None)


def _headers_once(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, object]:
    headers = typed_pairs(context, parameter, given)
    if len(headers) < len(given):
        raise click.BadParameter("each header can be given only once")
    return headers


chooser = partial(click.option, multiple=True, callback=_once)
_CHOOSERS = (
    chooser("--id", help="A message id, correlation id, task id or trace id."),
    chooser(
        "-H", "--header", "headers", callback=_headers_once, metavar="NAME=VALUE", help="A header."
    ),
    chooser("--routing-key", help="Its key, or the one that it last died with."),
    chooser("--reason", type=click.Choice([*DEATHS, NO_ROUTE]), help="Why it last died."),
    chooser("--text", help="Text in its body."),
)


def choosing(function: F) -> F:
    """The function gets these options as keywords, under the names that the API has for them."""
    for option in reversed(_CHOOSERS):
        function = option(function)
    return function


def without_absent(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def as_query(options: dict[str, Any]) -> dict[str, object]:
    headers: dict[str, object] = {
        f"header.{name}": value
        if isinstance(value, str)
        else json.dumps(value, separators=(",", ":"))
        for name, value in options.get("headers", {}).items()
    }
    return headers | {
        name: value for name, value in options.items() if name != "headers" and value is not None
    }


class Progress:
    """On standard error, once a job has taken a while."""

    def __init__(self) -> None:
        self._shown_at = time.monotonic()
        self._is_shown = False

    def show(self, text: str) -> None:
        if time.monotonic() - self._shown_at >= REQUEST_SECONDS / 2:
            self._shown_at, self._is_shown = time.monotonic(), True
            click.echo(f"\r{text}" if sys.stderr.isatty() else f"{text}\n", nl=False, err=True)

    def end(self) -> None:
        if self._is_shown and sys.stderr.isatty():
            click.echo(err=True)


def answers(ask: Callable[[dict[str, Any]], Answer], first: dict[str, Any]) -> Iterator[Answer]:
    """Each answer to a job, which is asked to go on until it has stopped."""
    progress, parameters = Progress(), without_absent(first)
    try:
        while True:
            answer = ask(parameters | {"seconds": REQUEST_SECONDS})
            if "cursor" not in answer:
                break
            yield answer
            progress.show(f"looked at {answer['examined']:,} of {answer['total']:,} messages")
            parameters = {"cursor": answer["cursor"]}
    finally:
        progress.end()
    yield answer
