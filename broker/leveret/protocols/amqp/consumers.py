"""The two ways in which a channel receives messages: from a queue, and as direct replies."""

from typing import TYPE_CHECKING, Final

from leveret.core.base.message import Entry, Message
from leveret.core.base.table import Table
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Destination

if TYPE_CHECKING:
    from leveret.protocols.amqp.deliveries import Deliveries

# When memory is short, a consumer without a prefetch gets this one, or it could load a backlog.
FORCED_PREFETCH: Final = 1000


class ChannelConsumer(Consumer):
    def __init__(
        self,
        deliveries: "Deliveries",
        queue: Queue,
        tag: str,
        no_ack: bool,
        exclusive: bool,
        arguments: Table,
    ) -> None:
        super().__init__(tag, no_ack, exclusive, deliveries.prefetch, arguments)
        self.queue = queue
        self._deliveries = deliveries
        self._writer = deliveries.writer_for(tag)

    def has_credit(self) -> bool:
        deliveries = self._deliveries
        if 0 < self.prefetch <= self.unacked:
            return False
        if 0 < deliveries.shared_prefetch <= deliveries.shared_unacked or (
            deliveries.short_of_memory and self.prefetch == 0 and self.unacked >= FORCED_PREFETCH
        ):
            deliveries.stalled[self] = None
            return False
        if not deliveries.outbox.has_room:
            deliveries.wait_for_room(self)
            return False
        return not deliveries.closing

    def deliver(self, entry: Entry) -> None:
        deliveries, queue = self._deliveries, self.queue
        if self.no_ack:
            deliveries.counters.deliver_no_ack += 1
            queue.counters.deliver_no_ack += 1
        else:
            deliveries.counters.deliver += 1
            queue.counters.deliver += 1
            deliveries.shared_unacked += 1
            self.unacked += 1
        tag = deliveries.record(queue, entry, self, self.no_ack)
        self._writer.write(tag, entry.redelivered, queue.outgoing(entry))

    def cancelled(self) -> None:
        self._deliveries.channel.announce_cancel(self.tag)


class ReplyAddress(Destination):
    """The receiving end of direct reply-to: replies skip queues, and are lost if nobody reads."""

    def __init__(self, deliveries: "Deliveries", name: str, tag: str) -> None:
        super().__init__("queue", name, "", False)
        self.tag = tag
        self._deliveries = deliveries
        self._writer = deliveries.writer_for(tag)

    def put(self, message: Message) -> bool:
        deliveries = self._deliveries
        if not self.deleted and not deliveries.outbox.is_flooded():
            deliveries.last_tag += 1
            self._writer.write(deliveries.last_tag, False, message)
        return True
