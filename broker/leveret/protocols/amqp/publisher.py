"""The publishing side of a channel: routing, returns, confirms and transactions."""

from typing import TYPE_CHECKING

from pamqp.commands import Basic

from leveret.core.base.counters import SizeHistogram
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.review import review
from leveret.core.routing.destination import Destination
from leveret.protocols.amqp.confirms import Confirms
from leveret.protocols.amqp.deliveries import Delivery

if TYPE_CHECKING:
    from leveret.protocols.amqp.channel import Channel


class Unfinished:
    """The bytes of a connection's messages that are half sent or uncommitted."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._size = 0

    def add(self, size: int) -> None:
        if self._size + size > self._limit:
            raise PreconditionFailed(
                f"uncommitted and half-sent messages exceed the limit of {self._limit} bytes"
            )
        self._size += size

    def remove(self, size: int) -> None:
        self._size -= size


class Transaction:
    def __init__(self) -> None:
        self.publishes: list[tuple[Message, list[Destination], bool]] = []
        # With each, None for an ack, or else whether to requeue.
        self.settlements: list[tuple[list[Delivery], bool | None]] = []
        self.size = 0

    def settled(self) -> list[Delivery]:
        return [delivery for taken, _ in self.settlements for delivery in taken]


class Publisher:
    def __init__(self, channel: "Channel") -> None:
        self._channel = channel
        self._session = channel.session
        self._vhost = channel.session.vhost
        self._node = channel.connection.node
        self._sizes: SizeHistogram = self._node.message_sizes
        self._observer = self._node.observer
        self._unfinished = channel.connection.unfinished
        self.confirms: Confirms | None = None
        self.transaction: Transaction | None = None

    def publish(self, message: Message, mandatory: bool) -> None:
        self._channel.counters.publish += 1
        self._sizes.add(len(message.body))
        exchange = self._session.exchange_for_publish(message.address.exchange)
        if message.properties.needs_review:
            reply = self._channel.reply_address
            user = self._node.users.get(self._session.user or "")
            message = review(message, user, None if reply is None else reply.name)
        if self._session.has_topic_permissions:
            self._session.require_topics(exchange, message.address)
        destinations = self._vhost.router.route(exchange, message)
        exchange.publish_in += 1
        exchange.publish_out += len(destinations)
        if self.transaction is not None:
            self._unfinished.add(message.weight())
            self.transaction.size += message.weight()
            self.transaction.publishes.append((message, destinations, mandatory))
            return
        journal = self._vhost.journal
        promises = journal.promises
        accepted = self.put(message, destinations, mandatory)
        if self.confirms is not None:
            if accepted:
                self.confirms.accept(journal.promises != promises)
            else:
                self.confirms.refuse()

    def put(self, message: Message, destinations: list[Destination], mandatory: bool) -> bool:
        if self._observer is not None:
            if self.confirms is not None and self._observer.refuses(message):
                return False
            self._observer.published(self._vhost, message, len(destinations) > 0)
        if not destinations:
            self._give_up(message, mandatory)
        accepted = True
        for destination in destinations:
            if not destination.put(message):
                accepted = False
        return accepted

    def _give_up(self, message: Message, mandatory: bool) -> None:
        channel, address = self._channel, message.address
        self._vhost.note_unroutable(message)
        if mandatory:
            channel.counters.return_unroutable += 1
            channel.send_content(
                message, Basic.Return, 312, "NO_ROUTE", address.exchange, address.key
            )
        else:
            channel.counters.drop_unroutable += 1

    def next_transaction(self) -> Transaction:
        """Returns the transaction that this ends."""
        ended = self.transaction
        if ended is None:
            raise PreconditionFailed("channel is not transactional")
        self._unfinished.remove(ended.size)
        self.transaction = Transaction()
        return ended
