"""A channel's consumers, and the deliveries that they have yet to acknowledge."""

from typing import TYPE_CHECKING

from leveret.amqp import frames
from leveret.amqp.content import ContentWriter
from leveret.core.clock import Clock, Timer
from leveret.core.consumer import Consumer
from leveret.core.counters import Counters
from leveret.core.destination import Destination
from leveret.core.errors import PreconditionFailed
from leveret.core.message import NEVER, Entry, Message
from leveret.core.queue import Queue
from leveret.core.table import Table
from leveret.core.text import short_string
from leveret.wire.outbox import Outbox

if TYPE_CHECKING:
    from leveret.amqp.channel import Channel


class DeliverWriter:
    """Writes basic.deliver and its content for one consumer tag."""

    def __init__(self, outbox: Outbox, content: ContentWriter, channel: int, tag: str) -> None:
        self._outbox = outbox
        self._content = content
        self._channel = channel
        self._tag = short_string(tag)
        self._address_size = -1
        self._head = b""

    def write(self, delivery_tag: int, redelivered: bool, message: Message) -> None:
        address = message.address.encoded
        if len(address) != self._address_size:
            self._address_size = len(address)
            size = 13 + len(self._tag) + len(address)
            head = frames.pack_method_head(frames.METHOD, self._channel, size, frames.DELIVER)
            self._head = head + self._tag
        parts = self._outbox.parts
        parts.append(self._head)
        parts.append(frames.pack_delivery_tag(delivery_tag, redelivered))
        parts.append(address)
        self._content.write(message, len(self._head) + 9 + len(address))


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
        if 0 < deliveries.shared_prefetch <= deliveries.shared_unacked:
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


class Delivery:
    __slots__ = ("consumer", "deadline", "entry", "queue", "tag")

    def __init__(
        self, tag: int, queue: Queue, entry: Entry, consumer: ChannelConsumer | None, deadline: int
    ) -> None:
        self.tag = tag
        self.queue = queue
        self.entry = entry
        self.consumer = consumer
        self.deadline = deadline


class Deliveries:
    def __init__(
        self,
        channel: "Channel",
        outbox: Outbox,
        content: ContentWriter,
        clock: Clock,
        counters: Counters,
    ) -> None:
        self.channel = channel
        self.outbox = outbox
        self.content = content
        self.counters = counters
        self.consumers: dict[str, ChannelConsumer] = {}
        self.unacked: dict[int, Delivery] = {}
        self.last_tag = 0
        self.prefetch = 0
        self.shared_prefetch = 0
        self.shared_unacked = 0
        # Consumers held up by the shared prefetch limit or by the socket, longest first.
        self.stalled: dict[ChannelConsumer, None] = {}
        self.closing = False
        self._awaiting_room = False
        self._lowest_tag = 1
        self._withdrawn: set[int] = set()
        self._clock = clock
        self._timer = Timer(clock, self._check_deadlines)

    def writer_for(self, consumer_tag: str) -> DeliverWriter:
        return DeliverWriter(self.outbox, self.content, self.channel.number, consumer_tag)

    def record(
        self, queue: Queue, entry: Entry, consumer: ChannelConsumer | None, no_ack: bool
    ) -> int:
        """Returns the delivery's tag."""
        tag = self.last_tag = self.last_tag + 1
        if entry.redelivered:
            self.counters.redeliver += 1
            queue.counters.redeliver += 1
        if not no_ack:
            deadline = self._clock.now() + queue.settings.consumer_timeout
            self.unacked[tag] = Delivery(tag, queue, entry, consumer, deadline)
            self._timer.fire_by(deadline)
        return tag

    def take(self, tag: int, multiple: bool) -> list[Delivery]:
        """Remove what an ack or a nack names."""
        unacked = self.unacked
        if multiple and tag == 0:
            tag = self.last_tag
        elif tag not in unacked:
            if tag not in self._withdrawn:
                raise PreconditionFailed(f"unknown delivery tag {tag}")
            self._withdrawn.remove(tag)
            if not multiple:
                return []
        if not multiple:
            return [unacked.pop(tag)]
        lowest, self._lowest_tag = self._lowest_tag, tag + 1
        if tag - lowest < len(unacked):
            return [unacked.pop(each) for each in range(lowest, tag + 1) if each in unacked]
        return [unacked.pop(each) for each in list(unacked) if each <= tag]

    def restore(self, taken: list[Delivery]) -> None:
        """Undo `take`."""
        for delivery in taken:
            self.unacked[delivery.tag] = delivery
            self._lowest_tag = min(self._lowest_tag, delivery.tag)
            self._timer.fire_by(delivery.deadline)

    def settle(self, taken: list[Delivery], requeue: bool | None) -> None:
        """Ack if `requeue` is None, or else reject."""
        if requeue is None:
            self._ack(taken)
        else:
            self._reject(taken, requeue)

    def _ack(self, taken: list[Delivery]) -> None:
        for delivery in taken:
            queue = delivery.queue
            queue.ack(delivery.entry)
            queue.counters.ack += 1
            self._give_credit(delivery)
        self.counters.ack += len(taken)
        self._resume(taken)

    def _reject(self, taken: list[Delivery], requeue: bool) -> None:
        """As on RabbitMQ, they go back consumer by consumer, unless the channel is closing."""
        groups: dict[tuple[Queue, ChannelConsumer | None], list[Delivery]] = {}
        for delivery in sorted(taken, key=lambda delivery: delivery.tag):
            holder = None if self.closing else delivery.consumer
            groups.setdefault((delivery.queue, holder), []).append(delivery)
        for queue, consumer in sorted(groups, key=lambda pair: pair[1].tag if pair[1] else ""):
            group = groups[queue, consumer]
            # The consumer may get them again, but must not be handed newer messages first.
            for delivery in group:
                self._give_credit(delivery)
            if consumer is not None:
                queue.rejoin(consumer)
            queue.reject([delivery.entry for delivery in group], requeue)
        self._resume(taken)

    def requeue_all(self) -> None:
        self._reject(self.take(0, True), True)

    def redeliver(self, queue: Queue | None) -> int:
        """Requeue behind the client's back. Its acks of the old tags are then ignored."""
        taken = [d for d in self.unacked.values() if queue is None or d.queue is queue]
        for delivery in taken:
            del self.unacked[delivery.tag]
            self._withdrawn.add(delivery.tag)
        self._reject(taken, True)
        return len(taken)

    def _give_credit(self, delivery: Delivery) -> None:
        consumer = delivery.consumer
        if consumer is not None:
            consumer.unacked -= 1
            self.shared_unacked -= 1

    def _resume(self, taken: list[Delivery]) -> None:
        if self.shared_prefetch:
            self.resume_stalled()
        for delivery in taken:
            consumer = delivery.consumer
            if consumer is not None and not consumer.in_rotation:
                delivery.queue.resume(consumer)

    def wait_for_room(self, consumer: ChannelConsumer) -> None:
        self.stalled[consumer] = None
        if not self._awaiting_room:
            self._awaiting_room = True
            self.outbox.on_room.append(self._on_room)

    def _on_room(self) -> None:
        self._awaiting_room = False
        self.resume_stalled()

    def resume_stalled(self) -> None:
        stalled, self.stalled = self.stalled, {}
        served: list[ChannelConsumer] = []
        for consumer in stalled:
            before = self.last_tag
            consumer.queue.resume(consumer)
            if self.last_tag != before:
                served.append(consumer)
        for consumer in served:  # To the back of the line, so that no queue starves another.
            if self.stalled.pop(consumer, False) is None:
                self.stalled[consumer] = None

    def cancel(self, tag: str) -> None:
        consumer = self.consumers.pop(tag, None)
        if consumer is not None:
            self.stalled.pop(consumer, None)
            consumer.queue.remove_consumer(consumer)

    def cancel_all(self) -> None:
        self.closing = True  # A queue must not pass on to one consumer what another leaves.
        while self.consumers:
            self.cancel(next(reversed(self.consumers)))

    def close(self) -> None:
        self.cancel_all()
        self.requeue_all()
        self._timer.cancel()

    def _check_deadlines(self) -> None:
        first: Delivery | None = None
        for delivery in self.unacked.values():
            if first is None or delivery.deadline < first.deadline:
                first = delivery
        if first is None or first.deadline > self._clock.now():
            self._timer.fire_by(NEVER if first is None else first.deadline)
            return
        error = PreconditionFailed(
            f"delivery acknowledgement on channel {self.channel.number} timed out. "
            f"Timeout value used: {first.queue.settings.consumer_timeout} ms. "
            "This timeout value can be configured, see consumers doc guide to learn more"
        )
        self.channel.fail(error, 0)
