"""Leveret has no plugins. What it has built in is always on, and the rest is missing."""

from typing import Annotated

import click

from leveret.cli.output import printable
from leveret.cli.rabbitmq.tool import SOFTWARE, UNAVAILABLE, USAGE, Commands, Failure, Tool, matcher
from leveret.config.places import BUILT_IN_PLUGINS
from leveret.version import RABBITMQ_VERSION

commands = Commands()


def _require(names: tuple[str, ...], exit_code: int) -> None:
    if missing := [name for name in names if name not in BUILT_IN_PLUGINS]:
        raise Failure(f"these plugins are missing from Leveret: {', '.join(missing)}", exit_code)


def _check_mode(tool: Tool, online: bool, offline: bool) -> None:
    if online and offline:
        raise Failure("--online and --offline exclude each other", USAGE)
    if online:
        tool.api.get("local", "ping")


@commands.add("set")
def enable(
    tool: Tool, *names: str, online: bool = False, offline: bool = False, all_: bool = False
) -> None:
    _check_mode(tool, online, offline)
    if all_ and names:
        raise Failure("--all takes no names", USAGE)
    # Kubernetes' operator always asks for one, and a node alone has no peers to discover.
    discovering = [name for name in names if name.startswith("rabbitmq_peer_discovery_")]
    _require(tuple(name for name in names if name not in discovering), SOFTWARE)
    for name in discovering:
        click.echo(f"warning: ignoring {printable(name)}: nodes meet through --store", err=True)
    tool.announce("Plugin configuration unchanged: these are built into Leveret.")


@commands.add()
def disable(tool: Tool, *names: str, online: bool = False, offline: bool = False) -> None:
    _check_mode(tool, online, offline)
    if built_in := [name for name in names if name in BUILT_IN_PLUGINS]:
        raise Failure(f"built into Leveret, and always on: {', '.join(built_in)}", SOFTWARE)
    tool.announce("Plugin configuration unchanged.")


@commands.add()
def is_enabled(
    tool: Tool, name: str, *others: str, online: bool = False, offline: bool = False
) -> None:
    _check_mode(tool, online, offline)
    names = ", ".join([name, *others])
    claim = f"plugins {names} are enabled" if others else f"plugin {name} is enabled"
    if not offline:
        tool.announce(f"Asking node {tool.node} if {claim}...")
    _require((name, *others), UNAVAILABLE)
    tool.say("P" + claim[1:] + ("" if offline else f" on node {tool.node}"))


@commands.add()
def list_(
    tool: Tool,
    pattern: str = ".*",
    *,
    minimal: Annotated[bool, "-m"] = False,
    enabled: Annotated[bool, "-E", "-e", "--implicitly-enabled"] = False,
    online: bool = False,
    offline: bool = False,
) -> None:
    """All are enabled, so that filter leaves all."""
    _check_mode(tool, online, offline)
    names = list(filter(matcher(pattern), BUILT_IN_PLUGINS))
    tool.announce(f'Listing plugins with pattern "{pattern}" ...')
    width = max(map(len, names), default=0)
    state = {"enabled": "enabled", "running": True, "version": RABBITMQ_VERSION}
    tool.answer(
        [name if minimal else f"[E*] {name:{width}} {RABBITMQ_VERSION}" for name in names],
        {"plugins": [{"name": name} | state for name in names]},
    )
