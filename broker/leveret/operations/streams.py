"""Streams and super streams, as the stream protocol and its routes declare them."""

from collections.abc import Mapping
from functools import partial

from leveret.core.base.errors import BrokerError, NotFound, PreconditionFailed
from leveret.core.base.message import Message, build_address
from leveret.core.base.properties import NO_PROPERTIES
from leveret.core.base.table import Table
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.core.log.ticket import Ticket
from leveret.core.queues.arguments import check_queue_arguments
from leveret.core.queues.stream import StreamQueue
from leveret.core.queues.tail import NO_PARTITION
from leveret.core.routing.destination import Binding, describe
from leveret.core.session import Session
from leveret.core.vhost import Vhost
from leveret.operations.fields import checked_name

MAX_PARTITIONS = 1000
_ORDER = "x-stream-partition-order"
_TEXTS = ("max-age", "queue-leader-locator")
_NUMBERS = {
    "max-length-bytes": range(2**63),
    "stream-max-segment-size-bytes": range(3_000_000_001),
    "initial-cluster-size": range(1, 2**63),
    "stream-filter-size-bytes": range(16, 256),
}


class AlreadyExists(PreconditionFailed):
    pass


def find_stream(vhost: Vhost, name: str) -> StreamQueue:
    queue = vhost.queues.get(name)
    if not isinstance(queue, StreamQueue):
        raise NotFound(f"no {describe('stream', name, vhost.name)}")
    return queue


def create_stream(session: Session, name: str, given: Mapping[str, object]) -> Ticket | None:
    name = _new_name(name)
    session.require("configure", "queue", name)
    existed = name in session.vhost.queues
    stream, ticket = session.declare_queue(name, True, False, False, _arguments(given))
    if existed:
        raise AlreadyExists(f"{stream.label} exists already")
    _warn_of_unknown(session.vhost, name, given)
    return ticket


def delete_stream(session: Session, name: str) -> Ticket | None:
    session.require("configure", "queue", name)
    return session.delete_queue(find_stream(session.vhost, name).name, False, False)[1]


def _new_name(name: str) -> str:
    name = checked_name(name.replace("\n", "").replace("\r", ""), "a stream's name")
    if not name or name.startswith("amq."):
        raise PreconditionFailed(f"'{name}' is not a correct name for a stream")
    return name


def _arguments(given: Mapping[str, object]) -> Table:
    arguments = Table.of({"x-queue-type": "stream"})
    for key, value in given.items():
        if key in _TEXTS:
            arguments.set(f"x-{key}", str(value))
        elif key in _NUMBERS:
            number, allowed = _number(value), _NUMBERS[key]
            if number not in allowed:
                raise PreconditionFailed(
                    f"{key} must be a whole number from {allowed[0]} to {allowed[-1]}"
                )
            arguments.set(f"x-{key}", number)
    return arguments


def _number(value: object) -> int:
    """Or else -1."""
    text = str(value)
    return int(text) if text.isascii() and text.isdigit() and len(text) < 20 else -1


def _warn_of_unknown(vhost: Vhost, name: str, given: Mapping[str, object]) -> None:
    if unknown := [key for key in given if key not in (*_TEXTS, *_NUMBERS)]:
        notices = find_stream(vhost, name).context.notices
        notices.warn(name, f"ignoring the unknown argument {unknown[0][:SHORT_STRING_MAX]!r}")


# A super stream is a direct exchange, and its partitions are the streams that are bound to it.


def create_super_stream(
    session: Session, name: str, partitions: list[str], keys: list[str], given: Mapping[str, object]
) -> Ticket | None:
    """All of it, or nothing."""
    name = _new_name(name)
    if len(partitions) > MAX_PARTITIONS:
        raise PreconditionFailed(f"a super stream has at most {MAX_PARTITIONS} partitions")
    partitions = [_new_name(each) for each in partitions]
    given = {"queue-leader-locator": "balanced", **given}  # As on RabbitMQ.
    _require_rights(session, name, partitions)
    _check_super_stream(session.vhost, name, partitions, keys)
    check_queue_arguments(_arguments(given), describe("super stream", name, session.vhost.name))
    marks = Table.of({"x-super-stream": True})
    ticket = session.declare_exchange(name, "direct", True, False, False, marks)
    try:
        for order, (partition, key) in enumerate(zip(partitions, keys, strict=True)):
            create_stream(session, partition, given)
            session.bind(name, "queue", partition, key, Table.of({_ORDER: order}))
    except BrokerError:
        _remove(session, name, partitions)
        raise
    return ticket


def _check_super_stream(vhost: Vhost, name: str, partitions: list[str], keys: list[str]) -> None:
    if len(partitions) != len(keys):
        raise PreconditionFailed("there must be the same number of partitions and binding keys")
    if len(set(partitions)) < len(partitions):
        raise PreconditionFailed("two partitions have the same name")
    for key in keys:
        checked_name(key, "a binding key")
    if name in vhost.exchanges:
        raise AlreadyExists(f"there is already an exchange named {name}")
    if taken := [each for each in partitions if each in vhost.queues]:
        raise AlreadyExists(f"there is already a queue named {taken[0]}")


def delete_super_stream(session: Session, name: str) -> Ticket | None:
    partitions = partitions_of(session.vhost, name) if name in session.vhost.exchanges else []
    _require_rights(session, name, partitions)
    return _remove(session, session.vhost.exchange(name).name, partitions)


def _remove(session: Session, name: str, partitions: list[str]) -> Ticket | None:
    ticket = session.delete_exchange(name, False)
    for partition in partitions:
        ticket = session.delete_queue(partition, False, False)[1] or ticket
    return ticket


def _require_rights(session: Session, name: str, partitions: list[str]) -> None:
    needs = [(action, "exchange", name) for action in ("configure", "read")]
    needs += [(action, "queue", each) for each in partitions for action in ("configure", "write")]
    session.require_all([partial(session.require, *need) for need in needs])


def partitions_of(vhost: Vhost, name: str) -> list[str]:
    bindings = vhost.exchange(name).bindings.values()
    live = [
        each for each in bindings if each.is_live() and isinstance(each.destination, StreamQueue)
    ]
    return [each.destination.name for each in sorted(live, key=_rank)]


def _rank(binding: Binding) -> tuple[bool, int, str]:
    order = _number(binding.arguments.get(_ORDER))
    return order < 0, order, binding.destination.name


def partition_number(stream: StreamQueue, super_stream: str | None) -> int:
    """By its binding, or else by the end of its name."""
    bindings = [each for each in stream.live_incoming() if each.source == super_stream]
    if not bindings:
        return NO_PARTITION
    order = min(bindings, key=_rank).arguments.get(_ORDER)
    return _number(stream.name.rpartition("-")[2] if order is None else order)


def route(vhost: Vhost, name: str, key: str) -> list[str]:
    exchange = vhost.exchange(name)
    if len(to_bytes(key)) > SHORT_STRING_MAX:
        return []
    found = vhost.router.route(exchange, Message(build_address(name, key), NO_PROPERTIES, b""))
    return [each.name for each in found if isinstance(each, StreamQueue)]
