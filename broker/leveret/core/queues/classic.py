"""The ordinary queue: each message goes to one consumer, unless it expires or overflows first."""

from typing import TYPE_CHECKING, Final

from leveret.core.base.clock import Timer
from leveret.core.base.errors import InternalError
from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.base.properties import NO_TTL
from leveret.core.base.table import Table
from leveret.core.log.batch import StoredLog
from leveret.core.log.log import Log
from leveret.core.queues.consumer import Consumer, Rotation
from leveret.core.queues.deadletter import dead_letter
from leveret.core.queues.lane import Lane
from leveret.core.queues.queue import Queue

if TYPE_CHECKING:
    from leveret.core.vhost import Vhost

# At most this many messages expire or overflow before other clients get a turn.
SLICE: Final = 500


class ClassicQueue(Queue):
    def __init__(
        self, vhost: "Vhost", name: str, durable: bool, auto_delete: bool, arguments: Table
    ) -> None:
        super().__init__(vhost, name, durable, auto_delete, arguments)
        self.max_priority = arguments.integer("x-max-priority") or 0
        self.keeps_transient = False
        self.lanes: list[Lane] = []  # Highest priority first; made when first needed.
        self._lane_by_priority: dict[int, Lane] = {}
        self._ceiling = 0  # No lane of a higher priority holds anything.
        self._rotation = Rotation()
        self._active: Consumer | None = None
        self._delivering = False
        self._timer = Timer(vhost.clock, self._wake)
        self._base_lane = self._add_lane(self._new_log(0))

    def recover(self, logs: list[StoredLog]) -> None:
        for stored in logs:
            lane = self._add_lane(Log.recover(self.vhost.journal, stored))
            self._ceiling = max(self._ceiling, lane.log.lane)
            self.ready += lane.count
            self.ready_bytes += lane.log.durable_bytes
            if lane.count and lane.log.expiring:
                self._timer.fire_by(0)
        self._base_lane = self._lane_by_priority[0]

    def configure(self, policy: Table) -> None:
        super().configure(policy)
        if self.ready and self.settings.limited:
            self._timer.fire_by(0)

    # Messages coming in.

    def put(self, message: Message) -> bool:
        settings = self.settings
        if settings.limited and self._refuses(message):
            if settings.overflow == "reject-publish-dlx":
                dead_letter(self, message, "maxlen")
            return False
        self.counters.publish += 1
        durable = self.durable and (message.properties.persistent or self.keeps_transient)
        consumer = None if self.ready else self._rotation.next_with_credit()
        lane = self._lane_for(message)
        if consumer is not None:
            # What a consumer takes without an ack is gone before it could be stored.
            durable = durable and not consumer.no_ack
        entry = lane.admit(message, self._expiry(message, lane), durable)
        if consumer is not None:
            self._hand_over(entry, consumer)
            return True
        self._enqueue(entry, lane)
        if settings.limited or entry.time != NEVER or self.max_priority:
            self._tend()
        return True

    def _enqueue(self, entry: Entry, lane: Lane) -> None:
        lane.push(entry)
        self._count_ready(entry, lane)

    def _count_ready(self, entry: Entry, lane: Lane) -> None:
        if lane.log.lane > self._ceiling:
            self._ceiling = lane.log.lane
        self.ready += 1
        self.ready_bytes += len(entry.message.body)
        if self.waiters:
            self._timer.fire_by(0)

    def has_room_for(self, message: Message) -> bool:
        """Whether it would be neither refused nor push another message out."""
        fits = self.ready_bytes + len(message.body) <= self.settings.max_bytes
        return fits and self.ready < self.settings.max_length and not self.deleted

    def _refuses(self, message: Message) -> bool:
        return self.settings.overflow != "drop-head" and not self.has_room_for(message)

    def _expiry(self, message: Message, lane: Lane) -> int:
        ttl = self.settings.message_ttl
        if message.properties.ttl != NO_TTL:
            ttl = min(ttl, message.properties.ttl)
        if ttl == NEVER:
            return NEVER
        lane.log.expiring = True
        return self.vhost.clock.now() + ttl

    def _priority(self, message: Message) -> int:
        return min(message.properties.priority, self.max_priority)

    def _lane_for(self, message: Message) -> Lane:
        if message.properties.priority == 0:
            return self._base_lane
        priority = self._priority(message)
        return self._lane_by_priority.get(priority) or self._add_lane(self._new_log(priority))

    def _new_log(self, priority: int) -> Log:
        return Log(self.vhost.journal, self.key if self.durable else "", priority)

    def _add_lane(self, log: Log) -> Lane:
        lane = self._lane_by_priority[log.lane] = Lane(log, self.vhost.budget, self._wake)
        lane.consumed = len(self.consumers) > 0
        if self._delivering:
            log.begin_deliveries()
        self.lanes = [lane for _, lane in sorted(self._lane_by_priority.items(), reverse=True)]
        return lane

    # Messages going out.

    def dispatch(self) -> None:
        """Hand ready messages to consumers in turn, until either runs out."""
        while self.ready:
            lane = self._live_lane()
            consumer = None if lane is None else self._rotation.next_with_credit()
            if lane is None or consumer is None:
                return
            self._hand_over(self._take(lane), consumer)

    def get(self, no_ack: bool) -> Entry | None:
        return self.check_out_next(no_ack)

    def check_out_next(self, no_ack: bool) -> Entry | None:
        self._check_intact()
        self._begin_deliveries()
        self.touch()
        lane = self._live_lane()
        if lane is None:
            return None
        entry = self._take(lane)
        self._check_out(entry, no_ack)
        self.dispatch()  # The new head may have expired.
        return entry

    def _next_lane(self) -> Lane:
        while self._ceiling:
            lane = self._lane_by_priority.get(self._ceiling)
            if lane is not None and lane.count:
                return lane
            self._ceiling -= 1
        return self._base_lane

    def _live_lane(self) -> Lane | None:
        """The lane whose head goes next, after dropping expired heads. None if there is a wait."""
        for _ in range(SLICE):
            if self.ready == 0:
                return None
            lane = self._next_lane()
            entry = lane.peek()
            if entry is None:
                return None
            if entry.time == NEVER:
                return lane
            if entry.time > self.vhost.clock.now():
                self._timer.fire_by(entry.time)
                return lane
            self._discard(self._take(lane), "expired")
        self._timer.fire_by(0)
        return None

    def _take(self, lane: Lane) -> Entry:
        entry = lane.pop()
        self.ready -= 1
        self.ready_bytes -= len(entry.message.body)
        return entry

    def _hand_over(self, entry: Entry, consumer: Consumer) -> None:
        self._check_out(entry, consumer.no_ack)
        consumer.deliver(entry)

    def _check_out(self, entry: Entry, no_ack: bool) -> None:
        if no_ack:
            self._settle(entry)
        else:
            self.unacked += 1
            self.unacked_bytes += len(entry.message.body)

    # Messages coming back, or ending.

    def ack(self, entry: Entry) -> None:
        self._check_in(entry)
        self._settle(entry)

    def reject(self, entries: list[Entry], requeue: bool) -> None:
        if self.deleted:
            return
        if self.max_priority and not requeue:  # The order in which RabbitMQ dead-letters them.
            entries = sorted(entries, key=lambda entry: -self._priority(entry.message))
        for entry in entries:
            self._check_in(entry)
            if requeue:
                self._requeue(entry)
            else:
                self._discard(entry, "rejected")
        self._tend()

    def give_back(self, entries: list[Entry]) -> None:
        """Undo `check_out_next` for entries that no client saw."""
        for entry in [] if self.deleted else entries:
            self._check_in(entry)
            self._put_back(entry)
        self._tend()

    def _requeue(self, entry: Entry) -> None:
        entry.redelivered = True
        self._put_back(entry)

    def _rank(self, entry: Entry) -> int:
        return entry.seq

    def _put_back(self, entry: Entry) -> None:
        lane = self._lane_for(entry.message)
        lane.put_back(entry, self._rank(entry))
        self._count_ready(entry, lane)

    def _check_in(self, entry: Entry) -> None:
        self.unacked -= 1
        self.unacked_bytes -= len(entry.message.body)

    def _settle(self, entry: Entry) -> None:
        if entry.logged:
            self._lane_for(entry.message).settle(entry)

    def _discard(self, entry: Entry, reason: str) -> None:
        # Both land in one batch, so a crash leaves the message in exactly one of the two queues.
        self._settle(entry)
        dead_letter(self, entry.message, reason)

    def _tend(self) -> None:
        if self.settings.limited and self.settings.overflow == "drop-head":
            self._drop_excess()
        self.dispatch()

    def _drop_excess(self) -> None:
        for _ in range(SLICE):
            if (
                self.ready <= self.settings.max_length
                and self.ready_bytes <= self.settings.max_bytes
            ):
                return
            lane = self._next_lane()
            if lane.peek() is None:
                return
            self._discard(self._take(lane), "maxlen")
        self._timer.fire_by(0)

    def _wake(self) -> None:
        """A page has arrived, or a timer has fired."""
        if any(lane.log.damage for lane in self.lanes) and self._next_lane().peek() is None:
            self._rotation = Rotation()
            self._active = None
            self.cancel_consumers()
        self._tend()
        self.call_waiters()

    def _check_intact(self) -> None:
        lane = self._next_lane()
        if lane.log.damage and lane.peek() is None:
            raise InternalError(f"cannot read {self.label}: {lane.log.damage}")

    def purge(self) -> int:
        count, self.ready, self.ready_bytes = self.ready, 0, 0
        for lane in self.lanes:
            lane.clear()
        if self.waiters:
            self._timer.fire_by(0)
        return count

    def forget_transient(self) -> None:
        super().forget_transient()
        kept = [
            entry for lane in self.lanes for entry in lane.resident(lane.count) if entry.durable
        ]
        self.purge()
        for entry in kept:
            self._put_back(entry)

    def close(self) -> None:
        for lane in self.lanes:
            lane.close()

    def destroy(self) -> None:
        super().destroy()
        self._rotation = Rotation()
        self._timer.cancel()
        for lane in self.lanes:
            lane.log.drop()
        self.purge()

    # Consumers.

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        self._check_intact()

    def add_consumer(self, consumer: Consumer) -> None:
        super().add_consumer(consumer)
        self._begin_deliveries()
        for lane in self.lanes:
            lane.consumed = True
        if self._active is None:
            self._activate(consumer)

    def remove_consumer(self, consumer: Consumer) -> None:
        self._rotation.leave(consumer)
        super().remove_consumer(consumer)
        for lane in self.lanes:
            lane.consumed = len(self.consumers) > 0
        if consumer is self._active:
            self._active = None
            if self.consumers:
                self._activate(self._successor())
                self.dispatch()

    def rejoin(self, consumer: Consumer) -> None:
        if consumer.active and not consumer.in_rotation:
            self._rotation.join(consumer)

    def resume(self, consumer: Consumer) -> None:
        self.rejoin(consumer)
        self.dispatch()

    def _successor(self) -> Consumer:
        return next(iter(self.consumers))

    def _activate(self, consumer: Consumer) -> None:
        consumer.active = True
        self._rotation.join(consumer)
        if self.single_active:
            self._active = consumer

    def _begin_deliveries(self) -> None:
        if not self._delivering:
            self._delivering = True
            for lane in self.lanes:
                lane.log.begin_deliveries()
