"""Tables, JSON and errors on a terminal."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import click

from leveret.core.base.errors import StartupError

BAR_STEPS = 1000


def run(command: click.Command, name: str, arguments: list[str] | None = None) -> None:
    """An error is one line."""
    try:
        command.main(arguments, prog_name=name, standalone_mode=False)
    except click.ClickException as error:
        text = error.format_message()
        click.echo(text if text.startswith("Usage:") else f"{name}: {text}", err=True)
        sys.exit(error.exit_code)
    except StartupError as error:
        click.echo(f"{name}: {error}", err=True)
        sys.exit(1)
    except click.Abort:
        sys.exit(130)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to tell how much is done, and of how much. The bar waits for that."""
    bar = click.progressbar(length=BAR_STEPS, label=label)
    with ExitStack() as shown:

        def report(done: int, total: int) -> None:
            if not bar.entered:
                shown.enter_context(bar)
            bar.update(BAR_STEPS * min(done, total) // max(1, total) - bar.pos)

        yield report


def printable(value: object) -> str:
    """Names and bodies come from clients, and must not be able to drive the terminal."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def is_for_a_person() -> bool:
    """If not, a table keeps the columns that it first had, since a script may count them."""
    return sys.stdout.isatty()


def echo_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))


def echo_table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [list(titles)] * bool(titles) + [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())
