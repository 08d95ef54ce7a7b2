"""Policies, operator policies and parameters."""

from leveret.cli.rabbitmq import terms
from leveret.cli.rabbitmq.tool import Commands, Failure, Tool, if_missing, parse_json

_POLICY_COLUMNS = ["vhost", "name", "pattern", "apply-to", "definition", "priority"]

commands = Commands()


def put_parameter(tool: Tool, component: str, name: str, value: object) -> None:
    tool.api.send("PUT", "parameters", component, tool.vhost, name, body={"value": value})


def remove(tool: Tool, *path: str) -> None:
    with if_missing(Failure("Parameter does not exist")):
        tool.api.send("DELETE", *path)


def _put_policy(
    tool: Tool, route: str, name: str, pattern: str, definition: str, priority: int, apply_to: str
) -> None:
    noun = "policy" if route == "policies" else "operator policy override"
    tool.announce(
        f'Setting {noun} "{name}" for pattern "{pattern}" to "{definition}" '
        f'with priority "{priority}" for vhost "{tool.vhost}" ...'
    )
    body = {"pattern": pattern, "priority": priority, "apply-to": apply_to}
    tool.api.send(
        "PUT", route, tool.vhost, name, body=body | {"definition": parse_json(definition)}
    )


def _list_policies(tool: Tool, route: str) -> None:
    rows = tool.api.get(route, tool.vhost)
    tool.table(
        [row | {"definition": terms.document(row["definition"])} for row in rows], _POLICY_COLUMNS
    )


@commands.add()
def set_policy(
    tool: Tool,
    name: str,
    pattern: str,
    definition: str,
    *,
    priority: int = 0,
    apply_to: str = "all",
) -> None:
    _put_policy(tool, "policies", name, pattern, definition, priority, apply_to)


@commands.add()
def clear_policy(tool: Tool, name: str) -> None:
    tool.announce(f'Clearing policy "{name}" on vhost "{tool.vhost}" ...')
    remove(tool, "policies", tool.vhost, name)


@commands.add()
def list_policies(tool: Tool) -> None:
    tool.announce(f'Listing policies for vhost "{tool.vhost}" ...')
    _list_policies(tool, "policies")


@commands.add()
def set_operator_policy(
    tool: Tool,
    name: str,
    pattern: str,
    definition: str,
    *,
    priority: int = 0,
    apply_to: str = "all",
) -> None:
    _put_policy(tool, "operator-policies", name, pattern, definition, priority, apply_to)


@commands.add()
def clear_operator_policy(tool: Tool, name: str) -> None:
    tool.announce(f'Clearing operator policy "{name}" on vhost "{tool.vhost}" ...')
    remove(tool, "operator-policies", tool.vhost, name)


@commands.add()
def list_operator_policies(tool: Tool) -> None:
    tool.announce(f'Listing operator policy overrides for vhost "{tool.vhost}" ...')
    _list_policies(tool, "operator-policies")


@commands.add()
def set_parameter(tool: Tool, component: str, name: str, value: str) -> None:
    """RabbitMQ repeats the value, but that of a shovel or an upstream holds a password."""
    tool.announce(
        f'Setting runtime parameter "{name}" for component "{component}" '
        f'in vhost "{tool.vhost}" ...'
    )
    put_parameter(tool, component, name, parse_json(value))


@commands.add()
def clear_parameter(tool: Tool, component: str, name: str) -> None:
    tool.announce(
        f'Clearing runtime parameter "{name}" for component "{component}" '
        f'on vhost "{tool.vhost}" ...'
    )
    remove(tool, "parameters", component, tool.vhost, name)


@commands.add()
def list_parameters(tool: Tool) -> None:
    tool.announce(f'Listing runtime parameters for vhost "{tool.vhost}" ...')
    rows = [
        row | {"value": terms.document(row["value"])}
        for row in tool.api.get("parameters")
        if row["vhost"] == tool.vhost
    ]
    tool.table(rows, ["component", "name", "value"])


@commands.add()
def set_global_parameter(tool: Tool, name: str, value: str) -> None:
    tool.announce(f'Setting global runtime parameter "{name}" to "{value}" ...')
    tool.api.send("PUT", "global-parameters", name, body={"value": parse_json(value)})


@commands.add()
def clear_global_parameter(tool: Tool, name: str) -> None:
    tool.announce(f'Clearing global runtime parameter "{name}" ...')
    remove(tool, "global-parameters", name)


@commands.add()
def list_global_parameters(tool: Tool) -> None:
    tool.announce("Listing global runtime parameters ...")
    rows = tool.api.get("global-parameters")
    tool.table([row | {"value": terms.document(row["value"])} for row in rows], ["name", "value"])


@commands.add()
def set_cluster_name(tool: Tool, name: str) -> None:
    tool.announce(f"Setting cluster name to {name} ...")
    tool.api.send("PUT", "cluster-name", body={"name": name})
