"""What each of RabbitMQ's commands is given, and the ways in which it answers."""

import csv
import json
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NewType

import click

from leveret.cli.api import Api, ApiRefusal
from leveret.cli.output import echo_table, printable
from leveret.cli.rabbitmq import terms

# RabbitMQ's exit codes, which are those of sysexits.h.
USAGE, BAD_DATA, NO_USER, UNAVAILABLE, SOFTWARE = 64, 65, 67, 69, 70

Command = Callable[..., None]
Row = dict[str, Any]
Count = NewType("Count", int)  # As the type of an option, it cannot be negative.


class Failure(click.ClickException):
    def __init__(self, message: str, exit_code: int = UNAVAILABLE) -> None:
        super().__init__(printable(message))
        self.exit_code = exit_code  # type: ignore[misc]


class Commands(dict[str, Command]):
    """A command takes a `Tool` and then its arguments. Its keyword parameters are its options."""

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
    table_headers: bool
    has_answered: bool = False

    @cached_property
    def node(self) -> str:
        return str(self.api.get("local", "ping")["node"])

    def announce(self, text: str) -> None:
        if not (self.quiet or self.silent or self.formatter in ("json", "csv")):
            click.echo(printable(text))

    def answer(self, lines: Iterable[str], as_json: object) -> None:
        self.has_answered = True
        for line in [terms.compact(as_json)] if self.formatter == "json" else map(printable, lines):
            click.echo(line)

    def say(self, text: str) -> None:
        self.answer([text], {"result": "ok", "message": text})

    def value(self, text: str) -> None:
        self.answer([text], {"node": self.node, "result": "ok", "value": text})

    def remark(self, text: str) -> None:
        """An answer that the exit code gives too."""
        if not self.silent:
            self.say(text)

    def table(self, rows: Iterable[Row], columns: Sequence[str]) -> None:
        self.has_answered = True
        if self.formatter == "json":
            shown = [{name: terms.for_json(row.get(name)) for name in columns} for row in rows]
            lines = ["," * bool(at) + terms.compact(row) for at, row in enumerate(shown)]
            click.echo("\n".join(["[", *lines, "]"]) if lines else "[]")
            return
        cells = [[terms.cell(row.get(name)) for name in columns] for row in rows]
        if cells and self.table_headers and not self.silent:
            cells.insert(0, list(columns))
        if self.formatter == "csv":
            csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n").writerows(cells)
        elif self.formatter == "pretty_table":
            echo_table((), cells)
        else:
            click.echo("".join("\t".join(line) + "\n" for line in cells), nl=False)


def choose_columns(asked: Sequence[str], rows: list[Row], usual: str, others: str) -> list[str]:
    """RabbitMQ's columns, which may be empty here, and any other field of the API."""
    known = {*usual.split(), *others.split()}.union(*rows)
    columns = " ".join(asked).replace(",", " ").split() or usual.split()
    if unknown := [name for name in columns if name not in known]:
        raise Failure(f"Info key(s) {', '.join(unknown)} are not supported", USAGE)
    return columns


def parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise Failure(f"Could not parse JSON document: {error}") from None


def matcher(pattern: str) -> Callable[[str], object]:
    try:
        return re.compile(pattern).search
    except re.error as error:
        raise Failure(f"'{pattern}' is not a regular expression: {error}", USAGE) from None


@contextmanager
def if_missing(failure: Failure | None) -> Iterator[None]:
    """What a 404 from the API means to this command. None is success."""
    try:
        yield
    except ApiRefusal as refusal:
        if refusal.status != 404:
            raise
        if failure:
            raise failure from None
