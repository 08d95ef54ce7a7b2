"""What a connection has once its vhost is open. As on RabbitMQ, it is listed as one channel."""

from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.meters import AMQP091, Meter
from leveret.core.base.properties import Properties
from leveret.core.events import traffic
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher, ignore_unroutable
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Subscription
from leveret.core.session import Session
from leveret.protocols.stomp import declaring
from leveret.protocols.stomp.destinations import Target
from leveret.protocols.stomp.frames import Head
from leveret.protocols.stomp.headers import lines_of
from leveret.protocols.stomp.transactions import Transactions
from leveret.protocols.stomp.wire import StompWire

NUMBER: Final = 1


class StompChannel:
    def __init__(self, wire: StompWire, session: Session) -> None:
        self.wire = wire
        self.session = session
        self.counters = session.new_meter(AMQP091)  # RabbitMQ counts STOMP there too.
        self.publisher = Publisher(self.counters, ignore_unroutable, True)
        self.publisher.is_answered, self.publisher.channel = False, NUMBER
        self.holder = session.hold(self.counters, self._time_out)
        self.holder.join_budget()
        if self.holder.tap is not None:
            self.holder.tap.channel = NUMBER
        self.transactions = Transactions(session, self.publisher, self.holder)
        self.awaited: list[Ticket] = []  # A full disk may store them in any order.
        self.has_settled = False
        self.may_be_hollow = True  # What it holds, until a transaction must dead-letter some.
        self._declared: dict[str, Queue] = {}
        self._next_review = 0  # At this many, it lets go of those that are deleted.
        self._properties = self._lines = b""  # Of the latest delivery.
        self._unconfirmed: dict[Ticket, list[Meter]] = {}  # The exchange of each such message.
        wire.node.note_channel_opened(session, NUMBER)

    def ensure_queue(self, target: Target, head: Head) -> tuple[Queue, Ticket | None]:
        """Only the first frame to name a /queue declares it, unless it is deleted since."""
        name = target.address.key
        queue = self._declared.get(name)
        if queue is not None and not queue.deleted:
            return queue, None
        if len(self._declared) >= self._next_review:
            self._declared = {key: each for key, each in self._declared.items() if not each.deleted}
            self._next_review = 2 * len(self._declared) + 1
        queue, ticket = declaring.declare(self.session, target, head, name)
        self._declared[name] = queue
        return queue, ticket

    def needs(self, ticket: Ticket | None) -> None:
        """The receipt of a DISCONNECT must wait for it."""
        if ticket is not None and ticket not in self.awaited:
            self.awaited = [each for each in self.awaited if not each.stored] + [ticket]

    def confirm(self, receipt: bytes, ticket: Ticket | None) -> None:
        """For the message that it has just published."""
        self.wire.send_receipt(receipt, ticket)
        self.counters.publish_confirm += 1
        exchange = self.publisher.last_exchange
        if ticket is None:
            self.counters.count_confirms(exchange, 1)
        elif ticket in self._unconfirmed:
            self._unconfirmed[ticket].append(exchange)
        else:
            self._unconfirmed[ticket] = [exchange]
            ticket.when_done(self._count_confirms)

    def _count_confirms(self) -> None:
        for ticket in [each for each in self._unconfirmed if each.stored]:
            for exchange in self._unconfirmed.pop(ticket):
                self.counters.count_confirms(exchange, 1)

    def unconfirmed(self) -> int:
        return sum([len(each) for each in self._unconfirmed.values()])

    def header_lines(self, given: Properties) -> bytes:
        properties = (given.converted() if given.encoding else given).raw
        if properties != self._properties:
            self._properties, self._lines = properties, lines_of(properties)
        return self._lines

    def tell_of(self, consumer: Subscription, how: str) -> None:
        session = self.session
        traffic.consumer_changed(session.vhost.events, how, session.actor, NUMBER, consumer)

    def _time_out(self, limit: int) -> None:
        self.wire.fail(
            PreconditionFailed(
                f"delivery acknowledgement on channel {NUMBER} timed out. "
                f"Timeout value used: {limit} ms. "
                "This timeout value can be configured, see consumers doc guide to learn more"
            )
        )

    def close(self) -> None:
        """The session then gives back the messages that it holds."""
        if self.session.vhost.journal.failing:
            self.wire.outlet.drop_held()
        self.transactions.open.clear()
        self.wire.node.note_channel_closed(self.session, NUMBER, self.holder)
