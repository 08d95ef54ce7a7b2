"""A channel's deliveries until they are acknowledged, and the credit that they use up."""

from typing import TYPE_CHECKING

from leveret.core.base.clock import Clock, Timer
from leveret.core.base.counters import Counters
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import NEVER, Entry
from leveret.core.queues.queue import Queue
from leveret.net.outbox import Outbox
from leveret.protocols.amqp.consumers import ChannelConsumer
from leveret.protocols.amqp.content import ContentWriter, DeliverWriter

if TYPE_CHECKING:
    from leveret.protocols.amqp.channel import Channel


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
        # Consumers held up by the shared prefetch limit, memory or the socket, longest first.
        self.stalled: dict[ChannelConsumer, None] = {}
        self.closing = False
        self.short_of_memory = False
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
        for tag in reversed(list(self.consumers)):
            self.cancel(tag)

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
