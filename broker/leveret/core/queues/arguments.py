"""Which arguments each type of queue takes, and when two declarations are the same."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.properties import MAX_TTL
from leveret.core.base.table import Table, same_value
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes

# Given a value, a rule says what it should have been, or nothing if it is fine.
Rule = Callable[[object], str | None]

_SECONDS = {"Y": 365 * 86400, "M": 30 * 86400, "D": 86400, "h": 3600, "m": 60, "s": 1}


def parse_age(text: object) -> int | None:
    """Milliseconds, for an age such as `7D`."""
    match = re.fullmatch(r"([0-9]{1,9})([YMDhms])", text) if isinstance(text, str) else None
    return int(match[1]) * _SECONDS[match[2]] * 1000 or None if match else None


def integer(lowest: int = -(2**63), highest: int = 2**63) -> Rule:
    def rule(value: object) -> str | None:
        if not isinstance(value, int) or isinstance(value, bool):
            return "an integer"
        if value < lowest:
            return f"at least {lowest}"
        return f"at most {highest}" if value > highest else None

    return rule


def one_of(*choices: object) -> Rule:
    wanted = "one of " + ", ".join(map(_show, choices))
    return lambda value: None if any(same_value(value, choice) for choice in choices) else wanted


def name(value: object) -> str | None:
    fits = isinstance(value, str) and len(to_bytes(value)) <= SHORT_STRING_MAX
    return None if fits else f"a string of at most {SHORT_STRING_MAX} bytes"


def age(value: object) -> str | None:
    return None if parse_age(value) else "an age such as 7D, in Y, M, D, h, m or s"


def _stream_offset(value: object) -> str | None:
    if value in ("first", "last", "next") or isinstance(value, datetime) or parse_age(value):
        return None
    return integer()(value) and "first, last, next, an offset, a timestamp or an age such as 1h"


def _show(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


QUEUE_TYPES = ("classic", "quorum", "stream")
_CLASSIC, _QUORUM, _STREAM = ("classic",), ("quorum",), ("stream",)
_QUEUES = _CLASSIC + _QUORUM

# Argument: its rule, and the types of queue that take it.
QUEUE_ARGUMENTS: dict[str, tuple[Rule, tuple[str, ...]]] = {
    "x-expires": (integer(1, MAX_TTL), _QUEUES),
    "x-message-ttl": (integer(0, MAX_TTL), _QUEUES),
    "x-expire-on-time": (one_of(True, False), _QUEUES),
    "x-dead-letter-exchange": (name, _QUEUES),
    "x-dead-letter-routing-key": (name, _QUEUES),
    "x-dead-letter-strategy": (one_of("at-most-once", "at-least-once"), _QUORUM),
    "x-max-length": (integer(0), _QUEUES),
    "x-max-length-bytes": (integer(0), QUEUE_TYPES),
    "x-max-in-memory-length": (integer(0), _QUORUM),
    "x-max-in-memory-bytes": (integer(0), _QUORUM),
    "x-max-priority": (integer(0, 255), _CLASSIC),
    "x-overflow": (one_of("drop-head", "reject-publish", "reject-publish-dlx"), _QUEUES),
    "x-queue-mode": (one_of("default", "lazy"), _CLASSIC),
    "x-queue-version": (one_of(1, 2), _CLASSIC),
    "x-single-active-consumer": (one_of(True, False), _QUEUES),
    "x-queue-type": (one_of(*QUEUE_TYPES), QUEUE_TYPES),
    "x-quorum-initial-group-size": (integer(1), _QUORUM),
    "x-delivery-limit": (integer(), _QUORUM),
    "x-max-age": (age, _STREAM),
    "x-stream-max-segment-size-bytes": (integer(0), _STREAM),
    "x-initial-cluster-size": (integer(1), _STREAM),
    "x-queue-master-locator": (lambda _: None, _CLASSIC),
    "x-queue-leader-locator": (
        one_of("client-local", "balanced", "random", "least-leaders"), QUEUE_TYPES,
    ),
}  # fmt: skip
_ONE_NODE = "since a queue is on one node"
_PAGING = "since every queue is paged as memory requires"
# Accepted so that declarations written for RabbitMQ work, with a warning that gives the reason.
IDLE = {
    "x-max-in-memory-length": _PAGING,
    "x-max-in-memory-bytes": _PAGING,
    "x-queue-mode": _PAGING,
    "x-queue-version": "since there is one storage format",
    "x-stream-filter-size-bytes": "since filters are exact",
    "x-quorum-initial-group-size": _ONE_NODE,
    "x-quorum-target-group-size": _ONE_NODE,
    "x-initial-cluster-size": _ONE_NODE,
    "x-queue-master-locator": _ONE_NODE,
    "x-queue-leader-locator": _ONE_NODE,
}
CONSUMER_ARGUMENTS: dict[str, tuple[Rule, tuple[str, ...]]] = {
    "x-priority": (integer(), _QUEUES),
    "x-stream-offset": (_stream_offset, _STREAM),
    "x-stream-filter": (lambda _: None, _STREAM),
    "x-stream-match-unfiltered": (one_of(True, False), _STREAM),
}


def check_queue_arguments(arguments: Table, label: str) -> str:
    """Returns the queue's type."""
    _check_value(arguments, "x-queue-type", label, one_of(*QUEUE_TYPES))
    queue_type = arguments.text("x-queue-type") or "classic"
    _check_all(arguments, QUEUE_ARGUMENTS, queue_type, label)
    if "x-dead-letter-routing-key" in arguments and "x-dead-letter-exchange" not in arguments:
        raise _invalid("x-dead-letter-routing-key", label, "it needs x-dead-letter-exchange")
    return queue_type


def compared_arguments(queue_type: str) -> list[str]:
    """In RabbitMQ's order, which decides the one that an error names."""
    keys = [key for key, (_, types) in QUEUE_ARGUMENTS.items() if queue_type in types]
    if queue_type == "quorum":
        keys.sort(key=lambda key: 0 if "dead-letter" in key else 2 if "ttl" in key else 1)
    return keys


def check_consumer_arguments(arguments: Table, queue_type: str, label: str) -> None:
    _check_all(arguments, CONSUMER_ARGUMENTS, queue_type, label)


def _check_all(
    arguments: Table, known: dict[str, tuple[Rule, tuple[str, ...]]], queue_type: str, label: str
) -> None:
    for key, (rule, types) in known.items():
        if queue_type in types:
            _check_value(arguments, key, label, rule)
    for key in arguments.fields:
        if key in known and queue_type not in known[key][1]:
            raise _invalid(key, label, f"a {queue_type} queue does not take it")


def _check_value(arguments: Table, key: str, label: str, rule: Rule) -> None:
    if key in arguments and (wanted := rule(arguments.get(key))):
        raise _invalid(key, label, f"expected {wanted}, got {arguments.get(key)!r:.60}")


def _invalid(key: str, label: str, why: str) -> PreconditionFailed:
    return PreconditionFailed(f"invalid arg '{key}' for {label}: {why}")


def exchange_named_by(arguments: Table, key: str, label: str) -> str | None:
    if key in arguments and arguments.text(key) is None:
        kind = arguments.type_name(key)
        raise PreconditionFailed(f"invalid type '{kind}' for arg '{key}' in {label}")
    return arguments.text(key)


def require_same(field: str, received: object, current: object, label: str) -> None:
    if not same_value(received, current):
        raise _inequivalent(field, label, f"'{_show(received)}'", f"'{_show(current)}'")


def require_same_arguments(
    received: Table, current: Table, keys: Iterable[str], label: str
) -> None:
    def typed(table: Table, key: str) -> str:
        if key not in table:
            return "none"
        return f"the value '{_show(table.get(key))}' of type '{table.type_name(key)}'"

    for key in keys:
        if key in received and key in current and type(received.get(key)) is type(current.get(key)):
            require_same(key, received.get(key), current.get(key), label)
        elif key in received or key in current:
            raise _inequivalent(key, label, typed(received, key), typed(current, key))


def _inequivalent(field: str, label: str, received: str, current: str) -> PreconditionFailed:
    return PreconditionFailed(
        f"inequivalent arg '{field}' for {label}: received {received} but current is {current}"
    )
