"""The commands about a running broker, its topology and its routes."""

import base64
import os
import sys
from typing import IO, Any

import click

from leveret.cli.api import Api
from leveret.cli.output import echo_json, echo_table, is_for_a_person, printable
from leveret.cli.remote import header_option, pairs, remote, vhost_option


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


def _show_queues(rows: list[dict[str, Any]]) -> None:
    titles = [each for each in QUEUE_COLUMNS if each != "TOTAL" or is_for_a_person()]
    echo_table(titles, [[row[QUEUE_COLUMNS[each]] for each in titles] for row in rows])


@remote(_show_queues)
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
@click.option("-P", "--property", "properties", multiple=True, callback=pairs, metavar="NAME=VALUE")
@vhost_option
def publish(
    api: Api,
    exchange: str,
    routing_key: str,
    body: str | None,
    headers: dict[str, object],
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
    api: Api, exchange: str, routing_key: str, headers: dict[str, object], vhost: str
) -> object:
    """Say which bindings would take a message, and which would not."""
    body = {"routing_key": routing_key, "headers": headers}
    return api.send("POST", "exchanges", vhost, exchange or "amq.default", "explain", body=body)


@remote(echo_json)
@click.option("-p", "--vhost", help="Only this one.")
def export(api: Api, vhost: str | None) -> object:
    """Print definitions in RabbitMQ's format."""
    return api.get("definitions", vhost or "")


@remote(lambda _: click.echo("imported"))
@click.argument("file", type=click.File("rb"))
@click.option("-p", "--vhost", help="Put everything into this one.")
def import_(api: Api, file: IO[bytes], vhost: str | None) -> object:
    """Import a definitions file, whole or not at all."""
    api.send("POST", "definitions", vhost or "", body=file.read())
    return {"imported": True}


definitions = click.Group(
    "definitions", [export, import_], help="Export or import users, policies and topology."
)
COMMANDS = [status, queues, publish, purge, explain, definitions]
