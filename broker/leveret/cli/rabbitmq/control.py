"""The commands of init scripts."""

import json
import sys
from pathlib import Path
from typing import Any

from leveret.cli.api import ApiRefusal
from leveret.cli.rabbitmq.tool import Commands, Failure, Tool

commands = Commands()


def _read_password(given: str | None) -> str:
    return sys.stdin.readline().rstrip("\r\n") if given is None else given


def _edit_user(tool: Tool, name: str, **changes: object) -> None:
    tool.api.get("users", name)
    tool.api.send("PUT", "users", name, body=changes)


@commands.add()
def add_user(tool: Tool, name: str, password: str | None = None) -> None:
    tool.announce(f'Adding user "{name}" ...')
    if any(user["name"] == name for user in tool.api.get("users")):
        raise ApiRefusal(400, f'User "{name}" already exists')
    tool.api.send("PUT", "users", name, body={"password": _read_password(password)})


@commands.add()
def delete_user(tool: Tool, name: str) -> None:
    tool.announce(f'Deleting user "{name}" ...')
    tool.api.send("DELETE", "users", name)


@commands.add()
def change_password(tool: Tool, name: str, password: str | None = None) -> None:
    tool.announce(f'Changing password for user "{name}" ...')
    _edit_user(tool, name, password=_read_password(password))


@commands.add()
def clear_password(tool: Tool, name: str) -> None:
    _edit_user(tool, name, password="")


@commands.add()
def authenticate_user(tool: Tool, name: str, password: str | None = None) -> None:
    tool.announce(f'Authenticating user "{name}" ...')
    tool.api.send(
        "POST", "local", "authenticate", body={"name": name, "password": _read_password(password)}
    )
    tool.say("Success")


@commands.add()
def set_user_tags(tool: Tool, name: str, *tags: str) -> None:
    tool.announce(f'Setting tags for user "{name}" to [{", ".join(tags)}] ...')
    _edit_user(tool, name, tags=tags)


@commands.add()
def list_users(tool: Tool) -> None:
    tool.announce("Listing users ...")
    tool.table([user | {"user": user["name"]} for user in tool.api.get("users")], ["user", "tags"])


@commands.add()
def set_permissions(tool: Tool, user: str, configure: str, write: str, read: str) -> None:
    tool.announce(f'Setting permissions for user "{user}" in vhost "{tool.vhost}" ...')
    body = {"configure": configure, "write": write, "read": read}
    tool.api.send("PUT", "permissions", tool.vhost, user, body=body)


@commands.add()
def set_topic_permissions(tool: Tool, user: str, exchange: str, write: str, read: str) -> None:
    body = {"exchange": exchange, "write": write, "read": read}
    tool.api.send("PUT", "topic-permissions", tool.vhost, user, body=body)


@commands.add()
def clear_permissions(tool: Tool, user: str) -> None:
    tool.api.send("DELETE", "permissions", tool.vhost, user)


@commands.add()
def list_permissions(tool: Tool) -> None:
    tool.announce(f'Listing permissions for vhost "{tool.vhost}" ...')
    tool.table(tool.api.get("vhosts", tool.vhost, "permissions"), ["user configure write read"])


@commands.add()
def list_user_permissions(tool: Tool, user: str) -> None:
    tool.announce(f'Listing permissions for user "{user}" ...')
    tool.table(tool.api.get("users", user, "permissions"), ["vhost configure write read"])


@commands.add()
def add_vhost(tool: Tool, name: str) -> None:
    tool.announce(f'Adding vhost "{name}" ...')
    body = {"description": tool.description, "default_queue_type": tool.default_queue_type}
    tool.api.send("PUT", "vhosts", name, body=body)


@commands.add()
def delete_vhost(tool: Tool, name: str) -> None:
    tool.announce(f'Deleting vhost "{name}" ...')
    tool.api.send("DELETE", "vhosts", name)


@commands.add()
def list_vhosts(tool: Tool, *columns: str) -> None:
    tool.announce("Listing vhosts ...")
    tool.table(tool.api.get("vhosts"), columns or ["name"])


@commands.add()
def list_queues(tool: Tool, *columns: str) -> None:
    tool.announce(f"Timeout: {tool.timeout:.1f} seconds ...")
    tool.announce(f"Listing queues for vhost {tool.vhost} ...")
    tool.table(tool.api.get("queues", tool.vhost), columns or ["name", "messages"])


@commands.add()
def list_exchanges(tool: Tool, *columns: str) -> None:
    tool.announce(f"Listing exchanges for vhost {tool.vhost} ...")
    tool.table(tool.api.get("exchanges", tool.vhost), columns or ["name", "type"])


@commands.add()
def list_bindings(tool: Tool, *columns: str) -> None:
    tool.announce(f"Listing bindings for vhost {tool.vhost}...")
    rows = [
        row | {"source_name": row["source"], "source_kind": "exchange",
               "destination_name": row["destination"], "destination_kind": row["destination_type"]}
        for row in tool.api.get("bindings", tool.vhost)
    ]  # fmt: skip
    usual = "source_name source_kind destination_name destination_kind routing_key arguments"
    tool.table(rows, columns or [usual])


@commands.add()
def list_connections(tool: Tool, *columns: str) -> None:
    tool.announce("Listing connections ...")
    tool.table(tool.api.get("connections"), columns or ["user peer_host peer_port state"])


@commands.add()
def list_channels(tool: Tool, *columns: str) -> None:
    tool.announce("Listing channels ...")
    tool.table(
        tool.api.get("channels"), columns or ["name user consumer_count messages_unacknowledged"]
    )


@commands.add()
def list_consumers(tool: Tool, *columns: str) -> None:
    tool.announce(f"Listing consumers in vhost {tool.vhost} ...")
    rows = [
        row | {"queue_name": row["queue"]["name"]} for row in tool.api.get("consumers", tool.vhost)
    ]
    tool.table(rows, columns or ["queue_name consumer_tag ack_required prefetch_count active"])


@commands.add()
def purge_queue(tool: Tool, name: str) -> None:
    tool.api.send("DELETE", "queues", tool.vhost, name, "contents")


@commands.add()
def delete_queue(tool: Tool, name: str) -> None:
    tool.api.send("DELETE", "queues", tool.vhost, name)


@commands.add()
def set_policy(tool: Tool, name: str, pattern: str, definition: str) -> None:
    try:
        body: dict[str, Any] = {"definition": json.loads(definition)}
    except ValueError as error:
        raise Failure(f"the definition is not JSON: {error}", 65) from None
    body |= {"pattern": pattern, "priority": tool.priority, "apply-to": tool.apply_to}
    tool.api.send("PUT", "policies", tool.vhost, name, body=body)


@commands.add()
def clear_policy(tool: Tool, name: str) -> None:
    tool.api.send("DELETE", "policies", tool.vhost, name)


@commands.add()
def list_policies(tool: Tool) -> None:
    tool.announce(f'Listing policies for vhost "{tool.vhost}" ...')
    tool.table(
        tool.api.get("policies", tool.vhost), ["vhost name pattern apply-to definition priority"]
    )


@commands.add()
def import_definitions(tool: Tool, file: str = "-") -> None:
    try:
        data = sys.stdin.buffer.read() if file == "-" else Path(file).read_bytes()
    except OSError as error:
        raise Failure(f"cannot read {file}: {error.strerror}", 65) from None
    tool.api.send("POST", "definitions", body=data)


@commands.add()
def export_definitions(tool: Tool, file: str) -> None:
    text = json.dumps(tool.api.get("definitions"))
    try:
        (sys.stdout.write if file == "-" else Path(file).write_text)(text)
    except OSError as error:
        raise Failure(f"cannot write {file}: {error.strerror}", 65) from None


@commands.add()
def set_vm_memory_high_watermark(tool: Tool, share_or_absolute: str, size: str = "") -> None:
    body = (
        {"memory_limit": size}
        if share_or_absolute == "absolute"
        else {"memory_limit_share": share_or_absolute}
    )
    tool.api.send("PUT", "local", "limits", body=body)


@commands.add()
def set_disk_free_limit(tool: Tool, size_or_mem_relative: str, share: str = "") -> None:
    body = (
        {"disk_limit_share": share}
        if size_or_mem_relative == "mem_relative"
        else {"disk_limit": size_or_mem_relative}
    )
    tool.api.send("PUT", "local", "limits", body=body)
