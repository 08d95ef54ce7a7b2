"""A connection's publishers. What one of them sends in a row is gathered into bundles."""

from functools import partial
from typing import Any, Final

from leveret.core.amqp1.reading import SectionReader
from leveret.core.base.errors import BrokerError, FrameError, PreconditionFailed
from leveret.core.base.message import Message, build_address
from leveret.core.base.properties import NO_PROPERTIES
from leveret.core.base.text import read_long, to_bytes
from leveret.core.log.bundles import NO_VALUE, SUB_BATCH, SUB_BATCH_HEAD, build_bundle, read_item
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.core.queues.stream import StreamQueue
from leveret.core.session import Session
from leveret.protocols.stream import codec, codes
from leveret.protocols.stream.wire import StreamWire

BUNDLE_BYTES: Final = 128 * 1024
BUNDLE_ITEMS: Final = 512  # Filters, and the offset `last`, go by whole bundles.
MAX_ITEMS_IN_FRAME: Final = 100_000
_ID_SIZE: Final = 8


class Producer:
    def __init__(self, number: int, stream: StreamQueue, reference: str) -> None:
        """One with a reference is deduplicated."""
        self.number = number
        self.stream = stream
        self.reference = reference
        self.name_size = len(to_bytes(reference))
        self.address = build_address("", stream.name)
        self.why_dropped = f"it was confirmed as a duplicate, by its id from {reference!r}"
        self.published = 0
        self.confirmed = 0
        self.errored = 0

    def details(self) -> dict[str, Any]:
        return {
            "publisher_id": self.number, "reference": self.reference, "published": self.published,
            "confirmed": self.confirmed, "errored": self.errored,
        }  # fmt: skip


class Publishing:
    def __init__(self, wire: StreamWire, session: Session) -> None:
        self.producers: dict[int, Producer] = {}
        self._wire = wire
        self._session = session
        self._watched: dict[Queue, partial[None]] = {}
        self._unvetted_size = session.unvetted_size()
        # An error takes 10 bytes for each id, and its frame must fit too.
        self._most_ids = min(BUNDLE_ITEMS, max(1, ((wire.frame_max or BUNDLE_BYTES) - 16) // 10))
        # What has been gathered, and from whom.
        self._number = 0
        self._ids: list[bytes] = []  # Those of duplicates too.
        self._items: list[bytes] = []
        self._values: list[bytes] = []
        self._count = 0
        self._size = 0
        self._sequence = -1

    def declare(self, number: int, stream: StreamQueue, reference: str) -> None:
        if number in self.producers:
            raise PreconditionFailed(f"the publisher id {number} is in use")
        for other in self.producers.values():
            if reference and other.reference == reference and other.stream is stream:
                raise PreconditionFailed(f"the reference '{reference}' is in use on {stream.label}")
        self.producers[number] = Producer(number, stream, reference)
        if stream not in self._watched:
            self._watched[stream] = partial(self._wire.lose_stream, stream)
            stream.on_deleted = stream.on_deleted or {}
            stream.on_deleted[self._watched[stream]] = None

    def delete(self, number: int) -> None:
        if number not in self.producers:
            raise codes.NoPublisher(f"there is no publisher {number}")
        stream = self.producers.pop(number).stream
        if not any(other.stream is stream for other in self.producers.values()):
            watcher = self._watched.pop(stream)
            if stream.on_deleted is not None:
                del stream.on_deleted[watcher]

    def delete_all(self, stream: Queue | None) -> None:
        """Those of one stream, or of all."""
        for producer in list(self.producers.values()):
            if stream is None or producer.stream is stream:
                self.delete(producer.number)

    def take(self, data: bytes, at: int, end: int, has_values: bool) -> None:
        """A publish frame. Call `flush` before anything else can happen."""
        if at + 5 > end:
            raise FrameError("a publish frame is cut short")
        if data[at] != self._number:
            self.flush()
            self._number = data[at]
        producer = self.producers.get(self._number)
        if producer is not None and self._session.is_judged_outside:
            self._session.may("write", "queue", producer.stream.name)  # A flush cannot wait.
        at, left = at + 5, MAX_ITEMS_IN_FRAME  # As on RabbitMQ, the frame's own count is not used.
        while at < end:
            value_at = item_at = at + _ID_SIZE
            if has_values and item_at + 2 <= end:
                size = data[item_at] << 8 | data[item_at + 1]
                item_at += 2 if size == codec.NULL_STRING else 2 + size
            count, body_at = 1, item_at + 4
            if body_at <= end and data[item_at] & SUB_BATCH:
                count = data[item_at + 1] << 8 | data[item_at + 2]
                body_at = item_at + SUB_BATCH_HEAD
            item_end = body_at + read_long(data, body_at - 4) if body_at <= end else body_at
            if item_end > end:
                raise FrameError("a publish frame ends in the middle of a message")
            left -= 1
            if left < 0:
                raise codes.OversizeFrame(f"a frame has more than {MAX_ITEMS_IN_FRAME} messages")
            if self._size + item_end - value_at > BUNDLE_BYTES or len(self._ids) == self._most_ids:
                self.flush()
            if producer is None or count == 0:
                self._ids.append(data[at:value_at])
            elif self._is_duplicate(producer, data, at):
                self._ids.append(data[at:value_at])
                self._note_not_taken(producer, data[body_at:item_end], producer.why_dropped)
            elif item_end - body_at <= self._unvetted_size or self._passes(
                producer, data[at:value_at], data[body_at:item_end]
            ):
                if item_at > value_at + 2:
                    self._note_value(data[value_at:item_at])
                if producer.reference:
                    self._sequence = _id_at(data, at)
                self._ids.append(data[at:value_at])
                self._items.append(data[item_at:item_end])
                self._count += count
                self._size += item_end - value_at
            at = item_end

    def _is_duplicate(self, producer: Producer, data: bytes, at: int) -> bool:
        if not producer.reference:
            return False
        if self._sequence < 0:
            self._sequence = producer.stream.tracking.sequences.get(producer.reference, -1)
        return _id_at(data, at) <= self._sequence

    def _passes(self, producer: Producer, publishing_id: bytes, encoded: bytes) -> bool:
        try:
            self._session.vet(Message(producer.address, NO_PROPERTIES, encoded))
        except BrokerError as error:
            producer.published += 1
            self._note_not_taken(producer, encoded, str(error))
            self._refuse(producer, [publishing_id], error)
            return False
        return True

    def _note_not_taken(self, producer: Producer, encoded: bytes, why: str) -> None:
        message = read_item(SectionReader(), producer.address, encoded, 0, len(encoded))
        self._session.note_not_taken(producer.stream, message.properties.ids, why)

    def _note_value(self, value: bytes) -> None:
        self._values += [NO_VALUE] * (len(self._items) - len(self._values))
        self._values.append(value)

    def flush(self) -> None:
        ids, items, values, count = self._ids, self._items, self._values, self._count
        sequence, self._sequence = self._sequence, -1
        if not ids:
            return
        self._ids, self._items, self._values, self._count, self._size = [], [], [], 0, 0
        producer = self.producers.get(self._number)
        if producer is None:
            self._refuse(None, ids, codes.NoPublisher(f"there is no publisher {self._number}"))
            return
        producer.published += len(ids)
        stream = producer.stream
        if not items:  # The originals may not be stored yet.
            self._confirm(producer, ids, stream.entries.log.append_ticket())
            return
        if values:
            values += [NO_VALUE] * (len(items) - len(values))
        bundle = build_bundle(producer.address, items, count, values, producer.name_size)
        try:
            ticket = self._session.publish_bundle(stream, bundle, self._wire.counters)
        except BrokerError as error:
            self._refuse(producer, ids, error)
            return
        if producer.reference:
            stream.tracking.note_sequence(producer.reference, sequence)
        self._confirm(producer, ids, ticket)

    def _confirm(self, producer: Producer, ids: list[bytes], ticket: Ticket | None) -> None:
        payload = codec.number(self._number, 1) + codec.array(ids)
        self._wire.outlet.reply(ticket, codec.frame(codes.PUBLISH_CONFIRM, payload))
        if ticket is None:
            self._count_confirms(producer, len(ids), None)
        else:
            ticket.when_done(partial(self._count_confirms, producer, len(ids), ticket))

    def _count_confirms(self, producer: Producer, count: int, ticket: Ticket | None) -> None:
        if ticket is None or ticket.stored:
            producer.confirmed += count
            self._wire.counters.confirm += count

    def _refuse(self, producer: Producer | None, ids: list[bytes], error: BrokerError) -> None:
        if producer is not None:
            producer.errored += len(ids)
        self._wire.warn_of("a publish was refused", error)
        code = codec.number(codes.outcome_of(error), 2)
        payload = codec.number(self._number, 1) + codec.array([each + code for each in ids])
        self._wire.outlet.reply(None, codec.frame(codes.PUBLISH_ERROR, payload))


def _id_at(data: bytes, at: int) -> int:
    return read_long(data, at) << 32 | read_long(data, at + 4)
