"""Counts and records what one holder does with the messages of one queue."""

from leveret.core.base.actor import Actor
from leveret.core.base.exits import CONSUMED
from leveret.core.base.meters import Meter
from leveret.core.history.events import ACKED, DELIVERED, Step
from leveret.core.queues.queue import Queue


class Receipts:
    """It looks up its counters and steps once, since they are needed for each message."""

    def __init__(self, queue: Queue, taker: Meter, actor: Actor, consumer_tag: str) -> None:
        self._total, self._taker, self._own, self._pair = queue.context.meters.concerned(
            taker, queue.counters, queue.type
        )
        self._queue = queue
        self._ring = queue.history.ring
        self._clock = queue.context.clock
        self._actor = actor
        self._tag = consumer_tag
        self._delivered: Step | None = None
        self._acked: Step | None = None

    def count_delivery(self, no_ack: bool) -> None:
        if no_ack:
            self._total.deliver_no_ack += 1
            self._taker.deliver_no_ack += 1
            self._own.deliver_no_ack += 1
            self._pair.deliver_no_ack += 1
        else:
            self._total.deliver += 1
            self._taker.deliver += 1
            self._own.deliver += 1
            self._pair.deliver += 1

    def count_get(self, found: bool, no_ack: bool) -> None:
        for counters in (self._total, self._taker, self._own, self._pair):
            counters.count_get(found, no_ack)

    def count_redelivery(self) -> None:
        for counters in (self._total, self._taker, self._own, self._pair):
            counters.redeliver += 1

    def note_delivery(self, ids: bytes, no_ack: bool) -> None:
        """`no_ack` must be the same each time."""
        step = self._delivered = self._delivered or self._step(CONSUMED if no_ack else DELIVERED)
        self._ring.add(step, ids, self._clock.latest)

    def note_ack(self, ids: bytes | None) -> None:
        self._total.ack += 1
        self._taker.ack += 1
        self._own.ack += 1
        self._pair.ack += 1
        if ids is not None and not self._queue.deleted:
            step = self._acked = self._acked or self._step(ACKED)
            self._ring.add(step, ids, self._clock.latest)

    def note(self, kind: str, ids: bytes, detail: str) -> None:
        queue = self._queue
        if not queue.deleted:
            queue.history.note(kind, queue.place, ids, detail, self._actor, self._tag)

    def _step(self, kind: str) -> Step:
        return self._queue.history.step(kind, self._queue.place, "", self._actor, self._tag)
