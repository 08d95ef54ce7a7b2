"""Messages, and the outcome of moving them, on a terminal."""

from collections.abc import Callable
from typing import Any

import click

from leveret.cli.output import echo_table, is_for_a_person, printable

BODY_SHOWN = 60

Row = dict[str, Any]
whole_option = click.option("--whole", is_flag=True, help="Show properties and whole bodies.")


def short_time(time: str | None) -> str | None:
    return time and time.replace("T", " ").removesuffix("+00:00")


def _death(row: Row) -> str | None:
    if "cause" in row:
        return f"{row['reason']}: {row['cause']}"
    death = row.get("death")
    return death and f"{death['reason']} in {death['queue']}"


def _body(row: Row) -> str:
    return f"{'' if row['payload_encoding'] == 'string' else 'base64:'}{row['payload']}"


def _start_of_body(row: Row) -> str:
    text = _body(row)
    return (
        text if len(text) <= BODY_SHOWN and not row.get("truncated") else f"{text[:BODY_SHOWN]}..."
    )


# A column for which no row has anything is left out.
_COLUMNS: dict[str, Callable[[Row], object]] = {
    "#": lambda row: row.get("position"),
    "DUE": lambda row: short_time(row.get("due")),
    "TIME": lambda row: short_time(row.get("time")),
    "ARRIVED": lambda row: short_time(row.get("arrived")),
    "QUEUE": lambda row: row.get("queue"),
    "ID": lambda row: row.get("id"),
    "DIED": _death,
    "HOLDER": lambda row: row.get("holder") and row["holder"]["text"],
    "EXCHANGE": lambda row: row["exchange"],
    "KEY": lambda row: row["routing_key"],
    "BYTES": lambda row: row["payload_bytes"],
}


def show_messages(rows: list[Row]) -> None:
    if not rows:
        click.echo("no messages")
    elif click.get_current_context().params["whole"]:
        for row in rows:
            _show_whole(row)
    else:
        columns = {
            title: show
            for title, show in (_COLUMNS | {"BODY": _start_of_body}).items()
            if any(show(row) is not None for row in rows)
        }
        cells = [[show(row) for show in columns.values()] for row in rows]
        echo_table(list(columns), [["" if c is None else c for c in line] for line in cells])


def show_messages_stably(rows: list[Row]) -> None:
    if is_for_a_person() or click.get_current_context().params["whole"]:
        show_messages(rows)
        return
    times = [key for key in ("due", "time") if rows and key in rows[0]]
    keys = [*times, "exchange", "routing_key", "payload_bytes"]
    echo_table(
        [*map(str.upper, times), "EXCHANGE", "KEY", "BYTES", "BODY"],
        [[*map(row.get, keys), _start_of_body(row)] for row in rows],
    )


def _show_whole(row: Row) -> None:
    facts = {title.lower(): show(row) for title, show in _COLUMNS.items()} | dict(row["properties"])
    echo_table((), [(name, value) for name, value in facts.items() if value is not None])
    click.echo()
    for line in _body(row).splitlines():
        click.echo("\t".join(map(printable, line.split("\t"))))
    click.echo("(the rest was not kept)\n" if row.get("truncated") else "")


def wanted_size(*, whole: bool) -> int | None:
    """How much of each body to ask for. A character may take four bytes."""
    return None if whole or click.get_current_context().params["as_json"] else 4 * BODY_SHOWN


def show_skipped(answer: Row) -> None:
    for cause, count in answer.get("skipped_because", {}).items():
        click.echo(printable(f"skipped {count}: {cause}"))
