"""Leveret has no plugins. What it has built in is always on, and the rest is missing."""

from leveret.cli.rabbitmq.tool import Commands, Failure, Tool
from leveret.config.places import BUILT_IN_PLUGINS
from leveret.version import RABBITMQ_VERSION

commands = Commands()


def _require(names: tuple[str, ...]) -> None:
    if missing := [name for name in names if name not in BUILT_IN_PLUGINS]:
        raise Failure(f"these plugins are missing from Leveret: {', '.join(missing)}", 70)


@commands.add("set")
def enable(tool: Tool, *names: str) -> None:
    _require(names)
    tool.announce("Plugin configuration unchanged: these are built into Leveret.")


@commands.add()
def disable(tool: Tool, *names: str) -> None:
    if built_in := [name for name in names if name in BUILT_IN_PLUGINS]:
        raise Failure(f"built into Leveret, and always on: {', '.join(built_in)}", 70)
    tool.announce("Plugin configuration unchanged.")


@commands.add()
def is_enabled(tool: Tool, *names: str) -> None:
    _require(names)
    node = tool.api.get("local", "ping")["node"]
    for name in names:
        tool.announce(f"Asking node {node} if plugin {name} is enabled...")
        tool.say(f"Plugin {name} is enabled on node {node}")


@commands.add()
def list_(tool: Tool, containing: str = "") -> None:
    for name in BUILT_IN_PLUGINS:
        if containing in name:
            tool.say(name if tool.minimal else f"[E*] {name} {RABBITMQ_VERSION}")
