"""The commands of rabbitmq-upgrade."""

from leveret.cli.rabbitmq.quorum import ALONE, rebalance
from leveret.cli.rabbitmq.tool import Commands, Tool

commands = Commands()


@commands.add()
def drain(tool: Tool) -> None:
    tool.announce(
        f"Will put node {tool.node} into maintenance mode. "
        "The node will no longer serve any client traffic!"
    )
    tool.api.send("POST", "local", "drain")


@commands.add()
def revive(tool: Tool) -> None:
    tool.announce(f"Will put node {tool.node} back into regular operating mode.")
    tool.api.send("POST", "local", "revive")


@commands.add()
def await_online_quorum_plus_one(tool: Tool) -> None:
    tool.announce(
        "Will wait for a quorum + 1 of nodes to be online for all quorum queues and streams "
        f"for {tool.timeout:g} seconds..."
    )
    why = ALONE if len(tool.api.get("nodes")) == 1 else "holds no replicas"
    tool.remark(f"Target node {why}, the command does not apply")


@commands.add()
def has_reached_target_cluster_size(tool: Tool) -> None:
    tool.announce(f"Checking if target cluster size has been reached on node {tool.node} ...")
    tool.api.get("health", "checks", "reached-target-cluster-size")
    tool.remark(f"Target cluster size has been reached on node {tool.node}")


@commands.add()
def post_upgrade(tool: Tool) -> None:
    tool.announce("Executing post upgrade tasks...")
    rebalance(tool)
