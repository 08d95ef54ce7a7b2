"""Policies give queues and exchanges settings by name, and can change while they are in use."""

import logging
import re
from dataclasses import asdict, dataclass
from typing import Any

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.patterns import TooSlow, checked_pattern, matches
from leveret.core.base.table import Table
from leveret.core.log.batch import definition_key
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Track
from leveret.core.queues import arguments

TARGETS = ("all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams")
_TARGET_OF_TYPE = {"classic": "classic_queues", "quorum": "quorum_queues", "stream": "streams"}
# Mirroring and placement, which mean nothing on one node.
IGNORED_PREFIXES = ("ha-", "queue-master-locator", "target-group-size")
FEDERATION_KEYS = ("federation-upstream", "federation-upstream-set", "federation-upstream-pattern")
OPERATOR_KEYS = (
    "delivery-limit", "expires", "max-in-memory-bytes", "max-in-memory-length", "max-length",
    "max-length-bytes", "message-ttl", "overflow", "queue-version",
)  # fmt: skip
_NOT_BY_POLICY = ("x-queue-type", "x-max-priority", "x-single-active-consumer")
RULES = {
    **{
        key.removeprefix("x-"): rule
        for key, (rule, _) in arguments.QUEUE_ARGUMENTS.items()
        if key not in _NOT_BY_POLICY
    },
    **dict.fromkeys(FEDERATION_KEYS, arguments.name),
    "alternate-exchange": arguments.name,
    "consumer-timeout": arguments.integer(0),
    "stream-filter-size-bytes": arguments.integer(16, 255),
}

_QUORUM_ONLY = "delivery-limit|dead-letter-strategy|max-in-memory-.*|target-group-size"
_STREAM_ONLY = "max-age|stream-max-segment-size-bytes|initial-cluster-size"
_CLASSIC_ONLY = "queue-mode|ha-.*|queue-master-locator"
_NOT_FOR_STREAMS = "expires|expire-on-time|message-ttl|dead-letter-.*|max-length|overflow"
# As on RabbitMQ, a policy that has such a key does not apply to that type of queue at all.
UNSUPPORTED = {
    "classic": re.compile(f"{_QUORUM_ONLY}|{_STREAM_ONLY}"),
    "quorum": re.compile(f"{_CLASSIC_ONLY}|{_STREAM_ONLY}"),
    "stream": re.compile(f"{_CLASSIC_ONLY}|{_QUORUM_ONLY}|{_NOT_FOR_STREAMS}"),
}

log = logging.getLogger("leveret")


@dataclass(frozen=True)
class Policy:
    name: str
    pattern: str
    definition: dict[str, Any]
    priority: int = 0
    apply_to: str = "all"
    operator: bool = False

    def check(self) -> None:
        checked_pattern(self.pattern)
        if self.apply_to not in TARGETS:
            raise PreconditionFailed(f"apply-to must be one of {', '.join(TARGETS)}")
        if not self.definition:
            raise PreconditionFailed("no policy provided")
        for key, value in self.definition.items():
            if key.startswith(IGNORED_PREFIXES):
                continue
            if key not in (OPERATOR_KEYS if self.operator else RULES):
                raise PreconditionFailed(f"the policy setting '{key}' is not recognised")
            if wanted := RULES[key](value):
                raise PreconditionFailed(f"'{key}' must be {wanted}, not {value!r:.60}")
        if len(self.definition.keys() & FEDERATION_KEYS) > 1:
            raise PreconditionFailed(f"a policy may have only one of {', '.join(FEDERATION_KEYS)}")
        if "federation-upstream-pattern" in self.definition:
            checked_pattern(self.definition["federation-upstream-pattern"])

    def warnings(self) -> list[str]:
        return [
            f"policy {self.name!r}: ignoring {key!r}, {reason}"
            for key in self.definition
            if (reason := _why_idle(key))
        ]

    def unsupported_by(self, queue_type: str) -> list[str]:
        return [key for key in self.definition if UNSUPPORTED[queue_type].fullmatch(key)]

    def covers(self, name: str, queue_type: str | None) -> bool:
        """`queue_type` is None for an exchange."""
        targets = ("exchanges",) if queue_type is None else ("queues", _TARGET_OF_TYPE[queue_type])
        return self.apply_to in ("all", *targets) and matches(self.pattern, name)


class Policies:
    def __init__(self, track: Track) -> None:
        self._track = track
        self.by_name: dict[tuple[bool, str], Policy] = {}
        self._suspended: set[str] = set()

    def recover(self, records: Records) -> None:
        for _, record in records.of("policy"):
            policy = Policy(**record)
            self.by_name[policy.operator, policy.name] = policy

    def put(self, policy: Policy) -> Ticket:
        self.by_name[policy.operator, policy.name] = policy
        self._suspended.discard(policy.pattern)
        return self._track.define(_key(policy), asdict(policy))

    def remove(self, policy: Policy) -> Ticket:
        del self.by_name[policy.operator, policy.name]
        return self._track.define(_key(policy), None)

    def applied(self, name: str, queue_type: str | None, *, operator: bool) -> Policy | None:
        matching = (
            policy
            for policy in self.by_name.values()
            if policy.operator == operator
            and self._covers(policy, name, queue_type)
            and not (queue_type and policy.unsupported_by(queue_type))
        )
        return max(matching, key=lambda policy: (policy.priority, policy.name), default=None)

    def passed_over(self, name: str, queue_type: str) -> list[str]:
        """Says which policies name a queue and yet cannot apply to it."""
        return [
            f"policy {policy.name!r} does not apply, since a {queue_type} queue has no {keys[0]!r}"
            for policy in self.by_name.values()
            if (keys := policy.unsupported_by(queue_type))
            and self._covers(policy, name, queue_type)
        ]

    def _covers(self, policy: Policy, name: str, queue_type: str | None) -> bool:
        try:
            return policy.pattern not in self._suspended and policy.covers(name, queue_type)
        except TooSlow as error:
            log.error("policy %r is suspended until it is set again: %r", policy.name, str(error))
            self._suspended.add(policy.pattern)
            return False

    def effective(self, name: str, queue_type: str | None) -> Table:
        """An operator policy caps numbers, and overrides all else."""
        merged: dict[str, Any] = {}
        for operator in (False, True):
            policy = self.applied(name, queue_type, operator=operator)
            for key, value in policy.definition.items() if policy else ():
                if key in RULES:
                    capped = isinstance(value, int) and value >= 0 and merged.get(key, -1) >= 0
                    merged[key] = min(value, merged[key]) if capped else value
        return Table.of(merged)


def _why_idle(key: str) -> str | None:
    is_foreign = key.startswith(IGNORED_PREFIXES)
    return "which means nothing on one node" if is_foreign else arguments.IDLE.get(f"x-{key}")


def _key(policy: Policy) -> str:
    return definition_key("policy", "operator" if policy.operator else "user", policy.name)
