"""The commands that talk to a running broker."""

import base64
import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import IO, Any

import click

from leveret.cli.api import Api
from leveret.cli.output import echo_json, echo_table, printable
from leveret.config.places import CONTROL_SOCKET, Places

DEFAULT_URL = "http://127.0.0.1:15672"
BODY_SHOWN = 60

Show = Callable[[Any], None]
COMMANDS: list[click.Command] = []

vhost_option = click.option("-p", "--vhost", default="/", show_default=True)
count_option = click.option("-n", "--count", type=click.IntRange(0), help="At most this many.")


def _pairs(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> dict[str, str]:
    if wrong := [each for each in given if "=" not in each]:
        raise click.BadParameter(f"expected NAME=VALUE, not {wrong[0]!r}")
    return dict(each.split("=", 1) for each in given)


header_option = click.option(
    "-H", "--header", "headers", multiple=True, callback=_pairs, metavar="NAME=VALUE"
)


def _usual_target() -> list[Path] | str:
    places = Places(os.environ)
    folders = places.control_dirs(places.data_dir())
    return [each for each in folders if os.access(each / CONTROL_SOCKET, os.W_OK)] or DEFAULT_URL


def remote(
    show: Show, group: click.Group | None = None
) -> Callable[[Callable[..., object]], click.Command]:
    """Makes a command of a function that takes an Api and gives JSON, which `show` prints."""

    def build(function: Callable[..., object]) -> click.Command:
        @click.command(function.__name__.rstrip("_"))
        @click.option(
            "--url", envvar="LEVERET_URL", help=f"Management URL.  [default: {DEFAULT_URL}]"
        )
        @click.option(
            "--data-dir", type=Path, help="A local broker's folder, which needs no password."
        )
        @click.option("--json", "as_json", is_flag=True, help="Print JSON.")
        @wraps(function)
        def command(
            url: str | None, data_dir: Path | None, as_json: bool, **options: object
        ) -> None:
            answer = function(Api([data_dir] if data_dir else url or _usual_target()), **options)
            (echo_json if as_json else show)(answer)

        (group.add_command if group else COMMANDS.append)(command)
        return command

    return build


def _show_status(status: dict[str, Any]) -> None:
    echo_table((), [(name.replace("_", " "), _words(value)) for name, value in status.items()])


def _words(value: object) -> object:
    return ", ".join(value) or "none" if isinstance(value, list) else value


def read_status(api: Api) -> dict[str, Any]:
    overview, node = api.get("overview"), api.get("nodes")[0]
    return {
        "version": overview["leveret_version"],
        "node": node["name"],
        "uptime_seconds": node["uptime"] // 1000,
        "listeners": sorted(
            {f"{each['protocol']} {each['port']}" for each in overview["listeners"]}
        ),
        "alarms": list(node["alarms"].values()),
        "memory_bytes": node["mem_used"],
        "disk_free_bytes": node["disk_free"],
        **overview["object_totals"],
        "messages": overview["queue_totals"].get("messages", 0),
    }


@remote(_show_status)
def status(api: Api) -> object:
    """Show the broker's state."""
    return read_status(api)


QUEUE_COLUMNS = {
    "VHOST": "vhost", "NAME": "name", "TYPE": "type", "READY": "messages_ready",
    "UNACKED": "messages_unacknowledged", "CONSUMERS": "consumers", "TOTAL": "messages",
}  # fmt: skip


@remote(
    lambda rows: echo_table(
        list(QUEUE_COLUMNS), [[row[key] for key in QUEUE_COLUMNS.values()] for row in rows]
    )
)
@click.option("-p", "--vhost", help="Only this one.")
def queues(api: Api, vhost: str | None) -> object:
    """List queues."""
    return api.get(
        "queues",
        vhost or "",
        columns=",".join([*QUEUE_COLUMNS.values(), "durable", "arguments"]),
    )


@remote(lambda answer: click.echo("routed" if answer["routed"] else "not routed: no queue took it"))
@click.argument("exchange")
@click.argument("routing_key")
@click.argument("body", required=False)
@header_option
@click.option(
    "-P", "--property", "properties", multiple=True, callback=_pairs, metavar="NAME=VALUE"
)
@vhost_option
def publish(
    api: Api,
    exchange: str,
    routing_key: str,
    body: str | None,
    headers: dict[str, str],
    properties: dict[str, str],
    vhost: str,
) -> object:
    """Publish BODY, or else standard input, as a persistent message. "" is the default exchange."""
    from leveret.core.base.properties import NAMES

    if unknown := properties.keys() - set(NAMES):
        raise click.UsageError(f"there is no message property {unknown.pop()!r}")
    data = sys.stdin.buffer.read() if body is None else os.fsencode(body)
    message = {
        "routing_key": routing_key,
        "properties": {"delivery_mode": 2, "headers": headers or None, **properties},
        "payload": base64.b64encode(data).decode(),
        "payload_encoding": "base64",
    }
    return api.send("POST", "exchanges", vhost, exchange or "amq.default", "publish", body=message)


def _show_messages(rows: list[dict[str, Any]]) -> None:
    def body(row: dict[str, Any]) -> str:
        text: str = (
            row["payload"] if row["payload_encoding"] == "string" else f"base64:{row['payload']}"
        )
        return text if len(text) <= BODY_SHOWN else f"{text[:BODY_SHOWN]}..."

    time = [key for key in ("due", "time") if rows and key in rows[0]]
    echo_table(
        [*map(str.upper, time), "EXCHANGE", "KEY", "BYTES", "BODY"],
        [
            [
                *map(row.get, time),
                row["exchange"],
                row["routing_key"],
                row["payload_bytes"],
                body(row),
            ]
            for row in rows
        ],
    )


@remote(_show_messages)
@click.argument("name")
@click.option("--state", type=click.Choice(["ready", "unacked", "delayed"]), default="ready")
@click.option("-n", "--count", type=click.IntRange(0), default=10, show_default=True)
@vhost_option
def peek(api: Api, name: str, state: str, count: int, vhost: str) -> object:
    """Show a queue's messages, or an exchange's delayed ones, and change nothing."""
    if state == "delayed":
        return api.get("exchanges", vhost, name, "delayed", count=count)
    return api.get("queues", vhost, name, "peek", count=count, state=state)


@remote(_show_messages)
@vhost_option
def unroutable(api: Api, vhost: str) -> object:
    """Show recent messages that no queue took."""
    return api.get("unroutable", vhost)


@remote(lambda answer: click.echo(f"purged {answer['purged']} messages"))
@click.argument("queue")
@vhost_option
def purge(api: Api, queue: str, vhost: str) -> object:
    """Remove a queue's ready messages."""
    ready = api.get("queues", vhost, queue)["messages_ready"]
    api.send("DELETE", "queues", vhost, queue, "contents")
    return {"purged": ready}


def _show_explanation(answer: dict[str, Any]) -> None:
    click.echo(printable(f"routed to {', '.join(answer['queues']) or 'no queue'}"))
    rows = [
        [
            "match" if each["matched"] else "miss",
            each["source"],
            each["destination"],
            each["reason"],
        ]
        for each in answer["bindings"]
    ]
    if rows:
        echo_table(["RESULT", "FROM", "TO", "WHY"], rows)
    for note in answer["notes"]:
        click.echo(printable(note))


@remote(_show_explanation)
@click.argument("exchange")
@click.argument("routing_key", default="")
@header_option
@vhost_option
def explain(
    api: Api, exchange: str, routing_key: str, headers: dict[str, str], vhost: str
) -> object:
    """Say which bindings would take a message, and which would not."""
    body = {"routing_key": routing_key, "headers": headers}
    return api.send("POST", "exchanges", vhost, exchange or "amq.default", "explain", body=body)


def _show_moved(answer: dict[str, int]) -> None:
    click.echo("moved {moved} messages, and left {skipped} that had nowhere to go".format(**answer))


@remote(_show_moved)
@click.argument("queue")
@count_option
@vhost_option
def replay(api: Api, queue: str, count: int | None, vhost: str) -> object:
    """Return dead letters to the queues that they died in."""
    return api.send("POST", "queues", vhost, queue, "replay", body={"count": count})


@remote(_show_moved)
@click.argument("source")
@click.argument("destination")
@count_option
@vhost_option
def move(api: Api, source: str, destination: str, count: int | None, vhost: str) -> object:
    """Move messages from one queue to another."""
    return api.send(
        "POST", "queues", vhost, source, "move", body={"destination": destination, "count": count}
    )


definitions = click.Group("definitions", help="Export or import users, policies and topology.")
COMMANDS.append(definitions)


@remote(echo_json, definitions)
@click.option("-p", "--vhost", help="Only this one.")
def export(api: Api, vhost: str | None) -> object:
    """Print definitions in RabbitMQ's format."""
    return api.get("definitions", vhost or "")


@remote(lambda _: click.echo("imported"), definitions)
@click.argument("file", type=click.File("rb"))
@click.option("-p", "--vhost", help="Put everything into this one.")
def import_(api: Api, file: IO[bytes], vhost: str | None) -> object:
    """Import a definitions file, whole or not at all."""
    api.send("POST", "definitions", vhost or "", body=file.read())
    return {"imported": True}
