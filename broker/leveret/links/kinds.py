"""Which code reads the parameters of each component. It is imported when there is one."""

from collections.abc import Callable
from importlib import import_module
from typing import Any, NamedTuple

from leveret.core.auth.identity import Identity
from leveret.core.node import Node

# It gets the vhost's name, the value and who sets it. It returns warnings, or raises.
Check = Callable[[Node, str, object, Identity | None], list[str]]


class LinkKind(NamedTuple):
    """Each is a module of this package, a colon, and a name in it."""

    check: str
    crew: str


_FEDERATION = "federation.crew:Federation"
KINDS = {
    "shovel": LinkKind("shovels.dynamic:check", "shovels.dynamic:Shovels"),
    "federation-upstream": LinkKind("federation.upstreams:check_upstream", _FEDERATION),
    "federation-upstream-set": LinkKind("federation.upstreams:check_set", _FEDERATION),
}


def load(place: str) -> Any:
    module, _, name = place.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), name)
