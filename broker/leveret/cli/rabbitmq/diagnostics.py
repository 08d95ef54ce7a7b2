"""Health checks."""

import socket
from typing import Any

from leveret.cli.commands import read_status
from leveret.cli.output import echo_json, echo_table
from leveret.cli.rabbitmq.tool import Commands, Failure, Tool
from leveret.version import RABBITMQ_VERSION

UNAVAILABLE = 69

commands = Commands()


def _ask(tool: Tool) -> dict[str, Any]:
    answer: dict[str, Any] = tool.api.get("local", "ping")
    if not answer["running"]:
        raise Failure(f"the application is stopped on node {answer['node']}", UNAVAILABLE)
    return answer


@commands.add()
def ping(tool: Tool) -> None:
    tool.api.get("local", "ping")
    tool.say("Ping succeeded")


@commands.add("is_running")
def check_running(tool: Tool) -> None:
    tool.say(f"RabbitMQ on node {_ask(tool)['node']} is fully booted and running")


@commands.add("check_virtual_hosts")
def node_health_check(tool: Tool) -> None:
    tool.api.get("healthchecks", "node")
    tool.say("Health check passed")


@commands.add()
def check_port_connectivity(tool: Tool) -> None:
    answer = _ask(tool)
    hosts = {each["port"]: each["ip_address"] for each in reversed(answer["listeners"])}
    for port, host in sorted(hosts.items()):
        tool.say(f"Will connect to localhost:{port}")
        try:
            socket.create_connection(
                ("127.0.0.1" if host == "0.0.0.0" else host, port), tool.timeout
            ).close()
        except OSError as error:
            raise Failure(f"cannot connect to port {port}: {error}", UNAVAILABLE) from None
    ports = ", ".join(map(str, sorted(hosts)))
    tool.say(
        f"Successfully connected to ports {ports} on node {answer['node']} "
        "(using node hostname resolution)"
    )


@commands.add()
def check_port_listener(tool: Tool, port: str) -> None:
    tool.api.get("health", "checks", "port-listener", port)
    tool.say(f"A listener for port {port} is running on node {_ask(tool)['node']}.")


@commands.add()
def check_protocol_listener(tool: Tool, protocol: str) -> None:
    tool.api.get("health", "checks", "protocol-listener", protocol)
    tool.say(f"A listener for protocol {protocol} is running on node {_ask(tool)['node']}.")


@commands.add()
def listeners(tool: Tool) -> None:
    for each in _ask(tool)["listeners"]:
        tool.say("Interface: {ip_address}, port: {port}, protocol: {protocol}".format(**each))


@commands.add()
def alarms(tool: Tool) -> None:
    answer = _ask(tool)
    raised = ", ".join(answer["alarms"].values())
    found = f"alarms: {raised}" if raised else "no alarms, local or clusterwide"
    tool.say(f"Node {answer['node']} reported {found}")


@commands.add("check_alarms")
def check_local_alarms(tool: Tool) -> None:
    answer = _ask(tool)
    if raised := ", ".join(answer["alarms"].values()):
        raise Failure(f"Node {answer['node']} reported local alarms: {raised}", UNAVAILABLE)
    tool.say(f"Node {answer['node']} reported no local alarms")


@commands.add("cluster_status")
def status(tool: Tool) -> None:
    found = read_status(tool.api)
    if tool.formatter == "json":
        echo_json(found)
    else:
        tool.announce(f"Status of node {found['node']} ...")
        echo_table((), found.items())


@commands.add("server_version")
def version(tool: Tool) -> None:
    tool.say(RABBITMQ_VERSION)
