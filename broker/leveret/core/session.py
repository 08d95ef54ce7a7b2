"""One user in one vhost: the one way in for a message, and the holders of what comes out."""

from collections.abc import Callable

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.counters import Counters
from leveret.core.base.errors import AccessRefused, PreconditionFailed, Refused
from leveret.core.base.message import Message
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher, Transaction, Unfinished
from leveret.core.queues.unacked import Holder, close_together
from leveret.core.review import review
from leveret.core.routing.destination import Destination
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.firehose import Tap
from leveret.core.stamps import stamp
from leveret.core.topology import Topology
from leveret.core.vhost import Vhost

_REFUSED_BY_TEST = "the message was refused by a test"


class Session(Topology):
    def __init__(self, vhost: Vhost, identity: Identity | None, actor: Actor = BROKER) -> None:
        """Without an identity, everything is permitted."""
        self.user = None if identity is None else identity.name
        super().__init__(vhost, self.user, actor)
        commons = self._commons = vhost.commons
        self.identity = identity
        self.unfinished = Unfinished(commons.tuning.max_uncommitted())
        self._max_message_size = commons.tuning.max_message_size
        self._holders: dict[Holder, None] = {}
        self._publishable: dict[str, Exchange] = {}
        self._access_version = vhost.access.version
        self._checks_topics = True
        self._is_stamping = bool(commons.tuning.stamps)

    # Publishing.

    def publish(self, message: Message, publisher: Publisher, mandatory: bool) -> Ticket | None:
        """Raises Refused if a queue is full, after the others have taken the message."""
        commons, size = self._commons, len(message.body)
        if not publisher.heeds_alarms:
            commons.require_no_alarm()
        if size > self._max_message_size:
            raise too_large(size, self._max_message_size)
        exchange = self._exchange_for_publish(message.address.exchange)
        if message.properties.needs_review:
            message = review(message, self.identity, publisher.reply_to)
        if self._is_stamping:
            message = stamp(message, commons.tuning.stamps, commons.clock.now(), commons.name)
        if self._checks_topics:
            self.require_topics(exchange, message.address)
        destinations = self.vhost.router.route(exchange, message)
        if self.vhost.firehose.is_on:
            self.vhost.firehose.published(message, destinations, self.actor, publisher.channel)
        publisher.counters.publish += 1
        commons.message_sizes.add(size)
        exchange.publish_in += 1
        exchange.publish_out += len(destinations)
        transaction = publisher.transaction
        if transaction is None:
            return self._put(message, destinations, publisher, mandatory)
        self.unfinished.add(message.weight())
        transaction.size += message.weight()
        transaction.publishes.append((message, destinations, mandatory))
        return None

    def _put(
        self,
        message: Message,
        destinations: list[Destination],
        publisher: Publisher,
        mandatory: bool,
    ) -> Ticket | None:
        observer = self._commons.observer
        if observer is not None:
            if publisher.confirming and observer.refuses(message):
                raise Refused(_REFUSED_BY_TEST)
            observer.published(self.vhost.name, message, len(destinations) > 0)
        if len(destinations) > 1:
            self.vhost.router.share(message, len(destinations))
        elif not destinations:
            self._give_up(message, publisher, mandatory)
        ticket: Ticket | None = None
        refuser: Destination | None = None
        for destination in destinations:
            if destination.limited and destination.refuses(len(message.body)):
                destination.turn_away(message)
                refuser = refuser or destination
            else:
                ticket = destination.put(message) or ticket
        if refuser is not None:
            raise refusal_by(refuser)
        return ticket

    def _give_up(self, message: Message, publisher: Publisher, mandatory: bool) -> None:
        self.vhost.router.note_unroutable(message)
        if mandatory:
            publisher.counters.return_unroutable += 1
        else:
            publisher.counters.drop_unroutable += 1
        publisher.on_unroutable(message, mandatory)

    def _exchange_for_publish(self, name: str) -> Exchange:
        """Checked once, and again only after permissions change."""
        exchange = self._publishable.get(name)
        version = self.vhost.access.version
        if exchange is not None and not exchange.deleted and self._access_version == version:
            return exchange
        if self._access_version != version or len(self._publishable) > 1000:
            self._access_version = version
            self._publishable.clear()
        self._checks_topics = self.has_topic_permissions()
        self.require("write", "exchange", name)
        exchange = self.vhost.exchange(name)
        if exchange.internal:
            raise AccessRefused(f"cannot publish to internal {exchange.label}")
        self._publishable[name] = exchange
        return exchange

    # Transactions.

    def commit(self, publisher: Publisher, holder: Holder | None) -> Ticket | None:
        """All of it happens in this one call, and so reaches the store in one batch."""
        ticket: Ticket | None = None
        is_whole = True
        for message, destinations, mandatory in self._end_transaction(publisher).publishes:
            remaining = [destination for destination in destinations if not destination.deleted]
            try:
                ticket = self._put(message, remaining, publisher, mandatory) or ticket
            except Refused:
                is_whole = False
        if holder is not None:
            ticket = holder.commit(ticket is not None or not is_whole) or ticket
        if not is_whole:
            raise Refused("partial tx completion")
        return ticket

    def require_room_for(self, transaction: Transaction, publisher: Publisher) -> None:
        """For a commit that must be all or nothing: raises what a part of it might."""
        observer = self._commons.observer
        if observer is not None and publisher.confirming:
            publisher.confirming = False  # A test is asked once.
            if sum(observer.refuses(message) for message, _, _ in transaction.publishes):
                raise Refused(_REFUSED_BY_TEST)
        refuser = transaction.first_to_refuse()
        if refuser is not None:
            raise refusal_by(refuser)

    def roll_back(self, publisher: Publisher, holder: Holder | None) -> None:
        self._end_transaction(publisher)
        if holder is not None:
            holder.roll_back()

    def _end_transaction(self, publisher: Publisher) -> Transaction:
        ended = publisher.transaction
        if ended is None:
            raise PreconditionFailed("channel is not transactional")
        self.unfinished.remove(ended.size)
        publisher.transaction = Transaction()
        return ended

    # Holding messages.

    def traffic(self) -> Counters:
        """Where to count what is done outside a channel."""
        return self._commons.past_traffic[self.vhost.name]

    def hold(self, counters: Counters, on_timeout: Callable[[int], None] | None = None) -> Holder:
        holder = Holder(self._commons.budget, counters, on_timeout)
        holder.short_of_memory = self._commons.short_of_memory
        holder.tap = Tap(self.vhost.firehose, self.actor)
        holder.prefetch = self._tuning.default_prefetch
        holder.shared_prefetch = self._tuning.default_shared_prefetch
        self._holders[holder] = self.vhost.holders[holder] = None
        return holder

    def release(self, holders: list[Holder]) -> None:
        """Their messages go back, and their consumers end."""
        close_together(holders)
        for holder in holders:
            self._holders.pop(holder, None)
            self.vhost.holders.pop(holder, None)

    def cancel_forbidden_consumers(self) -> None:
        for holder in list(self._holders):
            for tag, consumer in list(holder.consumers.items()):
                if not self.may("read", consumer.queue.name):
                    holder.cancel(tag)
                    consumer.announce_cancel()

    def close(self) -> None:
        self.release(list(self._holders))
        self.delete_exclusive_queues()


def too_large(size: int, limit: int) -> PreconditionFailed:
    return PreconditionFailed(f"message size {size} is larger than configured max size {limit}")


def refusal_by(destination: Destination) -> Refused:
    return Refused(f"the message was refused by {destination.label}, which is full")
