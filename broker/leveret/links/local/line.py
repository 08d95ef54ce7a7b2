"""A channel without frames: it calls its session, and holds what it is delivered."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

from pamqp import commands

from leveret.core.base.errors import BrokerError, Refused
from leveret.core.base.message import Address, Message
from leveret.core.base.meters import AMQP091
from leveret.core.base.table import Table
from leveret.core.base.text import unique_name
from leveret.core.clients import ChannelView
from leveret.core.events import traffic
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.core.publisher import Publisher
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import ACK, Subscription
from leveret.core.review import passable
from leveret.core.session import Session
from leveret.links.ends import End, Line
from leveret.links.local.errands import Errands
from leveret.net.outbox import TURN_BYTES
from leveret.protocols.amqp import codec
from leveret.protocols.amqp.methods import HANDLERS
from leveret.protocols.amqp.methods.queue import name_or_last
from leveret.protocols.views import channel_view


class LocalLine(Line):
    """It gathers what the core hands it, and tells its party in the loop's next turn."""

    def __init__(
        self, end: End, number: int, node: Node, session: Session, notify: Callable[[], None]
    ) -> None:
        super().__init__(end, number)
        self.session = session
        self.last_declared_queue = ""
        self.counters = self.session.new_meter(AMQP091)
        self.holder = session.hold(self.counters, self._time_out)
        self.is_due = False
        self.errands = Errands(session, self._tell_of_room)
        self._node = node
        self._notify = notify
        self._journal = session.vhost.journal
        self._publisher = Publisher(self.counters, self._on_unroutable, True)
        self._publisher.is_answered = False
        self._publisher.channel = number
        self._inbox: list[tuple[int, bool, Message]] = []
        self._inbox_weight = 0
        self._delivery_ticket: Ticket | None = None
        self._answers: deque[tuple[Ticket | None, list[Any]]] = deque()
        self._published = 0
        self._confirmed = 0
        # Each ticket that is awaited, with the number of the first publish that needs it.
        self._tickets: deque[tuple[Ticket, int]] = deque()
        self._newest: Ticket | None = None
        self._awaits_store = False
        node.churn["channel_created"] += 1

    def let_go(self) -> None:
        self._inbox = []
        self.errands.abandon()
        self.holder.why_closing = "its link stopped"
        self.session.release([self.holder])
        self.session.retire(self.counters)
        self._node.churn["channel_closed"] += 1

    def view(self) -> ChannelView:
        details = {
            "confirm": self._publisher.confirming,
            "global_prefetch_count": 0,
            "messages_unconfirmed": self._published - self._confirmed,
        }
        return channel_view(self.number, self.holder, details)

    def _refuse(self, error: BrokerError) -> None:
        self.fail(self.end.error(error.reply_text, error.code))

    def _time_out(self, limit: int) -> None:
        self.fail(self.end.error(f"a message could not be passed on within {limit} ms"))

    def _soon(self) -> None:
        if not self.is_due:
            self.is_due = True
            self.end.loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self.is_due = False
        if self.failure is None:
            self._node.clock.now()
            try:
                self._tell_confirms()
                if _is_stored(self._delivery_ticket):
                    self._tell_deliveries()
            except Exception:
                self.end.fail("internal error; see the broker's log")
                raise
            answers = self._answers
            while answers and self.failure is None and _is_stored(answers[0][0]):
                self.answer(answers.popleft()[1])
            self._notify()

    # Methods.

    def request(self, method: codec.Method, values: list[Any]) -> None:
        if self.session.is_judged_outside:
            self.errands.do_in_turn(partial(self._request, method, values))
        else:
            self._request(method, values)

    def _request(self, method: codec.Method, values: list[Any]) -> None:
        try:
            if method is commands.Basic.Consume:
                self._consume(values[0], values[1], values[3], values[4], values[6])
                return
            if method is commands.Basic.Cancel:
                self.holder.cancel(values[0])
            elif method is commands.Basic.Qos:
                self.holder.prefetch = values[1]
            elif method is commands.Confirm.Select:
                self._publisher.confirming = True
            elif method is not commands.Channel.Close:
                HANDLERS[method.index](self, *[_own_copy(value) for value in values])
                return
            self.reply(self._delivery_ticket, method)
        except BrokerError as error:
            self._refuse(error)

    def reply(self, ticket: Ticket | None, method: codec.Method, *values: Any) -> None:
        self._answers.append((ticket, list(values)))
        if ticket is None:
            self._soon()
        else:
            ticket.when_done(self._soon)

    # Consuming.

    def _consume(self, name: str, tag: str, no_ack: bool, exclusive: bool, table: Table) -> None:
        queue = self.session.readable_queue(name_or_last(self, name))
        tag = tag or unique_name("amq.ctag-")
        consumer = _LineConsumer(self, queue, tag, no_ack, exclusive, table)
        self.holder.subscribe(consumer)
        self.tell_of(consumer, "created")
        self._delivery_ticket = queue.delivery_ticket()
        self.reply(self._delivery_ticket, commands.Basic.ConsumeOk, tag)
        queue.resume(consumer)

    def tell_of(self, consumer: Subscription, how: str) -> None:
        events = self.session.vhost.events
        traffic.consumer_changed(events, how, self.session.actor, self.number, consumer)

    def takes_more(self) -> bool:
        return self._inbox_weight < TURN_BYTES and not self.is_held

    def take(self, tag: int, redelivered: bool, message: Message) -> None:
        self._inbox.append((tag, redelivered, message))
        self._inbox_weight += message.weight()
        self._soon()

    def _tell_deliveries(self) -> None:
        inbox, self._inbox, self._inbox_weight = self._inbox, [], 0
        for tag, redelivered, message in inbox:
            self.party.delivered(tag, redelivered, message)
        if self.failure is None and not self.is_held:
            self.holder.resume_stalled()

    def hold(self, is_held: bool) -> None:
        self.is_held = is_held
        self._soon()

    def ack(self, tag: int, multiple: bool) -> None:
        if self.failure is None:
            try:
                self.holder.settle(self.holder.take(tag, multiple), ACK)
            except BrokerError as error:
                self._refuse(error)
            self._soon()

    # Publishing.

    def has_room(self) -> bool:
        is_behind = self._journal.is_behind()
        if is_behind and not self._awaits_store:
            self._awaits_store = True
            self._journal.messages.ticket().when_done(self._on_caught_up)
        return (
            not (is_behind or self.errands.deeds)
            and self.end.blocked_by is None
            and self.failure is None
        )

    def _on_caught_up(self) -> None:
        self._awaits_store = False
        self._tell_of_room()

    def _tell_of_room(self) -> None:
        self.end.loop.call_soon(self.party.room_made)

    def publish(self, message: Message, mandatory: bool) -> None:
        if self.session.is_judged_outside:
            self.errands.do_in_turn(partial(self._foresee_and_publish, message, mandatory))
        else:
            self._publish(message, mandatory)

    def _foresee_and_publish(self, message: Message, mandatory: bool) -> None:
        self.session.foresee_publishing([_bare(message)])
        self._publish(message, mandatory)

    def _publish(self, message: Message, mandatory: bool) -> None:
        publisher = self._publisher
        if publisher.confirming:
            self._published += 1
            self.counters.publish_confirm += 1
        self._soon()
        try:
            ticket = self.session.publish(_bare(message), publisher, mandatory)
        except Refused:
            if publisher.confirming:
                self.party.confirmed(self._published, False, False)
            return
        except BrokerError as error:
            self._refuse(error)
            return
        if ticket is not None and ticket is not self._newest and publisher.confirming:
            self._newest = ticket
            self._tickets.append((ticket, self._published))
            ticket.when_done(self._soon)

    def _on_unroutable(self, message: Message, mandatory: bool) -> None:
        if mandatory:
            self.tell_returned(message.address.exchange, message.address.key)

    def _tell_confirms(self) -> None:
        tickets = self._tickets
        while tickets and tickets[0][0].stored:
            tickets.popleft()
        due = tickets[0][1] - 1 if tickets else self._published
        if due > self._confirmed:
            self.counters.count_confirms(self._publisher.last_exchange, due - self._confirmed)
            self._confirmed = due
            self.party.confirmed(due, True, True)


def _bare(message: Message) -> Message:
    """Only what would cross a socket is kept: no hidden keys, and no trust in its deaths."""
    address, properties = message.address, message.properties
    address = Address(address.encoded) if address.has_copies() else address
    bare = Message(address, properties, message.body)
    return passable(bare) if properties.needs_review and not properties.encoding else bare


def _own_copy(value: object) -> object:
    """The core keeps a table that it is given, and adds to it."""
    return Table.decode(value.encode()) if isinstance(value, Table) else value


def _is_stored(ticket: Ticket | None) -> bool:
    return ticket is None or ticket.stored


class _LineConsumer(Subscription):
    def __init__(
        self, line: LocalLine, queue: Queue, tag: str, no_ack: bool, exclusive: bool, table: Table
    ) -> None:
        super().__init__(line.holder, queue, tag, no_ack, exclusive, table)
        self._line = line

    def has_room(self) -> bool:
        return self._line.takes_more()

    def send(self, tag: int, redelivered: bool, message: Message) -> None:
        self._line.take(tag, redelivered, message)

    def announce_cancel(self) -> None:
        self._line.tell_cancelled()

    def ended(self) -> None:
        self._line.tell_of(self, "deleted")
