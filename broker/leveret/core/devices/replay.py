"""Copies retained messages into the queue of a new subscription, as fast as they are taken."""

from collections.abc import Iterator
from typing import Final

from leveret.core.base.errors import BrokerError
from leveret.core.base.message import Message
from leveret.core.base.scheduler import Task
from leveret.core.devices.records import envelope_of
from leveret.core.devices.retained import Kept
from leveret.core.queues.queue import Queue
from leveret.core.routing.exchange import Exchange
from leveret.core.session import Session

AHEAD: Final = 100
AHEAD_BYTES: Final = 256 * 1024


class Replay:
    """It outlasts its connection, if the queue does."""

    def __init__(
        self,
        found: Iterator[Kept | None],
        session: Session,
        exchange: Exchange,
        queue: Queue,
        qos: int,
        identifier: bytes,
    ) -> None:
        self.is_done = False
        self._found = found
        self._session = session
        self._exchange = exchange
        self._queue = queue
        self._qos = qos
        self._identifier = identifier
        self._task = Task(queue.context.scheduler, self._go_on)

    def start(self, among: int) -> None:
        """A few messages go at once, before any that is published later."""
        self._work(self._task.scheduler.share // among)

    def _go_on(self) -> None:
        self._work(self._task.scheduler.share)

    def _work(self, steps: int) -> None:
        queue = self._queue
        for _ in range(steps):
            ahead = min(AHEAD, queue.settings.max_length)
            if queue.ready and (queue.ready >= ahead or queue.ready_bytes >= AHEAD_BYTES):
                queue.when_room(self._task)
                return
            kept = next(self._found, self)
            if kept is self or queue.deleted:
                self.stop()
                return
            if isinstance(kept, Kept):
                self._copy(kept)
        self._task.soon()

    def stop(self) -> None:
        self.is_done, self._found = True, iter(())
        self._task.close()

    def _copy(self, kept: Kept) -> None:
        message, envelope = kept.message, envelope_of(kept.message)
        try:
            if not self._session.is_judged_outside:  # Then its filter alone is asked about.
                self._session.require_topic("read", self._exchange, message.address.key)
        except BrokerError:  # It is refused, or the pattern is too slow to say.
            return
        expiry = envelope.expiry_after(self._queue.context.clock.now() - kept.time)
        copy = envelope.addressed(min(self._qos, envelope.qos), True, expiry, self._identifier)
        self._session.vhost.router.forward(
            Message(message.address, copy, message.body), self._queue
        )
