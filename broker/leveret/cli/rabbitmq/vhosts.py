"""Vhosts, their metadata and their limits."""

from typing import Annotated

from leveret.cli.rabbitmq import policies, terms
from leveret.cli.rabbitmq.tool import (
    BAD_DATA,
    USAGE,
    Commands,
    Failure,
    Row,
    Tool,
    choose_columns,
    if_missing,
    parse_json,
)

_COLUMNS = """
    description tags default_queue_type protected_from_deletion tracing cluster_state metadata"""

commands = Commands()


def _find(tool: Tool, name: str) -> Row:
    with if_missing(Failure(f"Virtual host '{name}' does not exist", BAD_DATA)):
        vhost: Row = tool.api.get("vhosts", name)
    return vhost


def _put(tool: Tool, name: str, **fields: object) -> None:
    body = {key: value for key, value in fields.items() if value is not None}
    tool.api.send("PUT", "vhosts", name, body=body)


def _edit(tool: Tool, name: str, **changes: object) -> None:
    _find(tool, name)
    _put(tool, name, **changes)


def _protect(tool: Tool, name: str, *, protected: bool) -> None:
    _find(tool, name)
    tool.api.send("POST" if protected else "DELETE", "vhosts", name, "deletion", "protection")


@commands.add()
def add_vhost(
    tool: Tool,
    name: str,
    *,
    description: Annotated[str | None, "-d"] = None,
    tags: str | None = None,
    default_queue_type: str | None = None,
) -> None:
    tool.announce(f'Adding vhost "{name}" ...')
    _put(tool, name, description=description, tags=tags, default_queue_type=default_queue_type)


@commands.add()
def update_vhost_metadata(
    tool: Tool,
    name: str,
    *,
    description: Annotated[str | None, "-d"] = None,
    tags: str | None = None,
    default_queue_type: str | None = None,
    protected_from_deletion: bool | None = None,
) -> None:
    if {description, tags, default_queue_type, protected_from_deletion} == {None}:
        raise Failure("give at least one option; try --help", USAGE)
    tool.announce(f'Updating metadata of vhost "{name}" ...')
    _edit(tool, name, description=description, tags=tags, default_queue_type=default_queue_type)
    if protected_from_deletion is not None:
        _protect(tool, name, protected=protected_from_deletion)


@commands.add()
def set_vhost_tags(tool: Tool, name: str, *tags: str) -> None:
    tool.announce(f'Setting tags for virtual host "{name}" to [{", ".join(tags)}] ...')
    _edit(tool, name, tags=tags)


@commands.add()
def enable_vhost_deletion_protection(tool: Tool, name: str) -> None:
    tool.announce(f'Protecting virtual host "{name}" from removal by updating its metadata...')
    _protect(tool, name, protected=True)


@commands.add()
def disable_vhost_deletion_protection(tool: Tool, name: str) -> None:
    tool.announce(
        f'Removing deletion protection from virtual host "{name}" by updating its metadata...'
    )
    _protect(tool, name, protected=False)


@commands.add()
def delete_vhost(tool: Tool, name: str) -> None:
    tool.announce(f'Deleting vhost "{name}" ...')
    if _find(tool, name)["protected_from_deletion"]:
        raise Failure("Cannot delete this virtual host: it is protected from deletion", BAD_DATA)
    tool.api.send("DELETE", "vhosts", name)


@commands.add()
def trace_on(tool: Tool) -> None:
    tool.announce(f'Starting tracing for vhost "{tool.vhost}" ...')
    _edit(tool, tool.vhost, tracing=True)
    tool.say(f"Trace enabled for vhost {tool.vhost}")


@commands.add()
def trace_off(tool: Tool) -> None:
    tool.announce(f'Stopping tracing for vhost "{tool.vhost}" ...')
    _edit(tool, tool.vhost, tracing=False)
    tool.say(f"Trace disabled for vhost {tool.vhost}")


@commands.add()
def restart_vhost(tool: Tool) -> None:
    """RabbitMQ starts only a vhost that has crashed, and here none can do so alone."""
    tool.announce(f"Trying to restart vhost '{tool.vhost}' on node '{tool.node}' ...")
    _find(tool, tool.vhost)
    tool.say(f"Vhost '{tool.vhost}' is already running on node '{tool.node}'")


@commands.add()
def list_vhosts(tool: Tool, *columns: str) -> None:
    rows = tool.api.get("vhosts")
    chosen = choose_columns(columns, rows, "name", _COLUMNS)
    tool.announce("Listing vhosts ...")
    for row in rows:
        states = ", ".join(f"{{{node}, {state}}}" for node, state in row["cluster_state"].items())
        row["cluster_state"] = terms.Term(f"[{states}]", row["cluster_state"])
    tool.table(rows, chosen)


@commands.add()
def set_vhost_limits(tool: Tool, definition: str) -> None:
    tool.announce(f'Setting vhost limits to "{definition}" for vhost "{tool.vhost}" ...')
    policies.put_parameter(tool, "vhost-limits", "limits", parse_json(definition))


@commands.add()
def clear_vhost_limits(tool: Tool) -> None:
    tool.announce(f'Clearing vhost "{tool.vhost}" limits ...')
    policies.remove(tool, "parameters", "vhost-limits", tool.vhost, "limits")


@commands.add()
def list_vhost_limits(tool: Tool, *, global_: bool = False) -> None:
    which = "all vhosts" if global_ else f'vhost "{tool.vhost}"'
    tool.announce(f"Listing limits for {which} ...")
    found = tool.api.get("vhost-limits", *([] if global_ else [tool.vhost]))
    rows = [row | {"limits": terms.document(row["value"])} for row in found]
    if global_:
        tool.table(rows, ["vhost", "limits"])
    else:
        tool.value(rows[0]["limits"] if rows else "")
