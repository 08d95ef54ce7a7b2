"""A quorum queue as a client sees one. Its safety comes from the store, not from a quorum."""

from typing import TYPE_CHECKING, Final

from leveret.core.classic import ClassicQueue
from leveret.core.consumer import Consumer
from leveret.core.errors import ResourceLocked, Unsupported
from leveret.core.lane import Lane
from leveret.core.message import Entry, Message
from leveret.core.table import Table

if TYPE_CHECKING:
    from leveret.core.vhost import Vhost

HIGHEST_NORMAL_PRIORITY: Final = 4
HIGH_PER_NORMAL: Final = 2


class QuorumQueue(ClassicQueue):
    def __init__(self, vhost: "Vhost", name: str, arguments: Table) -> None:
        super().__init__(vhost, name, True, False, arguments)
        self.keeps_transient = True
        self._returns = 0
        self._high_in_a_row = 0

    def configure(self, policy: Table) -> None:
        super().configure(policy)
        if self.settings.overflow == "reject-publish-dlx":  # As on RabbitMQ.
            self.settings.overflow = "drop-head"

    def _refuses(self, message: Message) -> bool:
        # On RabbitMQ a quorum queue refuses only once it is over its limit.
        settings = self.settings
        return settings.overflow == "reject-publish" and (
            self.ready > settings.max_length or self.ready_bytes > settings.max_bytes
        )

    def _priority(self, message: Message) -> int:
        return 1 if message.properties.priority > HIGHEST_NORMAL_PRIORITY else 0

    def _next_lane(self) -> Lane:
        """Returned messages first, in the order of their return; then two high for each normal."""
        if len(self.lanes) == 1:
            return self._base_lane
        high, normal = self.lanes
        if high.first_rank() != normal.first_rank():
            return high if high.first_rank() < normal.first_rank() else normal
        if high.count and (not normal.count or self._high_in_a_row < HIGH_PER_NORMAL):
            return high
        return normal

    def _take(self, lane: Lane) -> Entry:
        contested = len(self.lanes) > 1 and all(each.count for each in self.lanes)
        entry = super()._take(lane)
        if contested and not entry.returns:
            self._high_in_a_row = 0 if lane is self._base_lane else self._high_in_a_row + 1
        return entry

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
        return self.check_out_next(no_ack)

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

    def resume(self, consumer: Consumer) -> None:
        active = self._active
        if active is not None and len(self.consumers) > 1:
            self._yield_to_higher_priority(active)
        super().resume(consumer)

    def _yield_to_higher_priority(self, active: Consumer) -> None:
        """The active consumer gets no more, and is replaced once it has acked all it holds."""
        best = self._successor()
        active.active = best.priority <= active.priority
        if not active.active:
            self._rotation.leave(active)
            if active.unacked == 0:
                self._activate(best)

    def _successor(self) -> Consumer:
        return max(self.consumers, key=lambda consumer: consumer.priority)
