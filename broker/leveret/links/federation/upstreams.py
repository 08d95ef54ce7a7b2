"""Upstreams and sets of them, and which of them a policy asks for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from leveret.core.auth.identity import Identity
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.patterns import matches
from leveret.core.base.properties import MAX_TTL
from leveret.core.node import Node
from leveret.core.parameters import NotOffered
from leveret.core.queues.arguments import Rule, integer, name, one_of
from leveret.core.queues.policies import FEDERATION_KEYS, Policy
from leveret.links.link import log
from leveret.links.pump import ACK_MODES, MAX_PREFETCH, ON_CONFIRM
from leveret.links.uris import AmqpUri, check_uris, parse_uris

ONE, SET, PATTERN = FEDERATION_KEYS  # The first two are also the names of the components.
MAX_MEMBERS = 10_000
LONGEST_DELAY_SECONDS = 86_400
SHORTEST_DELAY_SECONDS = 0.05


def _delay(value: object) -> str | None:
    fits = isinstance(value, int | float) and 0 <= value <= LONGEST_DELAY_SECONDS
    return None if fits else f"a number from 0 to {LONGEST_DELAY_SECONDS}"


# What an upstream may say beside its URIs, and a member of a set may say in its place.
_RULES: dict[str, Rule] = {
    "exchange": name,
    "queue": name,
    "consumer-tag": name,
    "prefetch-count": integer(0, MAX_PREFETCH),
    "reconnect-delay": _delay,
    "max-hops": integer(0, 2**15 - 1),
    "expires": integer(0, MAX_TTL),
    "message-ttl": integer(0, MAX_TTL),
    "trust-user-id": one_of(True, False),
    "ack-mode": one_of(*ACK_MODES),
    "resource-cleanup-mode": one_of("default", "never"),
    "queue-type": one_of("classic", "quorum"),
    "bind-nowait": one_of(True, False),  # Either way, no binding waits for the one before it.
    "channel-use-mode": one_of("multiple", "single"),
    "ha-policy": name,
}


@dataclass(frozen=True)
class Upstream:
    """All the settings of one link."""

    name: str
    uris: list[AmqpUri]
    origin: str  # The exchange or the queue there.
    consumer_tag: str
    prefetch: int
    delay: float
    max_hops: int
    queue_arguments: dict[str, object]
    trusts_user_id: bool
    ack_mode: str
    cleans_up: bool


def check_upstream(node: Node, vhost_name: str, value: object, user: Identity | None) -> list[str]:
    settings = _checked(value, "uri")
    return _warnings(settings) + check_uris(
        parse_uris(settings["uri"], "uri", vhost_name), node, user
    )


def check_set(node: Node, vhost_name: str, value: object, user: Identity | None) -> list[str]:
    members = [] if value == {} else value  # Erlang does not tell them apart.
    if not isinstance(members, list) or len(members) > MAX_MEMBERS:
        raise PreconditionFailed(f"its value must be a list of at most {MAX_MEMBERS} objects")
    found = [_checked(member, "upstream") for member in members]
    if any(name(member["upstream"]) for member in found):
        raise PreconditionFailed("'upstream' must be the name of one")
    return sorted({warning for member in found for warning in _warnings(member)})


def _checked(value: object, required: str) -> dict[str, Any]:
    """No error repeats a value, which may be a URI in the wrong place."""
    if not isinstance(value, dict) or required not in value:
        raise PreconditionFailed(f"expected an object with '{required}'")
    for key in value.keys() - {required}:
        if key not in _RULES:
            raise PreconditionFailed(f"the setting {key!r:.60} is not recognised")
        if wanted := _RULES[key](value[key]):
            is_out_of_range = type(value[key]) in (int, float) and _RULES[key](1) is None
            fault = NotOffered if is_out_of_range else PreconditionFailed
            raise fault(f"'{key}' must be {wanted}")
    return value


def _warnings(settings: dict[str, Any]) -> list[str]:
    found = (
        ["ignoring 'ha-policy', as RabbitMQ 4 has no mirrors"] if "ha-policy" in settings else []
    )
    if settings.get("channel-use-mode") == "single":
        found.append("ignoring 'channel-use-mode': bindings always have a channel of their own")
    return found


class Catalogue:
    """A vhost's upstreams and sets, as they were when it was made."""

    def __init__(self, vhost_name: str, upstreams: dict[str, Any], sets: dict[str, Any]) -> None:
        self.upstreams = upstreams
        self.sets = sets
        self._vhost_name = vhost_name
        self._uris: dict[str, list[AmqpUri]] = {}
        self._matching: dict[str, list[str]] = {}

    def members(self, policy: Policy) -> list[Mapping[str, Any]]:
        """Those that name no upstream are passed over, since it may be defined later."""
        one, group, pattern = (policy.definition.get(key) for key in FEDERATION_KEYS)
        members: list[Mapping[str, Any]] = []
        if isinstance(one, str):
            members = [{"upstream": one}]
        elif group == "all" or isinstance(pattern, str):
            members = [{"upstream": each} for each in self._names_like(pattern or ".*")]
        elif isinstance(group, str):
            members = self.sets.get(group, [])
        return [member for member in members if member["upstream"] in self.upstreams]

    def _names_like(self, pattern: str) -> list[str]:
        if pattern not in self._matching:
            found = self._matching[pattern] = []
            try:
                found.extend(each for each in self.upstreams if matches(pattern, each))
            except PreconditionFailed as error:
                log.error("'%s' finds no more upstreams: %r", PATTERN, str(error))
        return self._matching[pattern]

    def upstream(self, member: Mapping[str, Any], kind: str, own_name: str) -> Upstream:
        """For the exchange or the queue of this name."""
        title = member["upstream"]
        settings = {**self.upstreams[title], **member}
        if title not in self._uris:
            self._uris[title] = parse_uris(settings["uri"], "uri", self._vhost_name)
        limits = {
            f"x-{key}": settings[key] for key in ("expires", "message-ttl") if key in settings
        }
        return Upstream(
            name=title,
            uris=self._uris[title],
            origin=settings.get(kind, own_name),
            consumer_tag=settings.get("consumer-tag", f"federation-link-{title:.59}"),
            prefetch=settings.get("prefetch-count", 1000),
            delay=max(settings.get("reconnect-delay", 5), SHORTEST_DELAY_SECONDS),
            max_hops=settings.get("max-hops", 1),
            queue_arguments=limits | {"x-queue-type": settings.get("queue-type", "classic")},
            trusts_user_id=settings.get("trust-user-id", False),
            ack_mode=settings.get("ack-mode", ON_CONFIRM),
            cleans_up=settings.get("resource-cleanup-mode") != "never",
        )
