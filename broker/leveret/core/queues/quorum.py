"""A quorum queue as a client sees one. Its safety comes from the store, not from a quorum."""

from array import array
from typing import TYPE_CHECKING, Final

from leveret.core.base.errors import ResourceLocked, Unsupported
from leveret.core.base.message import Entry, Message
from leveret.core.base.table import Table
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.lane import Lane

if TYPE_CHECKING:
    from leveret.core.vhost import Vhost

HIGHEST_NORMAL_PRIORITY: Final = 4
HIGH_PER_NORMAL: Final = 2
RESUME_PERCENT: Final = 80


class QuorumQueue(ClassicQueue):
    def __init__(self, vhost: "Vhost", name: str, arguments: Table) -> None:
        super().__init__(vhost, name, True, False, arguments)
        self.keeps_transient = True
        self._returns = 0
        self._turn = 0
        # For the latest high messages, how many normal ones had arrived before each.
        self._normal_before = array("q")
        self._refusing = False
        self._fetched: set[Entry] = set()
        self._best: Consumer | None = None
        self._leaving: list[Consumer] = []

    def configure(self, policy: Table) -> None:
        super().configure(policy)
        if self.settings.overflow == "reject-publish-dlx":  # As on RabbitMQ.
            self.settings.overflow = "drop-head"

    def _refuses(self, message: Message) -> bool:
        """As on RabbitMQ: refuse once over the limit, and until well below it."""
        settings = self.settings
        percent = RESUME_PERCENT if self._refusing else 100
        self._refusing = settings.overflow == "reject-publish" and (
            self.ready > settings.max_length * percent // 100
            or self.ready_bytes > settings.max_bytes * percent // 100
        )
        return self._refusing

    def _tend(self) -> None:
        self.dispatch()  # What a consumer can take at once does not count towards the limit.
        super()._tend()

    def _priority(self, message: Message) -> int:
        return 1 if message.properties.priority > HIGHEST_NORMAL_PRIORITY else 0

    def _next_lane(self) -> Lane:
        """Returned messages first, in the order of their return; then two high for each normal."""
        if len(self.lanes) == 1:
            return self._base_lane
        high, normal = self.lanes
        if high.first_rank() != normal.first_rank():
            return high if high.first_rank() < normal.first_rank() else normal
        if high.count and (not normal.count or self._turn < HIGH_PER_NORMAL):
            return high
        # The normal lane gets its turn only if its head is the older.
        known = 0 < high.count <= len(self._normal_before)
        return high if known and self._normal_before[-high.count] <= normal.head_seq() else normal

    def _enqueue(self, entry: Entry, lane: Lane) -> None:
        if lane is not self._base_lane:
            if len(self._normal_before) > 2 * lane.count:
                del self._normal_before[: len(self._normal_before) - lane.count]
            self._normal_before.append(self._base_lane.next_seq)
        super()._enqueue(entry, lane)

    def _check_out(self, entry: Entry, no_ack: bool) -> None:
        super()._check_out(entry, no_ack)
        self._count_turn(entry)

    def _discard(self, entry: Entry, reason: str) -> None:
        if reason in ("expired", "maxlen"):
            self._count_turn(entry)
        super()._discard(entry, reason)

    def _count_turn(self, entry: Entry) -> None:
        if not entry.returns:
            self._turn = 0 if self._turn == HIGH_PER_NORMAL else self._turn + 1

    def purge(self) -> int:
        self._turn = 0
        return super().purge()

    def _requeue(self, entry: Entry) -> None:
        entry.returns += 1
        if entry.returns > self.settings.delivery_limit:
            self._discard(entry, "delivery_limit")
            return
        if entry.logged:
            self._lane_for(entry.message).log.record_return(entry)
        super()._requeue(entry)

    def _rank(self, entry: Entry) -> int:
        self._returns += 1
        return self._returns

    def outgoing(self, entry: Entry) -> Message:
        if entry.returns == 0:
            return entry.message
        return entry.message.with_header("x-delivery-count", entry.returns)

    def get(self, no_ack: bool) -> Entry | None:
        if self.single_active:
            raise ResourceLocked(
                f"cannot obtain access to locked {self.label}. basic.get operations "
                "are not supported by quorum queues with single active consumer"
            )
        entry = self.check_out_next(no_ack)
        if entry is not None and not no_ack:
            self._fetched.add(entry)
        return entry

    def _hand_over(self, entry: Entry, consumer: Consumer) -> None:
        super()._hand_over(entry, consumer)
        if not consumer.has_credit():  # It loses its place in the line at once.
            self._rotation.leave(consumer)

    def _check_in(self, entry: Entry) -> None:
        super()._check_in(entry)
        if self._fetched:
            self._fetched.discard(entry)

    def add_consumer(self, consumer: Consumer) -> None:
        if self._best is not None and consumer.priority > self._best.priority:
            self._best = consumer
        super().add_consumer(consumer)

    def remove_consumer(self, consumer: Consumer) -> None:
        self._leaving.append(consumer)
        if len(self._leaving) > 2 * self.unacked:  # Then most of them hold nothing.
            self._leaving = [each for each in self._leaving if each.unacked]
        super().remove_consumer(consumer)

    def consumer_count(self) -> int:
        """Whoever holds an unacked message counts, even after a cancel or through basic.get."""
        holders = len(self._fetched) + len([each for each in self._leaving if each.unacked])
        return holders + (
            min(1, len(self.consumers)) if self.single_active else len(self.consumers)
        )

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        if shared_prefetch:
            raise Unsupported(f"{self.label} does not support global qos")

    def check_deletable(self, if_unused: bool, if_empty: bool) -> None:
        if if_unused or if_empty:
            flag = "if-unused" if if_unused else "if-empty"
            raise Unsupported(
                f"cannot delete {self.label}. queue.delete operations with {flag} flag set "
                "are not supported by quorum queues"
            )

    def rejoin(self, consumer: Consumer) -> None:
        active = self._active
        if active is not None and len(self.consumers) > 1:
            self._yield_to_higher_priority(active)
        super().rejoin(consumer)

    def _yield_to_higher_priority(self, active: Consumer) -> None:
        """The active consumer gets no more, and is replaced once it has acked all it holds."""
        best = self._successor()
        active.active = best.priority <= active.priority
        if not active.active:
            self._rotation.leave(active)
            if active.unacked == 0:
                self._activate(best)

    def _successor(self) -> Consumer:
        """The first of the highest priority. It is asked for at every ack, so it is kept."""
        if self._best is None or self._best not in self.consumers:
            self._best = max(self.consumers, key=lambda consumer: consumer.priority)
        return self._best
