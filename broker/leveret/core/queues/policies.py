"""Policies give queues and exchanges settings by name, and can change while they are in use."""

import logging
from dataclasses import asdict, dataclass
from typing import Any

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.patterns import TooSlow, checked_pattern, matches
from leveret.core.base.table import Table
from leveret.core.log.journal import Journal, definition_key
from leveret.core.queues import arguments

TARGETS = ("all", "queues", "exchanges", "classic_queues", "quorum_queues", "streams")
_TARGET_OF_TYPE = {"classic": "classic_queues", "quorum": "quorum_queues", "stream": "streams"}
# Mirroring, federation and placement, which mean nothing on one node.
IGNORED_PREFIXES = ("ha-", "federation-upstream", "queue-master-locator", "target-group-size")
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
    "alternate-exchange": arguments.name,
    "consumer-timeout": arguments.integer(0),
    "stream-filter-size-bytes": arguments.integer(16, 255),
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
                raise PreconditionFailed(f"'{key}' is not a recognised policy setting")
            if wanted := RULES[key](value):
                raise PreconditionFailed(f"'{key}' must be {wanted}, not {value!r:.60}")

    def ignored_keys(self) -> list[str]:
        return [key for key in self.definition if key.startswith(IGNORED_PREFIXES)]

    def covers(self, name: str, queue_type: str | None) -> bool:
        """`queue_type` is None for an exchange."""
        targets = ("exchanges",) if queue_type is None else ("queues", _TARGET_OF_TYPE[queue_type])
        return self.apply_to in ("all", *targets) and matches(self.pattern, name)


class Policies:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.by_name: dict[tuple[bool, str], Policy] = {}
        self._suspended: set[str] = set()

    def put(self, policy: Policy) -> None:
        self.by_name[policy.operator, policy.name] = policy
        self._suspended.discard(policy.pattern)
        self._journal.define(_key(policy), asdict(policy))

    def remove(self, policy: Policy) -> None:
        del self.by_name[policy.operator, policy.name]
        self._journal.define(_key(policy), None)

    def applied(self, name: str, queue_type: str | None, *, operator: bool) -> Policy | None:
        matching = (
            policy
            for policy in self.by_name.values()
            if policy.operator == operator and self._covers(policy, name, queue_type)
        )
        return max(matching, key=lambda policy: (policy.priority, policy.name), default=None)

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


def _key(policy: Policy) -> str:
    return definition_key("policy", "operator" if policy.operator else "user", policy.name)
