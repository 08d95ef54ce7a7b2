"""Reads a command line by the signature of the command that it names."""

import inspect
from collections.abc import Container
from typing import Annotated, Any, Literal, get_args, get_origin

import click

from leveret.cli.rabbitmq.tool import USAGE, Command, Count, Failure

YEAR_SECONDS = 365 * 86400
# In seconds, where RabbitMQ waits for more than a minute unless it is told otherwise.
TIMEOUTS = {"await_online_nodes": 300, "await_startup": 300}
GENERAL: list[click.Parameter] = [
    click.Argument(["words"], nargs=-1),
    click.Option(["-q", "--quiet"], is_flag=True),
    click.Option(["-s", "--silent"], is_flag=True),
    click.Option(["-p", "--vhost"], default="/"),
    click.Option(["-n", "--node"]),
    # It says how to read the host in --node, and the control socket needs no host.
    click.Option(["-l", "--longnames"], is_flag=True, expose_value=False),
    click.Option(["-t", "--timeout"], type=click.FloatRange(0, YEAR_SECONDS, min_open=True)),
    click.Option(
        ["--formatter"],
        type=click.Choice(["table", "json", "csv", "pretty_table"]),
        default="table",
    ),
    click.Option(["--table-headers/--no-table-headers"], default=True),
    click.Option(["-?", "--help"], is_flag=True),
]


def find_name(line: list[str], known: Container[str]) -> str:
    """Options may come before it, even its own."""
    words: tuple[str, ...] = _read(line, GENERAL, ignore_unknown_options=True)["words"]
    plain = [word for word in words if not word.startswith("-")] or ["help"]
    if plain[0] in known or not (words and words[0].startswith("-")):
        return plain[0]
    return next((word for word in plain if word in known), plain[0])


def parse(line: list[str], command: Command) -> tuple[list[str], dict[str, Any], dict[str, Any]]:
    """The command's arguments, its own options, and the general ones."""
    own = [each for each in _parameters(command) if each.kind is each.KEYWORD_ONLY]
    general = _read(line, [*GENERAL, *map(_option, own)])
    general["timeout"] = general["timeout"] or TIMEOUTS.get(command.__name__, 60)
    options = {each.name: general.pop(each.name) for each in own}
    return list(general.pop("words")[1:]), options, general


def usage(name: str, command: Command) -> str:
    words = ["usage:", name]
    for each in _parameters(command):
        word = f"<{each.name}>"
        if each.kind is each.KEYWORD_ONLY:
            word = _flag(each) if isinstance(each.default, bool) else f"{_flag(each)} {word}"
        if each.kind is each.VAR_POSITIONAL:
            words.append(f"[{word} ...]")
        else:
            words.append(word if each.default is each.empty else f"[{word}]")
    return " ".join(words)


def _read(line: list[str], parameters: list[click.Parameter], **settings: Any) -> dict[str, Any]:
    reader = click.Command(None, params=parameters, add_help_option=False)
    try:
        return reader.make_context(None, list(line), **settings).params
    except click.UsageError as error:
        raise Failure(error.format_message(), USAGE) from None


def _parameters(command: Command) -> list[inspect.Parameter]:
    return list(inspect.signature(command).parameters.values())[1:]


def _flag(parameter: inspect.Parameter) -> str:
    return "--" + parameter.name.rstrip("_").replace("_", "-")


def _option(parameter: inspect.Parameter) -> click.Option:
    """`Annotated` gives an option its other spellings."""
    kind, flag, others = parameter.annotation, _flag(parameter), []
    if get_origin(kind) is Annotated:
        kind, *others = get_args(kind)
    if type(None) in get_args(kind):
        kind = get_args(kind)[0]
    if kind is bool:
        flag = f"{flag}/--no-{flag[2:]}"
    elif kind is Count:
        kind = click.IntRange(0, 2**31 - 1)
    elif get_origin(kind) is Literal:
        kind = click.Choice(get_args(kind))
    return click.Option([parameter.name, flag, *others], type=kind, default=parameter.default)
