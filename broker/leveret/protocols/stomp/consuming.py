"""A subscription: its MESSAGE frames, and what an ACK or a NACK of one of them covers."""

from collections import deque
from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Address, Message
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Delivery, Holder, Subscription
from leveret.protocols.stomp import frames
from leveret.protocols.stomp.channel import StompChannel
from leveret.protocols.stomp.destinations import BOUND, Target, destination_of
from leveret.protocols.stomp.faults import Complaint

AUTO: Final = b"auto"
CUMULATIVE: Final = b"client"
INDIVIDUAL: Final = b"client-individual"
# RabbitMQ's consumer tags: one of these, and then the id or, without one, the destination.
BY_ID: Final = "T_"
BY_DESTINATION: Final = "Q_"
SEPARATOR: Final = b"@@"


def describe_tag(tag: str) -> str:
    return f"{'id' if tag.startswith(BY_ID) else 'destination'}='{tag[2:]}'"


class StompSubscription(Subscription):
    def __init__(
        self, channel: StompChannel, queue: Queue, tag: str, mode: bytes, arguments: Table
    ) -> None:
        super().__init__(channel.holder, queue, tag, mode == AUTO, False, arguments)
        wire = channel.wire
        self.target: Target | None = None  # A temporary queue has none.
        # Only if an ACK covers the earlier messages too: the tags that it has been sent.
        self.sent: deque[int] | None = deque() if mode == CUMULATIVE else None
        self._channel = channel
        self._outlet = wire.outlet
        self._id_start = frames.escape(SEPARATOR.join([to_bytes(tag), wire.session_id, b""]))
        self._has_ack_header = mode != AUTO and wire.version == b"1.2"
        self._opening = b"MESSAGE\n"
        if tag.startswith(BY_ID):
            self._opening += frames.header_line(b"subscription", to_bytes(tag[2:]))
        # What the latest message had, and its rendering, for the next one that is like it.
        self._address = self._up_to_tag = b""
        self._size, self._before_body = 0, frames.before_body(0)

    def topics(self) -> list[Address]:
        target = self.target
        return [target.address] if target is not None and target.kind in BOUND else []

    def has_room(self) -> bool:
        return self._outlet.has_room_for(self.holder)

    def send(self, tag: int, redelivered: bool, message: Message) -> None:
        self._prepare(message)
        if self.sent is not None:
            self.sent.append(tag)
        number = str(tag).encode()
        flag = b"\nredelivered:true\n" if redelivered else b"\nredelivered:false\n"
        ack = b"".join([b"ack:", self._id_start, number, b"\n"]) if self._has_ack_header else b""
        lines = self._channel.header_lines(message.properties)
        head = b"".join([self._up_to_tag, number, flag, ack, lines, self._before_body])
        self._outlet.send_between(head, message.body, frames.END)

    def _prepare(self, message: Message) -> None:
        address = message.address
        if address.encoded != self._address:
            destination = frames.header_line(b"destination", destination_of(address))
            self._up_to_tag = self._opening + destination + b"message-id:" + self._id_start
            self._address = address.encoded
        if len(message.body) != self._size:
            self._size = len(message.body)
            self._before_body = frames.before_body(self._size)

    def start(self) -> None:
        """Deliveries begin with the queue's `resume`."""
        self.holder.subscribe(self)
        self._channel.tell_of(self, "created")
        self._outlet.wait_for(self.queue.delivery_ticket())

    def announce_cancel(self) -> None:
        detail = (
            "The server has canceled a subscription.\n"
            f'No more messages will be delivered for "{describe_tag(self.tag)}".\n'
        )
        wire = self._channel.wire
        if not wire.closing:
            complaint = Complaint("Server cancelled subscription", detail)
            wire.complain(complaint, {b"subscription": to_bytes(self.tag[2:])})

    def ended(self) -> None:
        self._channel.tell_of(self, "deleted")


def take_covered(holder: Holder, tag: int) -> list[Delivery]:
    """An ACK never covers the messages of another subscription."""
    named = holder.take(tag, False)
    consumer = named[0].consumer if named else None
    sent = consumer.sent if isinstance(consumer, StompSubscription) else None
    if sent is None:
        return named
    earlier: list[Delivery] = []
    while sent and sent[0] <= tag:
        each = sent.popleft()
        if each in holder.unacked:
            earlier += holder.take(each, False)
    return earlier + named


def unknown_tag(tag: int) -> PreconditionFailed:
    return PreconditionFailed(f"unknown delivery tag {tag}")
