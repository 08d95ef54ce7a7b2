"""Who holds which message until it is settled, and the credit that this uses up."""

from collections.abc import Callable
from typing import Final

from mypy_extensions import mypyc_attr

from leveret.core.base.actor import Actor
from leveret.core.base.empty import EMPTY
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.exits import CONSUMED, MOVED, PURGED, REJECTED
from leveret.core.base.message import Address, Entry, Message
from leveret.core.base.meters import Meter
from leveret.core.base.scheduler import Task
from leveret.core.base.table import Table
from leveret.core.history.events import ACKED, REQUEUED
from leveret.core.log.budget import Budget, Tenant
from leveret.core.log.ticket import Ticket
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.queue import Queue
from leveret.core.queues.receipts import Receipts
from leveret.core.routing.firehose import Tap

# How a delivery can be settled.
ACK: Final = 0
REQUEUE: Final = 1
DISCARD: Final = 2

# When memory is short, a consumer without a prefetch gets this one, or it could load a backlog.
FORCED_PREFETCH: Final = 1000
# A message that is not stored anyway is written out only if it has been held for this long.
SHELVE_AFTER_MS: Final = 100


@mypyc_attr(allow_interpreted_subclasses=True)
class Subscription(Consumer):
    """A front end subclasses this to receive a queue's messages."""

    def __init__(
        self,
        holder: "Holder",
        queue: Queue,
        tag: str,
        no_ack: bool,
        exclusive: bool,
        arguments: Table,
    ) -> None:
        super().__init__(tag, no_ack, exclusive, holder.prefetch, arguments)
        self.holder = holder
        self.queue = queue
        self.receipts: Receipts | None = None  # From its first delivery.

    def has_room(self) -> bool:
        """After saying no, call the holder's `resume_stalled` when that changes."""
        raise NotImplementedError

    def send(self, tag: int, redelivered: bool, message: Message) -> None:
        raise NotImplementedError

    def announce_cancel(self) -> None:
        raise NotImplementedError

    def topics(self) -> list[Address]:
        """The exchange and key of each binding that its client asked for by subscribing."""
        return []

    def ended(self) -> None:
        """Whether the client or the broker has ended it."""

    def has_credit(self) -> bool:
        holder = self.holder
        if 0 < self.prefetch <= self.unacked:
            return False
        if (
            0 < holder.shared_prefetch <= holder.shared_unacked
            or (holder.short_of_memory and self.prefetch == 0 and self.unacked >= FORCED_PREFETCH)
            or not self.has_room()
        ):
            holder.stalled[self] = None
            return False
        return not holder.closing

    def deliver(self, entry: Entry) -> None:
        holder, queue = self.holder, self.queue
        receipts = holder.receipts(queue, self)
        receipts.count_delivery(self.no_ack)
        if not self.no_ack:
            holder.shared_unacked += 1
            self.unacked += 1
        tag = holder.record(queue, entry, self, receipts, self.no_ack)
        self.send(tag, entry.redelivered, queue.outgoing(entry))

    def cancelled(self) -> None:
        self.holder.consumers.pop(self.tag, None)
        self.ended()
        self.announce_cancel()


@mypyc_attr(acyclic=True)  # Its holder lets go of it at the latest on closing.
class Delivery:
    __slots__ = ("consumer", "entry", "queue", "tag", "time", "weight")

    def __init__(
        self, tag: int, queue: Queue, entry: Entry, consumer: Subscription | None, time: int
    ) -> None:
        self.tag = tag
        self.queue = queue
        self.entry = entry
        self.consumer = consumer
        self.time = time
        self.weight = 0  # What the budget is charged for it.


class Holder(Tenant):
    """An AMQP channel has one, and so has anything else that takes messages from a queue."""

    def __init__(
        self,
        budget: Budget,
        counters: Meter,
        actor: Actor,
        on_timeout: Callable[[int], None] | None,
    ) -> None:
        """`on_timeout` is told the limit that a delivery has passed, and must close the holder."""
        super().__init__()
        self.counters = counters
        self.actor = actor
        self.consumers: dict[str, Subscription] = {}
        self.unacked: dict[int, Delivery] = {}
        self.last_tag = 0
        self.prefetch = 0
        self.shared_prefetch = 0
        self.shared_unacked = 0
        # Consumers held up by the shared prefetch limit, memory or the socket, longest first.
        self.stalled: dict[Subscription, None] = {}
        self.closing = False
        self.why_closing = "its channel closed"
        self.short_of_memory = False
        # What a transaction has settled is still held until it commits.
        self.uncommitted: list[tuple[list[Delivery], int]] = []
        self.condemned_in: list[Queue] = []  # Where what it has rejected may still wait.
        self.tap: Tap | None = None
        self._lowest_tag = 1
        self._withdrawn: dict[int, None] = EMPTY
        self._budget = budget
        self._is_budgeted = False
        self._hollow_until = 0  # A tag.
        self._clock = budget.scheduler.clock
        self._on_timeout = on_timeout
        self._task = None if on_timeout is None else Task(budget.scheduler, self._check_deadlines)

    # Getting messages.

    def subscribe(self, consumer: Subscription) -> None:
        """Nothing is delivered until its queue's `resume`."""
        consumer.queue.check_consumer(consumer, self.shared_prefetch > 0)
        self.consumers[consumer.tag] = consumer
        consumer.queue.add_consumer(consumer)

    def cancel(self, tag: str) -> None:
        consumer = self.consumers.pop(tag, None)
        if consumer is not None:
            self.stalled.pop(consumer, None)
            consumer.ended()
            consumer.queue.remove_consumer(consumer)

    def dismiss(self, consumer: Subscription, why: str) -> None:
        """Like `cancel`, but its messages go back first. It must have no room for more."""
        taken: list[Delivery] = []
        if consumer.unacked:
            taken = [each for each in self.unacked.values() if each.consumer is consumer]
        for delivery in taken:
            self._refund(self.unacked.pop(delivery.tag))
            delivery.queue.amend(delivery.entry, False, b"")
        self._reject(taken, True, why)
        self.cancel(consumer.tag)
        self.stalled.pop(consumer, None)

    def get(self, queue: Queue, no_ack: bool, keep: bool = False) -> Delivery | None:
        """If there is none and yet some are ready, use the queue's `when_available`.

        With `keep`, even one that needs no ack is held, until `let_go`: its reply may yet fail.
        """
        entry = queue.get(no_ack and not keep)
        receipts = self.receipts(queue, None)
        if entry is not None or not queue.ready:
            receipts.count_get(entry is not None, no_ack)
        if entry is None:
            return None
        tag = self.record(queue, entry, None, receipts, no_ack and not keep)
        return Delivery(tag, queue, entry, None, 0)

    def receipts(self, queue: Queue, consumer: Subscription | None) -> Receipts:
        if consumer is None:
            return Receipts(queue, self.counters, self.actor, "")
        if consumer.receipts is None:
            consumer.receipts = Receipts(queue, self.counters, self.actor, consumer.tag)
        return consumer.receipts

    def record(
        self,
        queue: Queue,
        entry: Entry,
        consumer: Subscription | None,
        receipts: Receipts,
        no_ack: bool,
    ) -> int:
        """Returns the delivery's tag."""
        tag = self.last_tag = self.last_tag + 1
        if self.tap is not None and self.tap.firehose.is_on:
            self.tap.delivered(queue.outgoing(entry), queue.name, entry.redelivered)
        if entry.redelivered:
            receipts.count_redelivery()
        if not no_ack:
            now = self._clock.latest
            self._keep(Delivery(tag, queue, entry, consumer, now))
            if self._task is not None:
                self._task.start_by(now + queue.settings.consumer_timeout)
        if entry.ids is not None:
            receipts.note_delivery(entry.ids, no_ack)
        return tag

    def _keep(self, delivery: Delivery) -> None:
        self.unacked[delivery.tag] = delivery
        if self._is_budgeted:
            delivery.weight = delivery.entry.message.weight()
            self._budget.charge(self, delivery.weight)

    def deliveries(self) -> list[Delivery]:
        return [*self.unacked.values(), *self.settled_in_transaction()]

    # Settling them.

    def take(self, tag: int, multiple: bool) -> list[Delivery]:
        """Remove what an ack or a nack names, in order to settle it."""
        taken = self._remove(tag, multiple)
        for delivery in taken:
            self._refund(delivery)
        return taken

    def take_between(self, first: int, last: int) -> list[Delivery]:
        """The same for those tags of a range that it holds, however few they are."""
        unacked, lowest = self.unacked, self._lowest_tag
        first, last = max(first, lowest), min(last, self.last_tag)
        if first == lowest <= last:
            self._lowest_tag = last + 1
        if last - first < len(unacked):
            taken = [unacked.pop(tag) for tag in range(first, last + 1) if tag in unacked]
        else:
            taken = [unacked.pop(tag) for tag in list(unacked) if first <= tag <= last]
        for delivery in taken:
            self._refund(delivery)
        return taken

    def _remove(self, tag: int, multiple: bool) -> list[Delivery]:
        unacked = self.unacked
        if not multiple and (delivery := unacked.get(tag)) is not None:
            del unacked[tag]
            return [delivery]
        if multiple and tag == 0:
            tag = self.last_tag
        elif tag not in unacked:
            if tag not in self._withdrawn:
                raise PreconditionFailed(f"unknown delivery tag {tag}")
            del self._withdrawn[tag]
            if not multiple:
                return []
        lowest, self._lowest_tag = self._lowest_tag, tag + 1
        if tag - lowest < len(unacked):
            return [unacked.pop(each) for each in range(lowest, tag + 1) if each in unacked]
        return [unacked.pop(each) for each in list(unacked) if each <= tag]

    def settle(self, taken: list[Delivery], outcome: int) -> None:
        if outcome == ACK:
            self._ack(taken)
        else:
            self._reject(taken, outcome == REQUEUE)

    def settle_all(self, outcome: int) -> Ticket | None:
        self.uncommitted.append((self.take(0, True), outcome))
        return self.commit(False)

    def let_go(self) -> Ticket | None:
        """Consume all that it holds, without counting acks."""
        ticket: Ticket | None = None
        for delivery in self.take(0, True):
            self._note(ACKED, delivery, "")
            delivery.queue.ack(delivery.entry, CONSUMED)
            if delivery.entry.durable:
                ticket = delivery.queue.removal_ticket()
        return ticket

    def let_go_of(self, tag: int) -> None:
        """The same for one that has just been sent, while its queue is still delivering."""
        delivery = self.unacked.pop(tag)
        self._refund(delivery)
        self._note(ACKED, delivery, "")
        delivery.queue.ack(delivery.entry, CONSUMED)
        self._give_credit(delivery)

    def hand_on(self, delivery: Delivery) -> Ticket | None:
        """It has just been put elsewhere. Both halves will be in one commit."""
        self._refund(self.unacked.pop(delivery.tag))
        self._note(ACKED, delivery, "a Redis command moved its body on")
        delivery.queue.ack(delivery.entry, MOVED)
        delivery.queue.tie(delivery.entry)
        return delivery.queue.context.journal.messages.ticket() if delivery.entry.durable else None

    def give_back(self) -> None:
        """All that it holds, which is from one queue, as if it had never been taken."""
        taken = self.take(0, True)
        if taken:
            taken[0].queue.give_back([delivery.entry for delivery in taken])

    def requeue_all(self) -> None:
        self._reject(self.take(0, True), True)

    def redeliver(self, queue: Queue | None) -> int:
        """Requeue behind the client's back. Its acks of the old tags are then ignored."""
        taken = [d for d in self.unacked.values() if queue is None or d.queue is queue]
        self._withdrawn = self._withdrawn or {}
        for delivery in taken:
            self._refund(self.unacked.pop(delivery.tag))
            self._withdrawn[delivery.tag] = None
        self._reject(taken, True)
        return len(taken)

    def purge(self) -> None:
        """Like `redeliver`, but all that it holds is gone, even what a transaction has settled."""
        self.roll_back()
        taken = self.take(0, True)
        self._withdrawn = self._withdrawn or {}
        for delivery in taken:
            self._withdrawn[delivery.tag] = None
            delivery.queue.ack(delivery.entry, PURGED)
            self._give_credit(delivery)
        self._resume(taken)

    def _ack(self, taken: list[Delivery]) -> None:
        for delivery in taken:
            queue = delivery.queue
            self.receipts(queue, delivery.consumer).note_ack(delivery.entry.ids)
            queue.ack(delivery.entry, CONSUMED)
            self._give_credit(delivery)
        self._resume(taken)

    def _reject(self, taken: list[Delivery], requeue: bool, why: str = "") -> None:
        """As on RabbitMQ, they go back consumer by consumer, unless the holder is closing."""
        self._clock.now()  # Their next deliveries are timed from it, and no read need have come.
        why = self.why_closing if self.closing else why
        groups: dict[tuple[Queue, Subscription | None], list[Delivery]] = {}
        for delivery in sorted(taken, key=lambda delivery: delivery.tag):
            holder = None if self.closing else delivery.consumer
            groups.setdefault((delivery.queue, holder), []).append(delivery)
        for queue, consumer in sorted(groups, key=lambda pair: pair[1].tag if pair[1] else ""):
            group = groups[queue, consumer]
            # The consumer may get them again, but must not be handed newer messages first.
            for delivery in group:
                self._note(REQUEUED if requeue else REJECTED, delivery, why)
                self._give_credit(delivery)
            if consumer is not None:
                queue.rejoin(consumer)
            queue.reject([delivery.entry for delivery in group], requeue)
            if queue.has_condemned() and queue not in self.condemned_in:
                self.condemned_in.append(queue)
        self._resume(taken)

    def _note(self, kind: str, delivery: Delivery, detail: str) -> None:
        if delivery.entry.ids is not None:
            self.receipts(delivery.queue, delivery.consumer).note(kind, delivery.entry.ids, detail)

    # Transactions.

    def settled_in_transaction(self) -> list[Delivery]:
        return [delivery for taken, _ in self.uncommitted for delivery in taken]

    def commit(self, tied: bool) -> Ticket | None:
        """If `tied`, none of it is stored before the rest of this event."""
        settlements, self.uncommitted = self.uncommitted, []
        ticket: Ticket | None = None
        tied = tied or any(_passes_on(taken, outcome) for taken, outcome in settlements)
        for taken, outcome in settlements:
            self.settle(taken, outcome)
            for delivery in taken:
                if delivery.entry.durable:
                    journal = delivery.queue.context.journal
                    ticket = (journal.messages if tied else journal.removals).ticket()
                    if tied:
                        delivery.queue.tie(delivery.entry)
        return ticket

    def roll_back(self) -> None:
        for delivery in self.settled_in_transaction():
            self.unacked[delivery.tag] = delivery
            self._lowest_tag = min(self._lowest_tag, delivery.tag)
        self.uncommitted = []
        self.review_deadlines()

    # Credit.

    def resume_stalled(self) -> None:
        stalled, self.stalled = self.stalled, {}
        served: list[Subscription] = []
        for consumer in stalled:
            before = self.last_tag
            consumer.queue.resume(consumer)
            if self.last_tag != before:
                served.append(consumer)
        for consumer in served:  # To the back of the line, so that no queue starves another.
            if self.stalled.pop(consumer, False) is None:
                self.stalled[consumer] = None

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

    # Memory.

    def join_budget(self) -> None:
        """From now on, the entries that it holds may be hollowed out."""
        self._is_budgeted = True

    def leave_budget(self) -> None:
        self._is_budgeted = False
        for delivery in self.unacked.values() if self.held else ():
            self._refund(delivery)

    def give_way(self) -> None:
        recent: list[Delivery] = []
        for delivery in reversed(self.unacked.values()):
            if delivery.tag <= self._hollow_until:
                break
            recent.append(delivery)
        self._hollow_until, old = self.last_tag, self._clock.now() - SHELVE_AFTER_MS
        for delivery in reversed(recent):
            entry = delivery.entry
            is_due = delivery.weight > 0 and (entry.logged or delivery.time <= old)
            if is_due and delivery.queue.shelf_for(entry).put(entry):
                self._refund(delivery)
            elif delivery.weight:
                self._hollow_until = min(self._hollow_until, delivery.tag - 1)

    def _refund(self, delivery: Delivery) -> None:
        self._budget.refund(self, delivery.weight)
        delivery.weight = 0

    # Timeouts.

    def review_deadlines(self) -> None:
        if self.unacked and self._task is not None:
            self._task.soon()

    def _check_deadlines(self) -> None:
        if self.unacked and self._on_timeout is not None and self._task is not None:
            first = min(self.unacked.values(), key=_deadline)
            if _deadline(first) > self._clock.now():
                self._task.start_by(_deadline(first))
            else:
                self.why_closing = "its channel passed the consumer timeout"
                self._on_timeout(first.queue.settings.consumer_timeout)

    def stop(self) -> None:
        if self._task is not None:
            self._task.cancel()


def close_together(holders: list[Holder]) -> None:
    """Messages go back before consumers leave, so that a successor gets the oldest first."""
    for holder in holders:
        holder.closing = True  # A queue must not pass on to one of them what another leaves.
    for holder in holders:
        holder.roll_back()
        holder.requeue_all()
    for holder in holders:
        for tag in reversed(list(holder.consumers)):
            holder.cancel(tag)
        holder.stop()


def count_unacked(holders: list[Holder]) -> dict[str, int]:
    """By where they are from, as in "queue 'jobs'"."""
    counts: dict[str, int] = {}
    for holder in holders:
        for delivery in holder.deliveries():
            counts[delivery.queue.name] = counts.get(delivery.queue.name, 0) + 1
    return {f"queue {name!r}": count for name, count in counts.items()}


def _deadline(delivery: Delivery) -> int:
    return delivery.time + delivery.queue.settings.consumer_timeout


def _passes_on(taken: list[Delivery], outcome: int) -> bool:
    return outcome == DISCARD and any(
        each.queue.settings.dead_letter_exchange is not None for each in taken
    )
