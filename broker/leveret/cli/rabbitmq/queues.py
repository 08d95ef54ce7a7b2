"""Queues, exchanges and bindings."""

from typing import Annotated

from leveret.cli.rabbitmq import terms
from leveret.cli.rabbitmq.tool import (
    BAD_DATA,
    USAGE,
    Commands,
    Failure,
    Row,
    Tool,
    choose_columns,
    if_missing,
)
from leveret.core.base import pids

_QUEUE_COLUMNS = """
    durable auto_delete arguments policy operator_policy effective_policy_definition pid owner_pid
    exclusive exclusive_consumer_pid exclusive_consumer_tag messages_ready messages_unacknowledged
    messages_ready_ram messages_unacknowledged_ram messages_ram messages_persistent message_bytes
    message_bytes_ready message_bytes_unacknowledged message_bytes_ram message_bytes_persistent
    head_message_timestamp disk_reads disk_writes consumers consumer_utilisation consumer_capacity
    memory state type leader members online node vhost"""
_EXCHANGE_COLUMNS = "durable auto_delete internal arguments policy vhost"
_BINDING_COLUMNS = "source_name source_kind destination_name destination_kind routing_key arguments"

commands = Commands()


def rows_in_vhost(tool: Tool, route: str) -> list[Row]:
    """With their arguments as terms. As in RabbitMQ, a vhost that is missing has none."""
    rows = []
    with if_missing(None):
        rows = tool.api.get(route, tool.vhost)
    return [
        row | {"arguments": terms.field_table(dict(sorted(row["arguments"].items())))}
        for row in rows
    ]


def _show_queue(queue: Row) -> Row:
    node = queue["node"]
    return {"leader": node, "members": [node]} | queue | {
        "pid": pids.pid(node, f"{queue['vhost']} {queue['name']}"),
        "effective_policy_definition": terms.pairs(queue["effective_policy_definition"]),
    }  # fmt: skip


@commands.add()
def list_queues(
    tool: Tool, *columns: str, online: bool = False, offline: bool = False, local: bool = False
) -> None:
    rows = [
        _show_queue(queue)
        for queue in rows_in_vhost(tool, "queues")
        if not (online or offline or local)
        or (online if queue["state"] == "running" else offline)
        or (local and queue["node"] == tool.node)
    ]
    chosen = choose_columns(columns, rows, "name messages", _QUEUE_COLUMNS)
    tool.announce(f"Timeout: {tool.timeout:.1f} seconds ...")
    tool.announce(f"Listing queues for vhost {tool.vhost} ...")
    tool.table(rows, chosen)


@commands.add()
def list_unresponsive_queues(tool: Tool, *columns: str) -> None:
    """A queue has no process of its own: if its vhost answers, so does it."""
    chosen = choose_columns(columns, [], "name", "durable auto_delete arguments pid")
    tool.announce(f"Listing unresponsive queues for vhost {tool.vhost} ...")
    tool.api.get("vhosts", tool.vhost)
    tool.table([], chosen)


@commands.add()
def list_exchanges(tool: Tool, *columns: str) -> None:
    rows = rows_in_vhost(tool, "exchanges")
    chosen = choose_columns(columns, rows, "name type", _EXCHANGE_COLUMNS)
    tool.announce(f"Listing exchanges for vhost {tool.vhost} ...")
    tool.table(rows, chosen)


@commands.add()
def list_bindings(tool: Tool, *columns: str) -> None:
    rows = [
        row | {"source_name": row["source"], "source_kind": "exchange",
               "destination_name": row["destination"], "destination_kind": row["destination_type"]}
        for row in rows_in_vhost(tool, "bindings")
    ]  # fmt: skip
    chosen = choose_columns(
        columns, rows, _BINDING_COLUMNS, "source destination destination_type vhost"
    )
    tool.announce(f"Listing bindings for vhost {tool.vhost}...")
    tool.table(rows, chosen)


@commands.add()
def purge_queue(tool: Tool, name: str) -> None:
    tool.announce(f"Purging queue '{name}' in vhost '{tool.vhost}' ...")
    with if_missing(Failure("No such queue was found", BAD_DATA)):
        tool.api.send("DELETE", "queues", tool.vhost, name, "contents")


@commands.add()
def delete_queue(
    tool: Tool,
    name: str,
    *,
    if_empty: Annotated[bool, "-e"] = False,
    if_unused: Annotated[bool, "-u"] = False,
) -> None:
    asked = ["empty"] * if_empty + ["unused"] * if_unused
    conditions = "and ".join(f"if queue is {each} " for each in asked)
    tool.announce(f"Deleting queue '{name}' on vhost '{tool.vhost}' {conditions}...")
    with if_missing(Failure("No such queue was found", USAGE)):
        ready = tool.api.get("queues", tool.vhost, name)["messages_ready"]
        query: dict[str, object] = {f"if-{each}": "true" for each in asked}
        tool.api.send("DELETE", "queues", tool.vhost, name, query=query)
    tool.say(f"Queue was successfully deleted with {ready} ready messages")
