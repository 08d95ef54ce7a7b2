"""Classic and quorum queues: each message goes to one consumer, unless it expires or overflows."""

from leveret.core.base.errors import InternalError
from leveret.core.base.exits import (
    CONSUMED,
    DELETED,
    EXPIRED,
    MAXLEN,
    PURGED,
    REJECTED,
)
from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.base.properties import NO_TTL
from leveret.core.base.scheduler import Task
from leveret.core.base.table import Table
from leveret.core.history.events import REQUEUED
from leveret.core.log.lane import Lane, Tally
from leveret.core.log.log import Log
from leveret.core.log.reader import Steps
from leveret.core.log.records import Records
from leveret.core.log.shelf import Shelf
from leveret.core.log.ticket import Ticket
from leveret.core.queues.backlog import Backlog
from leveret.core.queues.capacity import Capacity
from leveret.core.queues.condemned import Condemned
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.context import Context
from leveret.core.queues.deadletter import pass_on
from leveret.core.queues.expiry import SEARCH_STEPS, DueIndex
from leveret.core.queues.lineup import Lineup
from leveret.core.queues.queue import Queue


class WorkQueue(Queue):
    """A subclass gives it a backlog and a lineup, which decide the orders."""

    backlog: Backlog
    lineup: Lineup

    def __init__(
        self, context: Context, name: str, durable: bool, auto_delete: bool, arguments: Table
    ) -> None:
        super().__init__(context, name, durable, auto_delete, arguments)
        self.keeps_transient = False
        self._observer = context.observer
        self._track = context.journal.messages
        self.task = Task(context.scheduler, self._wake)
        self._condemned: Condemned | None = None
        self._is_condemning = False  # If so, the rest of this rejection stays behind them.
        self._delivery_mark: Ticket | None = None
        self._wanting_room: dict[Task, None] | None = None
        self.feeder: Task | None = None  # Started whenever `is_hungry` may have changed.

    def recover(self, records: Records) -> None:
        for stored in records.logs_of(self.key):
            if stored.state.lane >= 0:
                lane = self.backlog.recover(stored)
                self.ready += lane.count
                self.ready_bytes += lane.log.durable_bytes
                if lane.count and (lane.log.expiring or self.limited):
                    self.task.soon()

    def configure(self) -> None:
        super().configure()
        self.limited = self.settings.limited
        self.backlog.set_expiring_on_time(self.settings.expire_on_time)
        if self.ready and (self.limited or self.settings.expire_on_time):
            self.task.soon()

    def logs(self) -> list[Log]:
        return [log for lane in self.backlog.lanes for log in lane.logs()]

    def close(self) -> None:
        for lane in self.backlog.lanes:
            lane.close()

    def destroy(self) -> None:
        super().destroy()
        self._condemned = None
        self.note_emptied(self.total(), DELETED)
        self._empty()
        for log in self.logs():
            log.drop(self.context.journal.topology)
        if not self.waiters:
            self.task.close()

    # Messages coming in.

    def put(self, message: Message) -> Ticket | None:
        self.counters.publish += 1
        durable = self.durable and (message.properties.persistent or self.keeps_transient)
        consumer = None if self.ready else self.lineup.next_with_credit()
        lane = self.backlog.lane_for(message)
        if consumer is not None:
            # What a consumer takes without an ack is gone before it could be stored.
            durable = durable and not consumer.no_ack
        entry = lane.admit(message, self._expiry(message, lane), durable)
        entry.arrived = self.context.clock.latest
        if entry.ids is not None:
            self.note_queued(entry.ids, entry.arrived)
        if self._observer is not None:
            self._observer.entered(self, entry)
        if consumer is not None:
            self.backlog.skip()
            self._hand_over(entry, consumer)
        else:
            self.backlog.push(entry, lane)
            self._count_ready(entry)
            if entry.due != NEVER and (index := self.backlog.due_index(entry)) is not None:
                index.add(entry)
                self.task.start_by(entry.due)
            if self.limited or entry.due != NEVER or self.backlog.max_priority:
                self.tend()
        return self._track.ticket() if durable else None

    def has_room_for(self, size: int, count_before: int, bytes_before: int) -> bool:
        fits = self.fits(count_before + 1, bytes_before + size)
        return fits and not self.refuses(size, count_before, bytes_before)

    def fits(self, count: int, size: int) -> bool:
        """Whether it would be within its limits with that much more."""
        return (
            self.ready + self.dead + count <= self.settings.max_length
            and self.ready_bytes + self.dead_bytes + size <= self.settings.max_bytes
        )

    def when_room(self, task: Task) -> None:
        if self._wanting_room is None:
            self._wanting_room = {}
        self._wanting_room[task] = None

    def offer_room(self) -> None:
        tasks, self._wanting_room = self._wanting_room, None
        for task in tasks or ():
            task.soon()

    def _expiry(self, message: Message, lane: Lane) -> int:
        ttl = self.settings.message_ttl
        if message.properties.ttl != NO_TTL:
            ttl = min(ttl, message.properties.ttl)
        if ttl == NEVER:
            return NEVER
        lane.log.expiring = True
        return self.context.clock.now() + ttl

    def _count_ready(self, entry: Entry) -> None:
        self.ready += 1
        self.ready_bytes += entry.size
        if self.ready == 1:
            self._note_capacity()
        if self.waiters:
            self.task.soon()

    # Messages going out.

    def dispatch(self) -> None:
        """Hand ready messages to consumers in turn, until either runs out."""
        while self.ready:
            lane = self._live_lane(not self.lineup.is_empty())
            consumer = None if lane is None else self.lineup.next_with_credit()
            if lane is None or consumer is None:
                return
            self._hand_over(self._take(lane), consumer)

    def get(self, no_ack: bool) -> Entry | None:
        self._delivery_mark = self.backlog.begin_deliveries() or self._delivery_mark
        self._check_intact()
        self.touch()
        lane = self._live_lane(True)
        if lane is None:
            return None
        entry = self._take(lane)
        self.check_out(entry, no_ack)
        self.dispatch()  # The new head may have expired.
        return entry

    def take_out(self, copies: list[Entry]) -> list[Entry]:
        """Out of turn, of those that its backlog still holds. `ack` them all, and then `tend`."""
        entries = self.backlog.remove(copies)
        for entry in entries:
            self._count_taken(entry)
            self.check_out(entry, False)
        return entries

    def delivery_ticket(self) -> Ticket | None:
        # On a failing disk, serving consumers comes before the accuracy of the redelivered flag.
        return None if self.context.journal.failing else self._delivery_mark

    def _live_lane(self, is_wanted: bool) -> Lane | None:
        """The lane whose head goes next, after dropping expired heads. None if there is a wait."""
        for _ in range(self.task.scheduler.share):
            if self.ready == 0:
                return None
            lane = self.backlog.next_lane()
            if not (is_wanted or self._has_come(lane.first_due())):
                return None  # So nothing is read that nobody would take.
            entry = lane.peek()
            if entry is None:
                return None
            if entry.due == NEVER or not self._has_come(entry.due):
                return lane
            self.bury(self._take(lane), EXPIRED)
        self.task.soon()
        return None

    def _has_come(self, due: int) -> bool:
        """If not, it wakes up then."""
        if due == NEVER:
            return False
        if due > self.context.clock.now():
            self.task.start_by(due)
            return False
        return True

    def _take(self, lane: Lane) -> Entry:
        entry = self.backlog.pop(lane)
        self._count_taken(entry)
        return entry

    def _count_taken(self, entry: Entry) -> None:
        self.ready -= 1
        self.ready_bytes -= entry.size
        if self.ready == 0:
            self._note_capacity()
        if self._wanting_room is not None:
            self.offer_room()

    def _hand_over(self, entry: Entry, consumer: Consumer) -> None:
        self.check_out(entry, consumer.no_ack)
        consumer.deliver(entry)
        self.lineup.served(consumer)

    def check_out(self, entry: Entry, no_ack: bool) -> None:
        if self._observer is not None:
            self._observer.taken(self, entry)
        if no_ack:
            self.leave(entry, CONSUMED)
        else:
            self.unacked += 1
            self.unacked_bytes += entry.size

    # Messages coming back.

    def ack(self, entry: Entry, reason: str) -> None:
        if not self.deleted:
            self._check_in(entry)
            self.leave(entry, reason)

    def reject(self, entries: list[Entry], requeue: bool) -> None:
        if self.deleted:
            return
        for entry in entries:
            self._check_in(entry)
            if requeue:
                self.requeue(entry)
            else:
                self.condemn(entry, REJECTED)
        self._is_condemning = False
        self.tend()

    def requeue(self, entry: Entry) -> None:
        entry.redelivered = True
        self.backlog.requeue(entry)
        self._count_returned(entry, True)

    def give_back(self, entries: list[Entry]) -> None:
        if self.deleted:
            return
        self.backlog.give_back(entries)
        for entry in entries:
            self.history.note(REQUEUED, self.place, entry.ids, "no client saw it")
            self._check_in(entry)
            self._count_returned(entry, False)
        self.tend()

    def _count_returned(self, entry: Entry, was_delivered: bool) -> None:
        self._count_ready(entry)
        if (index := self.backlog.due_index(entry)) is not None:
            index.add_returned(entry)
            self.task.start_by(entry.due)
        if self._observer is not None:
            self._observer.returned(self, entry, was_delivered)

    def shelf_for(self, entry: Entry) -> Shelf:
        return self.backlog.lane_for(entry.message).shelf()

    def _check_in(self, entry: Entry) -> None:
        self.unacked -= 1
        self.unacked_bytes -= entry.size

    # Messages ending.

    def leave(self, entry: Entry, reason: str) -> None:
        if entry.logged or entry.spare_seq >= 0:
            self.backlog.lane_for(entry.message).settle(entry)
        self.note_left(entry, reason)

    def note_left(self, entry: Entry, reason: str) -> None:
        """The one exit. Only those that go all at once, unread, take `note_emptied`."""
        self.exits.add(reason, 1)
        if self._observer is not None:
            self._observer.left(self, entry, reason)

    def tie(self, entry: Entry) -> None:
        if not self.deleted:
            self.backlog.lane_for(entry.message).log.tie(entry)

    def condemn(self, entry: Entry, reason: str) -> None:
        """Bury one that a client had. Until its message has been read, it counts as unacked."""
        must_wait = entry.is_hollow or self._is_condemning
        is_needed = self.settings.dead_letter_exchange is not None or self.history.dropped.limit > 0
        if not (must_wait and is_needed):
            self.bury(entry, reason)
            return
        condemned = self._condemned = self._condemned or Condemned(self.backlog, self.task.soon)
        condemned.waiting.append((entry, reason))
        self._is_condemning = True
        self.unacked += 1
        self.unacked_bytes += entry.size
        self.task.soon()

    def has_condemned(self) -> bool:
        return self._condemned is not None

    def bury(self, entry: Entry, reason: str) -> None:
        self.leave(entry, reason)
        if reason != REJECTED:  # Its holder has said who did that.
            self.history.note(reason, self.place, entry.ids)
        if self.dead_letter(entry.message, reason):
            self.tie(entry)

    def dead_letter(self, message: Message, reason: str) -> bool:
        """Returns whether it may live on."""
        return pass_on(self, message, reason)

    def purge(self) -> int:
        count = self.ready
        self.note_emptied(count, PURGED)
        self._empty()
        return count

    def removal_ticket(self) -> Ticket | None:
        ticket: Ticket | None = None
        for log in self.logs():
            ticket = ticket or log.removal_ticket()
        return ticket

    def _empty(self) -> None:
        self.ready = self.ready_bytes = 0
        self._note_capacity()
        self.backlog.clear()
        self.offer_room()
        if self.waiters:
            self.task.soon()

    # Keeping it in order.

    def tend(self) -> None:
        if self.limited and self.settings.overflow == "drop-head":
            self._drop_excess()
        self.dispatch()

    def _wake(self) -> None:
        """A page has arrived, a time has come, or there is more to do."""
        if self._condemned is not None:
            self._bury_condemned(self._condemned)
        if self._damage():
            self.cancel_consumers()
        self.tend()
        for index in list((self.backlog.due_indexes or {}).values()):
            self._expire_out_of_turn(index)
        self.call_waiters()

    def _bury_condemned(self, condemned: Condemned) -> None:
        for _ in range(self.task.scheduler.share):
            taken = condemned.take()
            if taken is None:
                self._condemned = condemned if condemned.waiting else None
                return
            entry, reason = taken
            if entry.is_hollow:
                self.give_back([entry])
            else:
                self._check_in(entry)
                self.bury(entry, reason)
        self.task.soon()

    def _expire_out_of_turn(self, index: DueIndex) -> None:
        steps = self.task.scheduler.share
        while steps > 0 and self._has_come(index.next_due()):
            expired = index.take_expired(self.context.clock.now(), steps)
            steps -= len(expired) + SEARCH_STEPS
            for entry in expired:
                self._count_taken(entry)
            for entry in expired:
                self.bury(entry, EXPIRED)
        if steps <= 0:
            self.task.soon()

    def _drop_excess(self) -> None:
        for _ in range(self.task.scheduler.share):
            if self.ready == 0 or self.fits(0, 0):
                return
            lane = self.backlog.next_lane()
            if lane.peek() is None:
                return
            self.bury(self._take(lane), MAXLEN)
        self.task.soon()

    def _damage(self) -> str:
        if not self.backlog.lanes:
            return ""
        lane = self.backlog.next_lane()
        return lane.log.damage if lane.log.damage and lane.peek() is None else ""

    def _check_intact(self) -> None:
        if damage := self._damage():
            raise InternalError(f"cannot read {self.label}: {damage}")

    # Looking at it.

    def preview(self, limit: int) -> Steps:
        return self.backlog.preview(limit)

    def head(self) -> Entry | None:
        entry = self.backlog.next_lane().first() if self.backlog.lanes else None
        return None if entry is None or entry.is_hollow else entry

    def paged(self) -> Tally:
        paged = [lane.paged() for lane in self.backlog.lanes]
        return Tally(sum([each.count for each in paged]), sum([each.body_bytes for each in paged]))

    def persistent(self) -> Tally:
        logs = self.logs()
        return Tally(
            sum([log.durable_count for log in logs]), sum([log.durable_bytes for log in logs])
        )

    # Consumers.

    def _note_capacity(self) -> None:
        if self.capacity is not None:
            self.capacity.note(self.context.clock.latest, self.ready == 0)
            self._tell_feeder()

    def is_hungry(self) -> bool:
        """A consumer waits. One of negative priority does not count: it may be a link itself."""
        return self.ready == 0 and self.lineup.has_taker(0)

    def _tell_feeder(self) -> None:
        if self.feeder is not None:
            self.feeder.soon()

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        self._check_intact()

    def add_consumer(self, consumer: Consumer) -> None:
        super().add_consumer(consumer)
        self._delivery_mark = self.backlog.begin_deliveries() or self._delivery_mark
        self.backlog.set_consumed(True)
        self.lineup.add(consumer)
        if len(self.consumers) == 1:
            self.capacity = Capacity(self.context.clock.now())
            self._note_capacity()

    def remove_consumer(self, consumer: Consumer) -> None:
        super().remove_consumer(consumer)
        self.backlog.set_consumed(len(self.consumers) > 0)
        if not self.deleted and self.lineup.remove(consumer):
            self.dispatch()
        self._tell_feeder()

    def cancel_consumers(self) -> None:
        self.lineup.clear()
        super().cancel_consumers()

    def rejoin(self, consumer: Consumer) -> None:
        self.lineup.rejoin(consumer)
        self._tell_feeder()

    def resume(self, consumer: Consumer) -> None:
        self.rejoin(consumer)
        self.dispatch()
