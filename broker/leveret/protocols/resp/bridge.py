"""The key `amqp:NAME` is the AMQP queue NAME."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from leveret.core.base.message import Message
from leveret.core.base.text import to_bytes, to_text
from leveret.core.keys.database import Database
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.queue import Queue
from leveret.core.queues.stream import StreamQueue
from leveret.operations.messages import compose, publish
from leveret.protocols.resp.client import BRIDGE_PREFIX, RespClient, wrong_type
from leveret.protocols.resp.replies import bulk_array, error

BODY_FIELD = b"body"


def is_bridged(name: bytes) -> bool:
    return name.startswith(BRIDGE_PREFIX)


def find(client: RespClient, name: bytes) -> Queue | None:
    return client.logged_in().vhost.queues.get(to_text(name.removeprefix(BRIDGE_PREFIX)))


def _queue(client: RespClient, name: bytes, *, to_read: bool) -> Queue:
    session, queue_name = client.logged_in(), to_text(name.removeprefix(BRIDGE_PREFIX))
    return session.readable_queue(queue_name) if to_read else session.vhost.queue(queue_name)


def _classic(client: RespClient, name: bytes, *, to_read: bool) -> ClassicQueue:
    queue = _queue(client, name, to_read=to_read)
    if not isinstance(queue, ClassicQueue):
        raise wrong_type()
    return queue


def _stream(client: RespClient, name: bytes, *, to_read: bool) -> StreamQueue:
    queue = _queue(client, name, to_read=to_read)
    if not isinstance(queue, StreamQueue):
        raise wrong_type()
    return queue


def send(
    client: RespClient,
    exchange: str,
    key: str,
    body: bytes,
    headers: dict[str, object] | None = None,
) -> None:
    """As a persistent message, which is stored before the client is answered."""
    session = client.logged_in()
    journal = session.vhost.journal
    promises = journal.promises
    publish(
        client.node,
        session,
        compose(exchange, key, body, {"delivery_mode": 2, "headers": headers or None}),
    )
    if journal.promises != promises:
        journal.hold_replies()
        client.await_store()


@dataclass(frozen=True)
class _Stir:
    """Equal for one key, so that a queue keeps one however many commands wait and time out."""

    database: Database
    name: bytes

    def __call__(self) -> None:
        self.database.stir(self.name)


# As a list.


def length(client: RespClient, name: bytes, *, of_stream: bool) -> int:
    if find(client, name) is None:
        return 0
    return (_stream if of_stream else _classic)(client, name, to_read=True).ready


def push(client: RespClient, name: bytes, items: list[bytes]) -> int:
    queue = _classic(client, name, to_read=False)
    for item in items:
        send(client, "", queue.name, item)
    return max(queue.ready, len(items))


def take(client: RespClient, name: bytes, accept: Callable[[bytes], object]) -> bytes | None:
    """The oldest body, which leaves the queue only if `accept` does not raise."""
    queue = _classic(client, name, to_read=True)
    if client.executing:
        raise error("a pop from an AMQP queue may have to wait, so it cannot be in a transaction")
    entry = queue.get(False)
    if entry is None:
        queue.when_available(_Stir(client.database(), name))
        return None
    try:
        accept(entry.message.body)
    except BaseException:
        queue.give_back([entry])
        raise
    queue.ack(entry)
    for counters in (queue.counters, client.node.past_traffic[queue.vhost.name]):
        counters.count_get(True, True)
    if entry.durable:
        queue.vhost.journal.hold_replies()
    return entry.message.body


def is_paging(client: RespClient, name: bytes) -> bool:
    """After `take` has found nothing: whether there is something on its way from the disk."""
    queue = find(client, name) if is_bridged(name) else None
    return queue is not None and queue.ready > 0


# As a stream. An entry's id is its time and its offset.


def add_entry(client: RespClient, name: bytes, fields: list[bytes]) -> int:
    queue = _stream(client, name, to_read=False)
    named = dict(zip(fields[::2], fields[1::2], strict=True))
    if len(named) * 2 != len(fields):
        raise error("a field may not be repeated in an AMQP stream, where fields become headers")
    body = named.pop(BODY_FIELD, b"")
    send(
        client,
        "",
        queue.name,
        body,
        {to_text(field): to_text(value) for field, value in named.items()},
    )
    return StreamView(client, name, queue).last_id


class StreamView:
    def __init__(self, client: RespClient, name: bytes, queue: StreamQueue | None = None) -> None:
        self._queue = queue or _stream(client, name, to_read=True)
        self._queue.when_available(_Stir(client.database(), name))
        entries = self._entries = self._queue.entries
        self.last_id = (
            entries.segments[-1].newest << 64 | entries.end - 1 if entries.segments else 0
        )
        if not self._queue.is_all_visible():
            self._queue.vhost.journal.hold_replies()

    def scan(self, low: int, high: int, reverse: bool = False) -> Iterator[tuple[int, bytes]]:
        segments = self._entries.segments

        def index_of(entry_id: int) -> int:
            return bisect_left(
                segments, entry_id, key=lambda each: each.newest << 64 | each.end - 1
            )

        step = -1 if reverse else 1
        for index in range(index_of(low), min(index_of(high) + 1, len(segments)))[::step]:
            for entry in self._entries.entries_now(segments[index])[::step]:
                if low <= (entry_id := entry.time << 64 | entry.seq) <= high:
                    yield entry_id, bulk_array(_fields(entry.message))


def _fields(message: Message) -> list[bytes]:
    headers = message.properties.headers().to_dict()
    fields = [BODY_FIELD, message.body] if message.body or not headers else []
    for name, value in headers.items():
        fields += [to_bytes(name), value if isinstance(value, bytes) else to_bytes(str(value))]
    return fields
