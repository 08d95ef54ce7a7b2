"""What each of RabbitMQ's commands is given."""

import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import click

from leveret.cli.api import Api
from leveret.cli.output import printable

Command = Callable[..., None]


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int) -> None:
        super().__init__(message)
        self.exit_code = exit_code  # type: ignore[misc]


class Commands(dict[str, Command]):
    def add(self, *aliases: str) -> Callable[[Command], Command]:
        def register(command: Command) -> Command:
            self.update(dict.fromkeys([command.__name__.rstrip("_"), *aliases], command))
            return command

        return register


@dataclass
class Tool:
    api: Api
    timeout: float
    quiet: bool
    silent: bool
    vhost: str
    formatter: str
    no_table_headers: bool
    priority: int
    apply_to: str
    description: str | None
    default_queue_type: str | None
    pid: int | None
    minimal: bool

    def announce(self, text: str) -> None:
        if not (self.quiet or self.silent or self.formatter == "json"):
            click.echo(printable(text))

    def say(self, text: str) -> None:
        click.echo(
            json.dumps({"result": "ok", "message": text}) if self.formatter == "json" else text
        )

    def table(self, rows: Iterable[dict[str, Any]], columns: Sequence[str]) -> None:
        rows, columns = list(rows), " ".join(columns).replace(",", " ").split()
        if unknown := [name for name in columns if rows and not any(name in row for row in rows)]:
            raise Failure(f"Info key(s) {', '.join(unknown)} are not supported", 64)
        if self.formatter == "json":
            click.echo(json.dumps([{name: row.get(name) for name in columns} for row in rows]))
            return
        if rows and not (self.no_table_headers or self.silent):
            click.echo("\t".join(columns))
        for row in rows:
            click.echo("\t".join(_cell(row.get(name)) for name in columns))


def _cell(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(printable, value))}]"
    return "" if value is None else printable(value)
