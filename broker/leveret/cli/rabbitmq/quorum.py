"""The commands of rabbitmq-queues that hold for queues without replicas."""

from collections import Counter

from leveret.cli.rabbitmq.tool import BAD_DATA, USAGE, Commands, Failure, Tool, if_missing, matcher

ALONE = "seems to be the only one in a single node cluster"

commands = Commands()
checks = Commands()


@commands.add()
def rebalance(
    tool: Tool, queue_type: str = "all", *, vhost_pattern: str = "", queue_pattern: str = ""
) -> None:
    """Then counts, for each node, the queues that match."""
    if queue_type not in ("all", "classic", "quorum", "stream"):
        raise Failure("the type must be all, classic, quorum or stream", USAGE)
    fits_vhost, fits_name = matcher(vhost_pattern), matcher(queue_pattern)
    tool.announce(f"Re-balancing leaders of {queue_type} queues...")
    tool.api.send("POST", "rebalance", "queues")
    counts = Counter(
        queue["node"]
        for queue in tool.api.get("queues", disable_stats="true")
        if queue_type in ("all", queue["type"])
        and fits_vhost(queue["vhost"])
        and fits_name(queue["name"])
    )
    rows = [{"Node name": node, "Number of queues": count} for node, count in counts.items()]
    tool.table(rows, ["Node name", "Number of queues"])


@commands.add()
def peek(tool: Tool, queue: str, position: str) -> None:
    if not (position.isdecimal() and int(position)):
        raise Failure("the position must be a positive integer", USAGE)
    tool.announce(f"Peeking at queue {queue} at position {position} on node {tool.node} ...")
    with if_missing(Failure("No such queue was found", BAD_DATA)):
        found = tool.api.get("queues", tool.vhost, queue, "peek", count=position, truncate=64)
    if len(found) < int(position):
        raise Failure(f"the queue has no message at position {position}")
    message = found[-1]
    properties = dict(message["properties"])
    headers = {f"header.{key}": value for key, value in properties.pop("headers", {}).items()}
    fields = properties | headers | {
        "exchange": message["exchange"],
        "routing_keys": message["routing_key"],
        "payload (max 64 bytes)": message["payload"],
    }  # fmt: skip
    tool.table(
        [{"keys": key, "values": value} for key, value in fields.items()], ["keys", "values"]
    )


@checks.add()
def check_if_node_is_quorum_critical(tool: Tool) -> None:
    """None is: the database holds the copies."""
    tool.announce(f"Checking if node {tool.node} is critical for quorum of any queues/streams ...")
    if len(tool.api.get("nodes")) > 1:
        tool.remark(f"Node {tool.node} reported no queues/streams with minimum quorum")
    else:
        tool.remark(f"Node {tool.node} {ALONE}, the check does not apply")


@checks.add()
def check_if_node_is_mirror_sync_critical(tool: Tool) -> None:
    """Charts from RabbitMQ 3 still call it. Neither RabbitMQ 4 nor Leveret has mirrors."""
    tool.announce("This command is DEPRECATED and is a no-op.")
    tool.say("ok")


@checks.add()
def check_for_quorum_queues_without_an_elected_leader(
    tool: Tool, pattern: str, *, across_all_vhosts: bool = False
) -> None:
    where = "all vhosts" if across_all_vhosts else f"vhost {tool.vhost}"
    tool.announce(f"Checking leader replicas of quorum queues matching '{pattern}' in {where} ...")
    scope = ["all-vhosts"] if across_all_vhosts else ["vhost", tool.vhost]
    tool.api.get(
        "health", "checks", "quorum-queues-without-elected-leaders", *scope, "pattern", pattern
    )
    tool.remark(f"Node {tool.node} reported all quorum queue as having responsive leader replicas")
