"""The key `amqp:NAME` is the AMQP queue NAME."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from leveret.core.base.message import Entry, Message
from leveret.core.base.text import to_bytes, to_text
from leveret.core.keys.database import Database
from leveret.core.log.bundles import end_of, messages_in
from leveret.core.log.segments import Segment, whole
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Holder
from leveret.core.routing.exchange import BRIDGE
from leveret.operations.messages import compose, publish_all_or_none
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.names import BRIDGE_PREFIX
from leveret.protocols.resp.replies import bulk_array, error, wrong_type

BODY_FIELD = b"body"


def is_bridged(name: bytes) -> bool:
    return name.startswith(BRIDGE_PREFIX)


def _queue_name(name: bytes) -> str:
    return to_text(name.removeprefix(BRIDGE_PREFIX))


def find(client: RespClient, name: bytes, action: str) -> Queue | None:
    """Whether a queue exists is told only to one who may use it."""
    session = client.logged_in()
    if action == "read":
        session.require("read", "queue", _queue_name(name))
    else:
        session.require("write", "exchange", "")
    return session.vhost.queues.get(_queue_name(name))


def _queue(client: RespClient, name: bytes, action: str, *, is_stream: bool) -> Queue:
    session = client.logged_in()
    queue = find(client, name, action) or session.vhost.queue(_queue_name(name))
    if action == "read":
        session.readable_queue(queue.name)
    if is_stream != (queue.timeline() is not None):
        raise wrong_type()
    return queue


# Sending. All messages are persistent, and are stored before the client is answered.


def _message(
    exchange: str, key: str, body: bytes, headers: dict[str, object] | None = None
) -> Message:
    return compose(exchange, key, body, {"delivery_mode": 2, "headers": headers or None})


def _publisher(client: RespClient, *, despite_alarms: bool = False) -> Publisher:
    """A script or a transaction has been admitted as a whole, and an alarm must not split it."""
    despite_alarms = despite_alarms or client.executing
    publisher = Publisher(client.logged_in().traffic(), lambda *_: None, despite_alarms)
    publisher.confirming = True
    return publisher


def _await(client: RespClient, ticket: Ticket | None) -> None:
    if ticket is not None:
        client.has_added = True
        client.outlet.wait_for(ticket)
        if client.executing:
            client.logged_in().vhost.journal.entangle()


def broadcast(client: RespClient, channel: str, body: bytes, *, is_kept: bool) -> None:
    """An alarm refuses it only if a queue may keep it."""
    publisher = _publisher(client, despite_alarms=not is_kept)
    _await(client, client.logged_in().publish(_message(BRIDGE, channel, body), publisher, False))


def _send(client: RespClient, messages: list[Message]) -> None:
    _await(client, publish_all_or_none(client.logged_in(), _publisher(client), messages))


@dataclass(frozen=True)
class _Stir:
    """Equal for one key, so that a queue keeps one however many commands wait and time out."""

    database: Database
    name: bytes

    def __call__(self) -> None:
        self.database.stir(self.name)


# As a list.


def length(client: RespClient, name: bytes, *, of_stream: bool) -> int:
    if find(client, name, "read") is None:
        return 0
    return _queue(client, name, "read", is_stream=of_stream).ready


def push(client: RespClient, name: bytes, items: list[bytes]) -> int:
    queue = _queue(client, name, "write", is_stream=False)
    _send(client, [_message("", queue.name, item) for item in items])
    return max(queue.ready, len(items))


@contextmanager
def _taking(client: RespClient, name: bytes) -> Iterator[tuple[Queue, Holder]]:
    """What the holder still has at the end goes back, as if it had never been taken."""
    queue, session = _queue(client, name, "read", is_stream=False), client.logged_in()
    if client.executing:
        raise error("a pop from an AMQP queue may have to wait, so it cannot be in a transaction")
    holder = session.hold(session.traffic())
    try:
        yield queue, holder
    finally:
        holder.give_back()
        session.release([holder])
    if holder.last_tag == 0:
        queue.when_available(_Stir(client.database(), name))


def pop(client: RespClient, name: bytes, count: int) -> list[bytes]:
    bodies: list[bytes] = []
    with _taking(client, name) as (queue, holder):
        while len(bodies) < count and (delivery := holder.get(queue, True, keep=True)):
            bodies.append(delivery.entry.message.body)
            if client.reply_is_full(len(bodies[-1])):
                break
        client.outlet.wait_for(holder.let_go())
    return bodies


def move(client: RespClient, name: bytes, put: Callable[[bytes], object]) -> bytes | None:
    """The oldest body, which leaves the queue only if `put` does not raise."""
    with _taking(client, name) as (queue, holder):
        delivery = holder.get(queue, True, keep=True)
        if delivery is None:
            return None
        put(delivery.entry.message.body)
        holder.hand_on(delivery)
        journal = queue.context.journal
        # On a full disk the other half is stored first, and a crash may leave both.
        if delivery.entry.durable and not journal.failing:
            client.outlet.wait_for(journal.messages.ticket())
        return delivery.entry.message.body


def is_paging(client: RespClient, name: bytes) -> bool:
    """After a pop has found nothing: whether there is something on its way from the disk."""
    queue = find(client, name, "read") if is_bridged(name) else None
    return queue is not None and queue.ready > 0


# As a stream. An entry's id is its time and its offset.


def add_entry(client: RespClient, name: bytes, fields: list[bytes]) -> int:
    queue = _queue(client, name, "write", is_stream=True)
    named = dict(zip(fields[::2], fields[1::2], strict=True))
    if len(named) * 2 != len(fields):
        raise error("a field may not be repeated in an AMQP stream, where fields become headers")
    body = named.pop(BODY_FIELD, b"")
    headers: dict[str, object] = {to_text(field): to_text(value) for field, value in named.items()}
    _send(client, [_message("", queue.name, body, headers)])
    return StreamView(client, name, queue).last_id


class StreamView:
    def __init__(self, client: RespClient, name: bytes, queue: Queue | None = None) -> None:
        queue = queue or _queue(client, name, "read", is_stream=True)
        queue.when_available(_Stir(client.database(), name))
        entries = queue.timeline()
        assert entries
        self._entries, self._reading = entries, client.reading
        self.last_id = (
            entries.segments[-1].newest << 64 | entries.end - 1 if entries.segments else 0
        )
        client.outlet.wait_for(entries.log.append_ticket())

    def _index_of(self, entry_id: int) -> int:
        segments = self._entries.segments
        return bisect_left(segments, entry_id, key=lambda each: each.newest << 64 | each.end - 1)

    def is_near_end(self, low: int) -> bool:
        return self._index_of(low) >= len(self._entries.segments) - 2

    def segments_within(self, low: int, high: int, reverse: bool) -> Iterator[Segment]:
        segments = self._entries.segments
        indexes = range(self._index_of(low), min(self._index_of(high) + 1, len(segments)))
        return (segments[index] for index in (reversed(indexes) if reverse else indexes))

    def scan(self, low: int, high: int, reverse: bool = False) -> Iterator[tuple[int, bytes]]:
        for segment, entries in whole(self._reading, self.segments_within(low, high, reverse)):
            yield from self.pick(segment, entries, low, high, reverse)

    def pick(
        self, segment: Segment, entries: list[Entry], low: int, high: int, reverse: bool
    ) -> Iterator[tuple[int, bytes]]:
        for entry in reversed(entries) if reverse else entries:
            time = entry.arrived << 64
            if time | entry.seq <= high and low < time | end_of(entry):
                found = messages_in(entry, low - time)
                for each in reversed(list(found)) if reverse else found:
                    if time | each.seq <= high:
                        yield time | each.seq, bulk_array(_fields(each.message))


def _fields(message: Message) -> list[bytes]:
    headers = message.properties.headers().to_dict()
    fields = [BODY_FIELD, message.body] if message.body or not headers else []
    for name, value in headers.items():
        fields += [to_bytes(name), value if isinstance(value, bytes) else to_bytes(str(value))]
    return fields
