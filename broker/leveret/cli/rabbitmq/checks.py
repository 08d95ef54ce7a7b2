"""Health checks."""

import socket
from typing import Annotated, Literal

from leveret.cli.rabbitmq.status import describe_alarm
from leveret.cli.rabbitmq.tool import Commands, Failure, Row, Tool

_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}

commands = Commands()


@commands.add()
def ping(tool: Tool) -> None:
    node = tool.api.get("local", "ping")["node"]
    tool.announce(f"Will ping {node}. Timeout: {tool.timeout * 1000:.0f} ms.")
    tool.say("Ping succeeded")


def _running(tool: Tool) -> tuple[bool, str]:
    running = tool.api.get("local", "ping")["running"]
    stopped = "not running or has not fully booted yet (check with is_booting)"
    state = "fully booted and running" if running else stopped
    return running, f"RabbitMQ on node {tool.node} is {state}"


def _ask_running_node(tool: Tool) -> Row:
    answer: Row = tool.api.get("local", "ping")
    if not answer["running"]:
        raise Failure(f"the application is stopped on node {tool.node}")
    return answer


@commands.add()
def check_running(tool: Tool) -> None:
    tool.announce(f"Checking if RabbitMQ is running on node {tool.node} ...")
    running, text = _running(tool)
    if not running:
        raise Failure(text)
    tool.say(text)


@commands.add()
def is_running(tool: Tool) -> None:
    tool.announce(f"Asking node {tool.node} for its status ...")
    running, text = _running(tool)
    tool.answer([text], {"message": text, "result": running})


@commands.add()
def is_booting(tool: Tool) -> None:
    """The control socket opens last, so a node that answers is not booting."""
    tool.announce(f"Asking node {tool.node} for its boot status ...")
    text = (
        f"RabbitMQ on node {tool.node} is fully booted (check with is_running), "
        "stopped or has not started booting yet"
    )
    tool.answer([text], {"message": text, "result": False})


@commands.add()
def node_health_check(tool: Tool) -> None:
    tool.api.get("healthchecks", "node")
    tool.say("Health check passed")


@commands.add()
def check_virtual_hosts(tool: Tool) -> None:
    tool.announce(f"Checking if all vhosts are running on node {tool.node} ...")
    tool.api.get("health", "checks", "virtual-hosts")
    tool.remark(f"Node {tool.node} reported all vhosts as running")


@commands.add("check_if_metadata_store_is_initialized_with_data")
def check_if_metadata_store_is_initialized(tool: Tool) -> None:
    tool.announce(f"Checking if metadata store on node {tool.node} has finished initializing ...")
    tool.api.get("health", "checks", "metadata-store", "initialized")
    tool.remark(f"Metadata store on node {tool.node} has completed its initialization")


@commands.add()
def check_port_connectivity(tool: Tool, *, address: Annotated[str | None, "-a"] = None) -> None:
    how = address or "hostname resolution"
    tool.announce(
        f"Testing TCP connections to all active listeners on node {tool.node} using {how} ..."
    )
    node = _ask_running_node(tool)
    if node["suspended"]:
        raise Failure(f"Node {tool.node} has suspended its listeners for clients")
    hosts = {each["port"]: address or each["ip_address"] for each in reversed(node["listeners"])}
    lines = [f"Will connect to {address or 'localhost'}:{port}" for port in sorted(hosts)]
    for port, host in hosts.items():
        try:
            socket.create_connection((_ANY_ADDRESS.get(host, host), port), tool.timeout).close()
        except (OSError, UnicodeError) as error:
            raise Failure(f"cannot connect to port {port}: {error}") from None
    lines.append(
        f"Successfully connected to ports {', '.join(map(str, sorted(hosts)))} "
        f"on node {tool.node} (using {address or 'node hostname resolution'})"
    )
    tool.answer(lines, {"result": "ok", "node": tool.node, "ports": sorted(hosts)})


@commands.add()
def check_port_listener(tool: Tool, port: str) -> None:
    tool.announce(f"Asking node {tool.node} if there's an active listener on port {port} ...")
    tool.api.get("health", "checks", "port-listener", port)
    tool.say(f"A listener for port {port} is running on node {tool.node}.")


@commands.add()
def check_protocol_listener(tool: Tool, protocol: str) -> None:
    tool.announce(
        f"Asking node {tool.node} if there's an active listener for protocol {protocol} ..."
    )
    tool.api.get("health", "checks", "protocol-listener", protocol)
    tool.say(f"A listener for protocol {protocol} is running on node {tool.node}.")


@commands.add()
def check_certificate_expiration(
    tool: Tool,
    *,
    within: int = 4,
    unit: Literal["days", "weeks", "months", "years"] = "weeks",
) -> None:
    tool.announce(f"Checking certificate expiration for all certificates on node {tool.node} ...")
    tool.api.get("health", "checks", "certificate-expiration", str(within), unit)
    tool.remark(f"No certificates are expiring within {within} {unit}.")


def _raised(tool: Tool) -> tuple[list[str], list[str]]:
    """The alarms of this node, and those of the others."""
    local: list[str] = []
    others: list[str] = []
    for node in tool.api.get("nodes"):
        lines = [describe_alarm(resource, node["name"]) for resource in node["alarms"]]
        (local if node["name"] == tool.node else others).extend(lines)
    return local, others


@commands.add()
def alarms(tool: Tool) -> None:
    tool.announce(f"Asking node {tool.node} to report any known resource alarms ...")
    local, others = _raised(tool)
    tool.answer(
        local + others or [f"Node {tool.node} reported no alarms, local or clusterwide"],
        {"result": "ok", "node": tool.node}
        | ({"local": local, "global": others} if local or others else {"alarms": []}),
    )


@commands.add()
def check_alarms(tool: Tool) -> None:
    tool.announce(f"Asking node {tool.node} to report any local resource alarms ...")
    local, others = _raised(tool)
    if local or others:
        raise Failure("; ".join(local + others))
    tool.remark(f"Node {tool.node} reported no alarms, local or clusterwide")


@commands.add()
def check_local_alarms(tool: Tool) -> None:
    tool.announce(f"Asking node {tool.node} to report any local resource alarms ...")
    if raised := _ask_running_node(tool)["alarms"]:
        raise Failure("; ".join(describe_alarm(resource, tool.node) for resource in raised))
    tool.remark(f"Node {tool.node} reported no local alarms")
