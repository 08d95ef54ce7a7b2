"""A stream queue: consumers read it from where they like, and only retention removes messages."""

from datetime import datetime
from functools import partial
from typing import Final

from leveret.core.amqp1.sections import Sections
from leveret.core.base.errors import InternalError, PreconditionFailed, Unsupported
from leveret.core.base.exits import DELETED, PURGED, RETENTION
from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.base.scheduler import Task
from leveret.core.base.table import Table
from leveret.core.base.text import short_string
from leveret.core.log.batch import definition_key
from leveret.core.log.bundles import count_in, messages_in
from leveret.core.log.lane import Tally
from leveret.core.log.log import Log
from leveret.core.log.reader import Reader, Steps
from leveret.core.log.records import Records
from leveret.core.log.segments import SegmentedLog
from leveret.core.log.shelf import Shelf
from leveret.core.log.ticket import Ticket
from leveret.core.queues.arguments import parse_age
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.context import Context
from leveret.core.queues.cursor import Cursor, ValueFilter, filter_in
from leveret.core.queues.queue import Queue
from leveret.core.queues.tail import Succession, Tail
from leveret.core.queues.tracking import Tracking
from leveret.core.routing.observer import Observer

# Each turn costs a reader a system call, so it is never given less than this.
FEWEST_STEPS: Final = 8
BUNDLED_PER_STEP: Final = 32  # Messages, whose filter values may have to be looked at.
SIFTED_PER_STEP: Final = 128  # Bytes.
_COPIED: Final = "copied"
_SKIPS: Final = (
    "a consumer or shovel skips sub-batches that only stream clients can read: they are too large, "
    "damaged, or compressed with something other than gzip"
)


class StreamQueue(Queue):
    def __init__(self, context: Context, name: str, arguments: Table) -> None:
        super().__init__(context, name, True, False, arguments)
        self.place = ("stream", name)
        journal = context.journal
        self.entries = SegmentedLog(Log(journal, journal.messages, self.key), context.budget)
        self._shelf = Shelf(self.entries.log)
        self._cursors: dict[Consumer, Cursor] = {}
        self._caught_up: dict[Cursor, None] = {}
        # Only what is stored is delivered, so that an offset never names two messages.
        self._visible_end = 0
        self.visible_last = -1  # Where the last of those entries begins.
        self._unstored_ends: dict[Ticket, tuple[int, int]] = {}
        self._task = Task(context.scheduler, self._apply_retention)
        self.copied_until: dict[str, int] = {}  # By broker, the next offset to import from it.
        self.tracking = Tracking(self.entries.log, name)
        self.groups: dict[str, Succession] = {}

    def recover(self, records: Records) -> None:
        self.entries.recover(records)
        for _, record in records.under(_COPIED, str(self.entries.log.id)):
            self.copied_until[record["origin"]] = record["next"]
        self.tracking.recover(records)
        self._visible_end = self.entries.end
        self.visible_last = self.entries.last() if self.entries.segments else -1
        self.ready = self.entries.end - self.entries.start()
        self._apply_retention()

    def configure(self) -> None:
        super().configure()
        self._apply_retention()

    def put(self, message: Message) -> Ticket | None:
        count = count_in(message)
        self.counters.publish += count
        self.ready += count
        # Readers search by time, so it must not run backwards, even across a restart.
        segments, now = self.entries.segments, self.context.clock.now()
        entry = self.entries.append(
            message, max(now, segments[-1].newest) if segments else now, self.settings.segment_bytes
        )
        if entry.ids is not None:
            self.note_queued(entry.ids, now, short_string(str(entry.seq)))
        if self.context.observer is not None:
            self._tell(self.context.observer, entry)
        self._apply_retention()
        ticket = self.entries.log.track.ticket()
        is_new = ticket not in self._unstored_ends
        self._unstored_ends[ticket] = entry.seq, self.entries.end
        if is_new:
            ticket.when_done(partial(self._reveal, ticket))
        return ticket

    def _tell(self, observer: Observer, entry: Entry) -> None:
        """A bundle is opened for nobody else, so its publishing is told here too."""
        for each in messages_in(entry):
            if each is not entry:
                observer.published(self.context.vhost_name, each.message, True)
                observer.routed(each.message, [self])
            observer.entered(self, each)

    def note_copied(self, origin: str, next_offset: int) -> None:
        """It is stored in one commit with the message that has just been put."""
        self.copied_until[origin] = next_offset
        record = {"origin": origin, "next": next_offset}
        self.entries.log.track.define(self._copied_key(origin), record)

    def _copied_key(self, origin: str) -> str:
        return definition_key(_COPIED, str(self.entries.log.id), origin)

    def _reveal(self, ticket: Ticket) -> None:
        last, end = self._unstored_ends.pop(ticket)
        if ticket.stored:
            self.visible_last, self._visible_end = last, end
            cursors, self._caught_up = self._caught_up, {}
            for cursor in cursors:
                cursor.task.soon()
            self.call_waiters()

    def _apply_retention(self) -> None:
        entries, settings = self.entries, self.settings
        while len(entries.segments) > 1 and entries.size > settings.max_bytes:
            entries.drop_segment(0)
        while entries.segments and settings.max_age != NEVER:
            due = entries.segments[0].newest + settings.max_age
            if due > self.context.clock.now():
                self._task.start_by(due)
                break
            entries.drop_segment(0)
        self._recount(RETENTION)

    def _recount(self, reason: str) -> None:
        before, self.ready = self.ready, self.entries.end - self.entries.start()
        self.ready_bytes = self.entries.body_bytes
        self.note_emptied(before - self.ready, reason)
        if before != self.ready and reason == RETENTION:
            self.history.sweep(reason, self.place, None, short_string(str(self.entries.start())))

    def _feed(self, cursor: Cursor) -> None:
        consumer = cursor.consumer
        if self.entries.log.damage:
            self.cancel_consumers()
        steps = max(FEWEST_STEPS, self._task.scheduler.share)
        while steps > 0:
            if cursor.is_closed:
                return
            if not cursor.has_next(self._visible_end):
                self._caught_up[cursor] = None
                return
            if not consumer.has_credit():
                return
            before, cursor.sifted = cursor.offset, 0
            if isinstance(consumer, Tail):
                if run := cursor.take_run():
                    steps -= len(run)
                    consumer.send_run(run)
            elif (entry := cursor.take()) is not None:
                self.unacked += 0 if consumer.no_ack else 1
                consumer.deliver(entry.with_message(entry.message))  # Others read it too.
            if cursor.has_skipped:
                cursor.has_skipped = False
                self.context.notices.warn(self.name, _SKIPS)
            steps -= 1 + (cursor.offset - before) // BUNDLED_PER_STEP
            steps -= cursor.sifted // SIFTED_PER_STEP
        cursor.task.soon()

    def shelf_for(self, entry: Entry) -> Shelf:
        return self._shelf

    def outgoing(self, entry: Entry) -> Message:
        """RabbitMQ stores a delivery mode with whatever does not come over the stream protocol."""
        properties = entry.message.properties
        if entry.is_bundled or (isinstance(properties, Sections) and properties.has_header()):
            return entry.message.with_header("x-stream-offset", entry.seq)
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

    def purge(self) -> int:
        raise Unsupported(f"queue.purge not supported by stream queues {self.label}")

    def clear(self) -> None:
        self.entries.clear()
        self.tracking.clear()
        for cursor in self._cursors.values():
            cursor.give_way()
        self._recount(PURGED)

    def total(self) -> int:
        return self.ready

    def preview(self, limit: int) -> Steps:
        return _opened(Reader(self.entries.log, self.entries.start(), self.entries.end).steps())

    def paged(self) -> Tally:
        return Tally(self.ready, self.ready_bytes)

    def persistent(self) -> Tally:
        return self.paged()

    def logs(self) -> list[Log]:
        return [self.entries.log]

    def timeline(self) -> SegmentedLog | None:
        return self.entries

    def check_deletable(self, if_unused: bool, if_empty: bool) -> None:
        """RabbitMQ deletes a stream whatever the flags say."""

    def destroy(self) -> None:
        super().destroy()
        self._task.close()
        self.entries.drop(self.context.journal.topology)
        for origin in self.copied_until:
            self.entries.log.track.define(self._copied_key(origin), None)
        self.tracking.clear()
        self._recount(DELETED)
        self.call_waiters()

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        if consumer.no_ack and not consumer.is_credited:
            raise Unsupported(f"automatic acknowledgement not supported by stream {self.label}")
        if not (consumer.prefetch or consumer.is_credited):
            raise PreconditionFailed(f"consumer prefetch count is not set for stream {self.label}")
        if shared_prefetch:
            raise Unsupported(f"{self.label} does not support global qos")
        if self.entries.log.damage:
            raise InternalError(f"cannot read {self.label}: {self.entries.log.damage}")

    def add_consumer(self, consumer: Consumer) -> None:
        super().add_consumer(consumer)
        if not isinstance(consumer, Tail):
            consumer.active = True
            cursor = self.open_cursor(consumer, filter_in(consumer.arguments))
            self.place_cursor(cursor, consumer.arguments.get("x-stream-offset"))

    def open_cursor(self, consumer: Consumer, wanted: ValueFilter | None) -> Cursor:
        cursor = Cursor(consumer, wanted, self.entries, self.context.budget, self._feed)
        self._cursors[consumer] = cursor
        return cursor

    def place_at_time(self, cursor: Cursor, time: int) -> None:
        cursor.offset = self.entries.offset_before(time)
        cursor.not_before = min(time, self.context.clock.now())

    def place_cursor(self, cursor: Cursor, wanted: object) -> None:
        """`wanted` is a value of x-stream-offset."""
        end, age, now = self.entries.end, parse_age(wanted), self.context.clock.now()
        if isinstance(wanted, datetime) or age is not None:
            time = int(wanted.timestamp()) * 1000 if isinstance(wanted, datetime) else now
            self.place_at_time(cursor, time - (age or 0))
        elif isinstance(wanted, int):
            cursor.offset = min(wanted, end)
        else:
            cursor.offset = (
                0 if wanted == "first" else self.entries.last() if wanted == "last" else end
            )

    def remove_consumer(self, consumer: Consumer) -> None:
        self.close_cursor(consumer)
        super().remove_consumer(consumer)

    def cancel_consumers(self) -> None:
        for consumer in self.consumers:
            self.close_cursor(consumer)
        super().cancel_consumers()

    def close_cursor(self, consumer: Consumer) -> None:
        cursor = self._cursors.pop(consumer, None)
        if cursor is not None:
            self._caught_up.pop(cursor, None)
            cursor.close()

    def available_to(self, consumer: Consumer) -> int:
        return max(0, self._visible_end - max(self._cursors[consumer].offset, self.entries.start()))

    def resume(self, consumer: Consumer) -> None:
        cursor = self._cursors.get(consumer)
        if cursor is not None:
            self._feed(cursor)


def _opened(steps: Steps) -> Steps:
    for step in steps:
        if isinstance(step, Reader):
            yield step
        else:
            yield from messages_in(step)
