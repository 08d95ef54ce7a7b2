"""Which plugins are enabled. Of those that Leveret has, few can be off."""

from collections.abc import Collection
from itertools import chain
from pathlib import Path

from leveret.config import erlang
from leveret.config.conf import read_text
from leveret.config.places import BUILT_IN_PLUGINS, Places

EVENT_PLUGIN = "rabbitmq_event_exchange"
# Each that can be off, and the names that turn it on.
OPTIONAL_PLUGINS = {
    EVENT_PLUGIN: (EVENT_PLUGIN,),
    "rabbitmq_mqtt": ("rabbitmq_mqtt", "rabbitmq_web_mqtt"),
    "rabbitmq_stomp": ("rabbitmq_stomp", "rabbitmq_web_stomp"),
    "rabbitmq_stream": ("rabbitmq_stream", "rabbitmq_stream_management"),
    "rabbitmq_web_mqtt": ("rabbitmq_web_mqtt",),
    "rabbitmq_web_stomp": ("rabbitmq_web_stomp",),
}
KNOWN_PLUGINS = sorted({*BUILT_IN_PLUGINS, *chain(*OPTIONAL_PLUGINS.values())})
VARIABLE = "RABBITMQ_ENABLED_PLUGINS"


def is_named(plugin: str, names: Collection[object]) -> bool:
    return any(name in names for name in OPTIONAL_PLUGINS[plugin])


def running_plugins(is_on: dict[str, bool]) -> list[str]:
    names = {name for plugin, on in is_on.items() if on for name in OPTIONAL_PLUGINS[plugin]}
    return sorted([*BUILT_IN_PLUGINS, *(name for name in names if is_on.get(name, True))])


def plugins_file(places: Places) -> Path | None:
    """It need not exist. None if there is no place for it, or the variable overrides it."""
    usual = places.config_dir and places.config_dir / "enabled_plugins"
    return None if VARIABLE in places.variables else places.named("ENABLED_PLUGINS_FILE") or usual


def listed_plugins(places: Places) -> list[erlang.Term]:
    if path := plugins_file(places):
        return erlang.parse_list(read_text(path), str(path)) if path.is_file() else []
    return [*places.variables.get(VARIABLE, "").replace(",", " ").split()]
