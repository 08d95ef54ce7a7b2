"""SEND."""

from leveret.core.base.errors import Refused
from leveret.core.base.message import Message
from leveret.core.base.properties import NO_PROPERTIES
from leveret.protocols.stomp.channel import StompChannel
from leveret.protocols.stomp.destinations import QUEUE, TEMP_PREFIX, Target, target_of
from leveret.protocols.stomp.faults import Complaint
from leveret.protocols.stomp.frames import Head
from leveret.protocols.stomp.headers import properties_of
from leveret.protocols.stomp.subscribing import reply_queue_for


class Sending:
    """It keeps what it made of the latest frame's headers, for the next one that is like it."""

    def __init__(self, channel: StompChannel) -> None:
        self._channel = channel
        self._head: Head | None = None
        self._target: Target | None = None
        self._properties = NO_PROPERTIES
        self._receipt: bytes | None = None
        self._transaction: bytes | None = None

    def send(self, head: Head, body: bytes) -> None:
        channel, target = self._channel, self._target
        if head is not self._head or target is None:
            target = self._read(head)
        declared = channel.ensure_queue(target, head)[1] if target.kind == QUEUE else None
        message, receipt = Message(target.address, self._properties, body), self._receipt
        if self._transaction is not None:
            channel.transactions.add_message(self._transaction, message, receipt)
            return
        channel.publisher.confirming = receipt is not None
        try:
            ticket = channel.session.publish(message, channel.publisher, False) or declared
        except Refused:
            if receipt is not None:
                raise
            return
        channel.needs(ticket)
        if receipt is not None:
            channel.confirm(receipt, ticket)

    def _read(self, head: Head) -> Target:
        channel, headers, target = self._channel, head.headers, self._target
        if b"message-id" in headers:
            raise Complaint("Invalid header", "'message-id' is not allowed on 'SEND'.\n")
        if target is None or target.given != headers.get(b"destination"):
            target = target_of(head, channel.wire.settings.topic_exchange)
        reply_to, reply_queue = headers.get(b"reply-to"), None
        if reply_to is not None and reply_to.startswith(TEMP_PREFIX):
            reply_queue = reply_queue_for(channel, reply_to)
        self._properties = properties_of(head, reply_queue)
        self._receipt, self._transaction = headers.get(b"receipt"), headers.get(b"transaction")
        # A temporary queue may be deleted before the next frame names it.
        self._head, self._target = head if reply_queue is None else None, target
        return target
