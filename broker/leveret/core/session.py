"""One user in one vhost: the one way in for a message, and the holders of what comes out."""

from collections.abc import Callable
from functools import partial

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import ask_together
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.empty import EMPTY
from leveret.core.base.errors import AccessRefused, BrokerError, PreconditionFailed, Refused
from leveret.core.base.exits import MAXLEN, REFUSED
from leveret.core.base.message import Message
from leveret.core.base.meters import AMQP091, CHANNEL, Meter
from leveret.core.base.text import short_string
from leveret.core.history.dropped import Casualty
from leveret.core.history.events import IN_TRANSACTION, PUBLISHED, ROLLED_BACK, UNROUTABLE, Step
from leveret.core.log.bundles import count_in, ids_in
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher, Transaction, Unfinished
from leveret.core.queues.queue import Queue
from leveret.core.queues.stream import StreamQueue
from leveret.core.queues.unacked import Holder, Subscription, close_together
from leveret.core.review import review
from leveret.core.routing.destination import Destination
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.firehose import Tap
from leveret.core.routing.router import FULL
from leveret.core.stamps import stamp
from leveret.core.topology import Topology
from leveret.core.vhost import Vhost

_REFUSED_BY_TEST = "the message was refused by a test"


class Session(Topology):
    def __init__(self, vhost: Vhost, identity: Identity | None, actor: Actor = BROKER) -> None:
        """Without an identity, everything is permitted."""
        super().__init__(vhost, identity, actor)
        commons = self._commons = vhost.commons
        self.unfinished = Unfinished(commons.tuning.max_uncommitted())
        self._max_message_size = commons.tuning.max_message_size
        self._sizes = commons.meters.of(AMQP091).sizes
        self._holders: dict[Holder, None] = {}
        self._publishable: dict[str, Exchange] = EMPTY
        self._history = vhost.history
        self._published: Step | None = None  # The latest.
        self._published_to = ""
        self._access_version = vhost.access.version
        self._exchanges_deleted = vhost.exchanges_deleted
        self._checks_topics = True
        self._is_stamping = bool(commons.tuning.stamps)

    # Publishing.

    def publish(self, message: Message, publisher: Publisher, mandatory: bool) -> Ticket | None:
        """Raises Refused if a queue is full, after the others have taken the message."""
        commons, size = self._commons, len(message.body)
        try:
            if not publisher.heeds_alarms:
                commons.require_no_alarm()
            if size > self._max_message_size:
                raise too_large(size, self._max_message_size)
            exchange = self._exchange_for_publish(message.address.exchange)
            if message.properties.needs_review:
                message = review(message, self.identity, publisher.reply_to)
            if self._checks_topics:
                self.require_topics(exchange, message.address)
        except BrokerError as error:
            self._note(REFUSED, message, str(error))
            raise
        if self._is_stamping:
            message = stamp(message, commons.tuning.stamps, commons.clock.now(), commons.name)
        if (ids := message.properties.ids) is not None:
            step = self._step_for(exchange, publisher)
            self._history.ring.add(step, ids, commons.clock.latest, message.address.encoded)
        destinations = self.vhost.router.route(exchange, message)
        if self.vhost.firehose.is_on:
            self.vhost.firehose.published(message, destinations, self.actor, publisher.channel)
        self._sizes.add(size)
        transaction = publisher.transaction
        if transaction is None:
            return self._put(message, exchange, destinations, publisher, mandatory)
        self.unfinished.add(message.weight())
        transaction.size += message.weight()
        transaction.publishes.append((message, destinations, mandatory))
        return None

    def put_into(self, queue: Queue, message: Message) -> Ticket | None:
        """Past its exchange, with its address unchanged. Raises Refused rather than overflow."""
        self._commons.require_no_alarm()
        self.require("write", "exchange", "")
        self.require("write", "exchange", message.address.exchange)
        if len(message.body) > self._max_message_size:
            raise too_large(len(message.body), self._max_message_size)
        if message.properties.needs_review:
            message = review(message, self.identity, None)
        if not queue.has_room_for(len(message.body), 0, 0):
            raise refusal_by(queue)
        address, now = message.address, self._commons.clock.now()
        if (ids := message.properties.ids) is not None:
            place = ("exchange", address.exchange)
            step = self._history.step(PUBLISHED, place, "for one queue only", self.actor)
            self._history.ring.add(step, ids, now, address.encoded)
        if self.vhost.firehose.is_on:
            self.vhost.firehose.published(message, [queue], self.actor, 0)
        return queue.put(message)

    def publish_bundle(
        self, stream: StreamQueue, bundle: Message, counters: Meter
    ) -> Ticket | None:
        """From the stream protocol. Its sender waits out alarms, and has had each item vetted."""
        traceable = ids_in(bundle) if self._history.ring.limit else []
        try:
            if not self.may_do_anything():
                self.require("write", "queue", stream.name)
        except AccessRefused as error:
            for _, ids in traceable:
                self.note_not_taken(stream, ids, str(error))
            raise
        if traceable:
            step = self._history.step(PUBLISHED, ("exchange", ""), "", self.actor)
            now, first = self._commons.clock.latest, stream.entries.end
            for position, ids in traceable:
                self._history.ring.add(step, ids, now, bundle.address.encoded)
                stream.note_queued(ids, now, short_string(str(first + position)))
        count = count_in(bundle)
        counters.publish += count
        counters.publish_confirm += count
        counters.routed += count
        stream.counters.routed += count
        return stream.put(bundle)

    def note_not_taken(self, stream: Queue, ids: bytes | None, why: str) -> None:
        self._history.note(REFUSED, stream.place, ids, why, self.actor)

    def unvetted_size(self) -> int:
        """An item of a bundle that is no larger than this need not be shown to `vet`."""
        return self._max_message_size if self._commons.observer is None else -1

    def vet(self, item: Message) -> None:
        """Raises why it may not be published. Its body is the item's encoded message."""
        if len(item.body) > self._max_message_size:
            raise too_large(len(item.body), self._max_message_size)
        observer = self._commons.observer
        if observer is not None and observer.refuses(item):
            raise Refused(_REFUSED_BY_TEST)

    def refuse_oversize(self, heading: Message, size: int) -> PreconditionFailed:
        """For a message whose body was not even kept."""
        error = too_large(size, self._max_message_size)
        self._note(REFUSED, heading, str(error))
        return error

    def _put(
        self,
        message: Message,
        exchange: Exchange | None,
        destinations: list[Destination],
        publisher: Publisher,
        mandatory: bool,
    ) -> Ticket | None:
        publisher.count(self._commons.meters, exchange, destinations, mandatory)
        observer = self._commons.observer
        if observer is not None:
            if publisher.confirming and observer.refuses(message):
                self._note(REFUSED, message, _REFUSED_BY_TEST)
                raise Refused(_REFUSED_BY_TEST)
            observer.published(self.vhost.name, message, len(destinations) > 0)
            observer.routed(message, destinations)
        if len(destinations) > 1:
            self.vhost.router.share(message, len(destinations))
        elif not destinations:
            self._give_up(message, publisher, mandatory)
        ticket: Ticket | None = None
        refuser: Destination | None = None
        for destination in destinations:
            if destination.limited and destination.refuses(len(message.body)):
                self._turn_away(message, destination, publisher)
                refuser = refuser or destination
            else:
                ticket = destination.put(message) or ticket
        if refuser is not None:
            raise refusal_by(refuser)
        return ticket

    def _turn_away(self, message: Message, destination: Destination, publisher: Publisher) -> None:
        self._history.note(REFUSED, destination.place, message.properties.ids, FULL)
        if not destination.turn_away(message) and not publisher.hears_refusals():
            casualty = Casualty(destination.place, message, MAXLEN)
            self._history.drop(casualty, "its publisher, which asks for no confirms, was not told")

    def _give_up(self, message: Message, publisher: Publisher, mandatory: bool) -> None:
        router = self.vhost.router
        router.note_unroutable(message)
        if message.properties.ids:
            outcome = "returned to its publisher" if mandatory else "discarded"
            self._note(UNROUTABLE, message, f"{router.why_unroutable(message.address)}; {outcome}")
        publisher.on_unroutable(message, mandatory)

    def _step_for(self, exchange: Exchange, publisher: Publisher) -> Step:
        if publisher.transaction is not None:
            return self._history.step(PUBLISHED, exchange.place, IN_TRANSACTION, self.actor)
        step = self._published
        if step is None or self._published_to != exchange.name:
            step = self._published = self._history.step(PUBLISHED, exchange.place, "", self.actor)
            self._published_to = exchange.name
        return step

    def _note(self, kind: str, message: Message, detail: str) -> None:
        place = ("exchange", message.address.exchange)
        self._history.note(kind, place, message.properties.ids, detail, self.actor)

    def _exchange_for_publish(self, name: str) -> Exchange:
        """Checked once, and again only after permissions change."""
        exchange = self._publishable.get(name)
        version = self.vhost.access.version
        if exchange is not None and not exchange.deleted and self._access_version == version:
            return exchange
        deleted = self.vhost.exchanges_deleted
        is_stale = self._access_version != version or self._exchanges_deleted != deleted
        if is_stale or len(self._publishable) > 1000:
            self._access_version, self._exchanges_deleted = version, deleted
            self._publishable.clear()
        self._checks_topics = self.has_topic_permissions()
        self.require("write", "exchange", name)
        exchange = self.vhost.exchange(name)
        if exchange.internal:
            raise AccessRefused(f"cannot publish to internal {exchange.label}")
        self._publishable = self._publishable or {}
        self._publishable[name] = exchange
        return exchange

    # Outside users.

    def foresee_publishing(self, messages: list[Message]) -> None:
        """Raises Undecided now, rather than between two of them."""
        if self.is_judged_outside:
            ask_together([partial(self._check_publishing, each) for each in messages])

    def _check_publishing(self, message: Message) -> None:
        exchange = self._exchange_for_publish(message.address.exchange)
        if message.properties.needs_review:
            message = review(message, self.identity, None)
        self.require_topics(exchange, message.address)

    def review_verdicts(self) -> None:
        """Between requests. As on RabbitMQ, a denial is not remembered."""
        identity, now = self.identity, self._commons.clock.now()
        if identity is not None:
            identity.verdicts.forget_denials()
            if identity.verdicts.are_stale(now) or identity.expires <= now:
                self.forget_verdicts()

    def forget_verdicts(self) -> None:
        if self.identity is not None and self.is_judged_outside:
            self.identity.verdicts.forget()
            self._publishable = EMPTY

    def assume(self, identity: Identity) -> None:
        """Its user has shown a new secret."""
        self.identity, self.is_judged_outside = identity, identity.is_judged_outside
        self._publishable = EMPTY

    # Transactions.

    def commit(self, publisher: Publisher, holder: Holder | None) -> Ticket | None:
        """All of it happens in this one call, and so reaches the store in one batch."""
        ticket: Ticket | None = None
        is_whole = True
        for message, destinations, mandatory in self._end_transaction(publisher).publishes:
            remaining = [destination for destination in destinations if not destination.deleted]
            exchange = self.vhost.exchanges.get(message.address.exchange)
            try:
                ticket = self._put(message, exchange, remaining, publisher, mandatory) or ticket
            except Refused:
                is_whole = False
        if holder is not None:
            ticket = holder.commit(ticket is not None or not is_whole) or ticket
        if not is_whole:
            raise Refused("partial tx completion")
        return ticket

    def publish_whole(
        self, messages: list[Message], publisher: Publisher, holder: Holder | None
    ) -> Ticket | None:
        """To all their queues, with what the holder has settled. Or else nothing happens."""
        transaction = publisher.transaction = Transaction()
        try:
            for message in messages:
                self.publish(message, publisher, False)
            self._require_room_for(transaction, publisher)
            return self.commit(publisher, holder)
        except Exception:
            self.roll_back(publisher, holder)
            raise
        finally:
            publisher.transaction = None

    def _require_room_for(self, transaction: Transaction, publisher: Publisher) -> None:
        """Raises what a part of its commit might."""
        observer = self._commons.observer
        if observer is not None and publisher.confirming:
            publisher.confirming = False  # A test is asked once.
            if sum(observer.refuses(message) for message, _, _ in transaction.publishes):
                raise Refused(_REFUSED_BY_TEST)
        refuser = transaction.first_to_refuse()
        if refuser is not None:
            raise refusal_by(refuser)

    def roll_back(self, publisher: Publisher, holder: Holder | None) -> None:
        for message, _, _ in self._end_transaction(publisher).publishes:
            self._note(ROLLED_BACK, message, "")
        if holder is not None:
            holder.roll_back()

    def _end_transaction(self, publisher: Publisher) -> Transaction:
        ended = publisher.transaction
        if ended is None:
            raise PreconditionFailed("channel is not transactional")
        self.unfinished.remove(ended.size)
        publisher.transaction = Transaction()
        return ended

    # Counting.

    def new_meter(self, protocol: str) -> Meter:
        """For a channel or its like. `retire` it when that ends."""
        meters = self._commons.meters
        meter = Meter(CHANNEL, meters.new_id())
        meter.protocol, self._sizes = protocol, meters.of(protocol).sizes
        return meter

    def retire(self, meter: Meter) -> None:
        meters = self._commons.meters
        self.traffic().absorb(meter)
        meters.of(meter.protocol).ended.absorb(meter)
        meters.forget(meter)

    def traffic(self) -> Meter:
        """Where to count what is done outside a channel."""
        return self._commons.past_traffic[self.vhost.name]

    # Holding messages.

    def hold(self, counters: Meter, on_timeout: Callable[[int], None] | None = None) -> Holder:
        holder = Holder(self._commons.budget, counters, self.actor, on_timeout)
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
                if not self._may_go_on(consumer):
                    holder.cancel(tag)
                    consumer.announce_cancel()

    def _may_go_on(self, consumer: Subscription) -> bool:
        has_changed = self.user in self.vhost.access.topics_to_enforce
        try:
            for topic in consumer.topics() if has_changed else []:
                if topic.exchange in self.vhost.exchanges:
                    self.require_topic("read", self.vhost.exchanges[topic.exchange], topic.key)
        except BrokerError:  # It is refused, or the pattern is too slow to say.
            return False
        return self.may("read", "queue", consumer.queue.name)

    def close(self) -> None:
        if self.identity is not None and self.is_judged_outside:
            self.identity.verdicts.abandon()
        self.release(list(self._holders))
        self.delete_exclusive_queues()


def too_large(size: int, limit: int) -> PreconditionFailed:
    return PreconditionFailed(f"message size {size} is larger than configured max size {limit}")


def refusal_by(destination: Destination) -> Refused:
    return Refused(f"the message was refused by {destination.label}, which is full")
