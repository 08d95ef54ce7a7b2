"""Which plugins are enabled. Of those that Leveret has, only one can be off."""

from pathlib import Path

from leveret.config import erlang
from leveret.config.conf import read_text
from leveret.config.places import BUILT_IN_PLUGINS, Places

EVENT_PLUGIN = "rabbitmq_event_exchange"
KNOWN_PLUGINS = sorted([*BUILT_IN_PLUGINS, EVENT_PLUGIN])
VARIABLE = "RABBITMQ_ENABLED_PLUGINS"


def running_plugins(has_events: bool) -> list[str]:
    return [name for name in KNOWN_PLUGINS if has_events or name != EVENT_PLUGIN]


def plugins_file(places: Places) -> Path | None:
    """It need not exist. None if there is no place for it, or the variable overrides it."""
    usual = places.config_dir and places.config_dir / "enabled_plugins"
    return None if VARIABLE in places.variables else places.named("ENABLED_PLUGINS_FILE") or usual


def listed_plugins(places: Places) -> list[erlang.Term]:
    if path := plugins_file(places):
        return erlang.parse_list(read_text(path), str(path)) if path.is_file() else []
    return [*places.variables.get(VARIABLE, "").replace(",", " ").split()]
