"""The two ways in which a channel receives messages: from a queue, and as direct replies."""

from collections.abc import Callable

from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Holder, Subscription
from leveret.core.replies import ReplyAddress
from leveret.core.vhost import Vhost
from leveret.net.outlet import Outlet
from leveret.protocols.amqp.content import ContentWriter, DeliverWriter


class Receiver:
    """What the consumers of one channel share."""

    def __init__(
        self,
        holder: Holder,
        outlet: Outlet,
        content: ContentWriter,
        number: int,
        on_cancel: Callable[[str], None],
        on_change: Callable[[Subscription, str], None],
    ) -> None:
        self.holder = holder
        self.outlet = outlet
        self.on_cancel = on_cancel
        self.on_change = on_change
        self._content = content
        self._number = number

    def writer_for(self, consumer_tag: str) -> DeliverWriter:
        return DeliverWriter(self._content, self._number, consumer_tag)


class ChannelConsumer(Subscription):
    def __init__(
        self,
        receiver: Receiver,
        queue: Queue,
        tag: str,
        no_ack: bool,
        exclusive: bool,
        arguments: Table,
    ) -> None:
        super().__init__(receiver.holder, queue, tag, no_ack, exclusive, arguments)
        self._receiver = receiver
        self._outlet = receiver.outlet
        self._writer = receiver.writer_for(tag)

    def has_room(self) -> bool:
        return self._outlet.has_room_for(self.holder)

    def send(self, tag: int, redelivered: bool, message: Message) -> None:
        self._writer.write(tag, redelivered, message)

    def announce_cancel(self) -> None:
        self._receiver.on_cancel(self.tag)

    def ended(self) -> None:
        self._receiver.on_change(self, "deleted")


class ChannelReplies(ReplyAddress):
    def __init__(self, receiver: Receiver, tag: str, vhost: Vhost) -> None:
        super().__init__(vhost, receiver.holder)
        self.tag = tag
        self._receiver = receiver
        self._writer = receiver.writer_for(tag)

    def hand_over(self, message: Message) -> bool:
        if self._receiver.outlet.outbox.is_flooded():
            return False
        holder = self._receiver.holder
        holder.last_tag += 1
        self._writer.write(holder.last_tag, False, message)
        return True
