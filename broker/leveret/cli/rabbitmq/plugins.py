"""What Leveret has built in is always on, except the event exchange. The rest is missing."""

import os
from typing import Annotated

import click

from leveret.cli.api import ApiRefusal, NoAnswer
from leveret.cli.output import printable
from leveret.cli.rabbitmq.tool import SOFTWARE, UNAVAILABLE, USAGE, Commands, Failure, Tool, matcher
from leveret.config.places import BUILT_IN_PLUGINS, Places
from leveret.config.plugins import (
    EVENT_PLUGIN,
    KNOWN_PLUGINS,
    listed_plugins,
    plugins_file,
    running_plugins,
)
from leveret.version import RABBITMQ_VERSION

UNCHANGED = "Plugin configuration unchanged: these are built into Leveret."

commands = Commands()


def _require(names: tuple[str, ...], exit_code: int) -> None:
    if missing := [name for name in names if name not in KNOWN_PLUGINS]:
        raise Failure(f"these plugins are missing from Leveret: {', '.join(missing)}", exit_code)


def _check_mode(tool: Tool, online: bool, offline: bool) -> None:
    if online and offline:
        raise Failure("--online and --offline exclude each other", USAGE)
    if online:
        tool.api.get("local", "ping")


def _events_on_node(tool: Tool, offline: bool) -> bool | None:
    """None if no node runs, or it is not to be asked."""
    try:
        return None if offline else bool(tool.api.get("local", "event-exchange")["enabled"])
    except (ApiRefusal, NoAnswer):
        return None


def _enabled(tool: Tool, offline: bool) -> list[str]:
    on_node = _events_on_node(tool, offline)
    is_listed = EVENT_PLUGIN in listed_plugins(Places(os.environ))
    return running_plugins(is_listed if on_node is None else on_node)


def _switch_events(tool: Tool, wanted: bool, offline: bool) -> bool:
    """In the file, and on the node if one runs. Returns whether anything has changed."""
    places, on_node = Places(os.environ), _events_on_node(tool, offline)
    listed, path = listed_plugins(places), plugins_file(places)
    must_write, must_tell = wanted != (EVENT_PLUGIN in listed), on_node == (not wanted)
    if must_write and path:
        names = [str(name) for name in listed if name != EVENT_PLUGIN] + [EVENT_PLUGIN] * wanted
        try:
            path.write_text(f"[{','.join(names)}].\n")
        except OSError as error:
            raise Failure(f"cannot write {path}: {error.strerror}", SOFTWARE) from None
    elif must_write:
        lack = "no enabled_plugins file is in use"
        if on_node is None:
            raise Failure(f"{lack}: set RABBITMQ_ENABLED_PLUGINS_FILE", SOFTWARE)
        click.echo(f"warning: this holds until the next start, since {lack}", err=True)
    if must_tell:
        tool.api.send("PUT", "local", "event-exchange", body={"enabled": wanted})
    if must_write or must_tell:
        tool.announce(f"The following plugins have been {'enabled' if wanted else 'disabled'}:")
        tool.announce(f"  {EVENT_PLUGIN}")
    return must_write or must_tell


def _check_names(names: tuple[str, ...], all_: bool) -> None:
    if all_ and names:
        raise Failure("--all takes no names", USAGE)
    # Kubernetes' operator always asks for one, and a node alone has no peers to discover.
    discovering = [name for name in names if name.startswith("rabbitmq_peer_discovery_")]
    _require(tuple(name for name in names if name not in discovering), SOFTWARE)
    for name in discovering:
        click.echo(f"warning: ignoring {printable(name)}: nodes meet through --store", err=True)


@commands.add()
def enable(
    tool: Tool, *names: str, online: bool = False, offline: bool = False, all_: bool = False
) -> None:
    _check_mode(tool, online, offline)
    _check_names(names, all_)
    if not ((all_ or EVENT_PLUGIN in names) and _switch_events(tool, True, offline)):
        tool.announce(UNCHANGED)


@commands.add()
def set_(
    tool: Tool, *names: str, online: bool = False, offline: bool = False, all_: bool = False
) -> None:
    _check_mode(tool, online, offline)
    _check_names(names, all_)
    if not _switch_events(tool, all_ or EVENT_PLUGIN in names, offline):
        tool.announce(UNCHANGED)


@commands.add()
def disable(tool: Tool, *names: str, online: bool = False, offline: bool = False) -> None:
    _check_mode(tool, online, offline)
    if built_in := [name for name in names if name in BUILT_IN_PLUGINS]:
        raise Failure(f"built into Leveret, and always on: {', '.join(built_in)}", SOFTWARE)
    if not (EVENT_PLUGIN in names and _switch_events(tool, False, offline)):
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
    if not {name, *others} <= set(_enabled(tool, offline)):
        raise Failure(f"Plugin {EVENT_PLUGIN} is not enabled")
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
    _check_mode(tool, online, offline)
    on = _enabled(tool, offline)
    names = list(filter(matcher(pattern), on if enabled else KNOWN_PLUGINS))
    tool.announce(f'Listing plugins with pattern "{pattern}" ...')
    width = max(map(len, names), default=0)
    lines, rows = [], []
    for name in names:
        marks, state = ("E*", "enabled") if name in on else ("  ", "not_enabled")
        lines.append(name if minimal else f"[{marks}] {name:{width}} {RABBITMQ_VERSION}")
        rows.append(
            {"name": name, "enabled": state, "running": name in on, "version": RABBITMQ_VERSION}
        )
    tool.answer(lines, {"plugins": rows})
