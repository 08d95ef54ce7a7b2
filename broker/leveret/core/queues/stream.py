"""A stream queue: consumers read it from where they like, and only retention removes messages."""

from datetime import datetime
from functools import partial
from typing import Final

from leveret.core.base.clock import Timer
from leveret.core.base.errors import InternalError, PreconditionFailed, Unsupported
from leveret.core.base.exits import DELETED, PURGED, RETENTION
from leveret.core.base.message import Entry, Message
from leveret.core.base.table import Table
from leveret.core.log.log import Log
from leveret.core.log.reader import Reader, Steps
from leveret.core.log.records import Records
from leveret.core.log.segments import SegmentedLog
from leveret.core.log.ticket import Ticket
from leveret.core.queues.arguments import parse_age
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.context import Context
from leveret.core.queues.lane import Tally
from leveret.core.queues.queue import Queue

# At most this many entries are looked at for one consumer before other clients get a turn.
SLICE: Final = 5000


class Cursor:
    """One consumer's place in a stream."""

    def __init__(self, consumer: Consumer, offset: int, not_before: int) -> None:
        self.consumer = consumer
        self.offset = offset
        self.not_before = not_before
        self.ahead: list[Entry] = []  # Newest first.
        self.reading = False
        only = consumer.arguments.text("x-stream-filter")
        self.filter = (only,) if only else consumer.arguments.texts("x-stream-filter")

    def wants(self, entry: Entry) -> bool:
        if entry.arrived < self.not_before:
            return False
        if not self.filter:
            return True
        value = entry.message.properties.headers().text("x-stream-filter-value")
        if value is None:
            return self.consumer.arguments.get("x-stream-match-unfiltered") is True
        return value in self.filter


class StreamQueue(Queue):
    def __init__(self, context: Context, name: str, arguments: Table) -> None:
        super().__init__(context, name, True, False, arguments)
        journal = context.journal
        self.entries = SegmentedLog(Log(journal, journal.messages, self.key), context.budget)
        self._cursors: dict[Consumer, Cursor] = {}
        # Only what is stored is delivered, so that an offset never names two messages.
        self._visible_end = 0
        self._unstored_ends: dict[Ticket, int] = {}
        self._timer = Timer(context.clock, self._tend)

    def recover(self, records: Records) -> None:
        self.entries.recover(records)
        self._visible_end = self.entries.end
        self.ready = self.entries.end - self.entries.start()
        self._apply_retention()

    def configure(self) -> None:
        super().configure()
        self._apply_retention()

    def put(self, message: Message) -> Ticket | None:
        self.counters.publish += 1
        self.ready += 1
        # Readers search by time, so it must not run backwards, even across a restart.
        segments, now = self.entries.segments, self.context.clock.now()
        entry = self.entries.append(
            message, max(now, segments[-1].newest) if segments else now, self.settings.segment_bytes
        )
        if self.context.observer is not None:
            self.context.observer.entered(self, entry)
        self._apply_retention()
        ticket = self.entries.log.track.ticket()
        is_new = ticket not in self._unstored_ends
        self._unstored_ends[ticket] = self.entries.end
        if is_new:
            ticket.when_done(partial(self._reveal, ticket))
        return ticket

    def _reveal(self, ticket: Ticket) -> None:
        end = self._unstored_ends.pop(ticket)
        if ticket.stored:
            self._visible_end = end
            self._tend()

    def _tend(self) -> None:
        self._apply_retention()
        for cursor in list(self._cursors.values()):
            self._feed(cursor)
        self.call_waiters()

    def _apply_retention(self) -> None:
        entries, settings = self.entries, self.settings
        while len(entries.segments) > 1 and entries.size > settings.max_bytes:
            entries.drop_segment(0)
        while entries.segments:
            due = entries.segments[0].newest + settings.max_age
            if due > self.context.clock.now():
                self._timer.fire_by(due)
                break
            entries.drop_segment(0)
        self._recount(RETENTION)

    def _recount(self, reason: str) -> None:
        before, self.ready = self.ready, self.entries.end - self.entries.start()
        self.ready_bytes = self.entries.body_bytes
        self.note_emptied(before - self.ready, reason)

    def _feed(self, cursor: Cursor) -> None:
        consumer = cursor.consumer
        for _ in range(SLICE):
            if not (consumer.active and self._look_ahead(cursor) and consumer.has_credit()):
                return
            entry = cursor.ahead.pop()
            if cursor.wants(entry):
                self.unacked += 1
                consumer.deliver(entry)
        self._timer.fire_by(0)

    def _look_ahead(self, cursor: Cursor) -> bool:
        if cursor.ahead:
            return True
        cursor.offset = max(cursor.offset, self.entries.start())
        if cursor.reading or cursor.offset >= self._visible_end:
            return False
        if self._extend(cursor, self.entries.in_memory(cursor.offset, self._visible_end)):
            return True

        def receive(entries: list[Entry], end: int) -> None:
            cursor.reading = False
            if self.entries.log.damage:
                self._cursors.clear()
                self.cancel_consumers()
            self._extend(cursor, [entry for entry in entries if entry.seq < self._visible_end])
            self._feed(cursor)

        cursor.reading = True
        self.entries.read(cursor.offset, receive)
        return False

    def _extend(self, cursor: Cursor, entries: list[Entry]) -> bool:
        if entries:
            cursor.offset = entries[-1].seq + 1
            cursor.ahead = entries[::-1]
        return len(entries) > 0

    def outgoing(self, entry: Entry) -> Message:
        properties = entry.message.properties
        headers = properties.headers()
        headers.set("x-stream-offset", entry.seq)
        mode = 2 if properties.persistent else 1
        return entry.message.changed(
            entry.message.address, properties.replace(headers=headers, delivery_mode=mode)
        )

    def ack(self, entry: Entry, reason: str) -> None:
        self.unacked -= 1

    def reject(self, entries: list[Entry], requeue: bool) -> None:
        self.unacked -= len(entries)

    def get(self, no_ack: bool) -> Entry | None:
        raise Unsupported(f"basic.get not supported by stream queues {self.label}")

    def borrow(self) -> Entry | None:
        raise PreconditionFailed(f"messages cannot be taken out of the stream {self.label}")

    def purge(self) -> int:
        raise Unsupported(f"queue.purge not supported by stream queues {self.label}")

    def clear(self) -> None:
        self.entries.clear()
        self._recount(PURGED)

    def total(self) -> int:
        return self.ready

    def preview(self, limit: int) -> Steps:
        return Reader(self.entries.log, self.entries.start(), self.entries.end).steps()

    def paged(self) -> Tally:
        return Tally(self.ready, self.ready_bytes)

    def persistent(self) -> Tally:
        return self.paged()

    def timeline(self) -> SegmentedLog | None:
        return self.entries

    def check_deletable(self, if_unused: bool, if_empty: bool) -> None:
        """RabbitMQ deletes a stream whatever the flags say."""

    def destroy(self) -> None:
        super().destroy()
        self._cursors.clear()
        self._timer.cancel()
        self.entries.drop(self.context.journal.topology)
        self._recount(DELETED)
        self.call_waiters()

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        if consumer.no_ack:
            raise Unsupported(f"automatic acknowledgement not supported by stream {self.label}")
        if not consumer.prefetch:
            raise PreconditionFailed(f"consumer prefetch count is not set for stream {self.label}")
        if shared_prefetch:
            raise Unsupported(f"{self.label} does not support global qos")
        if self.entries.log.damage:
            raise InternalError(f"cannot read {self.label}: {self.entries.log.damage}")

    def add_consumer(self, consumer: Consumer) -> None:
        super().add_consumer(consumer)
        consumer.active = True
        self._cursors[consumer] = self._place(consumer)

    def _place(self, consumer: Consumer) -> Cursor:
        wanted, end = consumer.arguments.get("x-stream-offset"), self.entries.end
        age = parse_age(wanted)
        if isinstance(wanted, datetime):
            time = int(wanted.timestamp()) * 1000
        elif age is not None:
            time = self.context.clock.now() - age
        elif isinstance(wanted, int):
            return Cursor(consumer, min(wanted, end), 0)
        else:
            return Cursor(
                consumer, 0 if wanted == "first" else end - 1 if wanted == "last" else end, 0
            )
        return Cursor(
            consumer, self.entries.offset_before(time), min(time, self.context.clock.now())
        )

    def remove_consumer(self, consumer: Consumer) -> None:
        del self._cursors[consumer]
        super().remove_consumer(consumer)

    def resume(self, consumer: Consumer) -> None:
        if consumer.active:
            self._feed(self._cursors[consumer])
