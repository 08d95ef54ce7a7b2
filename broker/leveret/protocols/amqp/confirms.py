"""Publisher confirms for one channel. One frame covers as many publishes as it can."""

from collections import deque

from leveret.core.base.counters import Counters
from leveret.core.log.journal import Journal
from leveret.net.outbox import Outbox
from leveret.protocols.amqp import frames


class Confirms:
    def __init__(self, outbox: Outbox, channel: int, journal: Journal, counters: Counters) -> None:
        self._outbox = outbox
        self._channel = channel
        self._journal = journal
        self._counters = counters
        self._published = 0
        self._due = 0  # The highest tag that may be acked.
        self._acked = 0
        # For each batch on its way to the store, the highest tag that waits for it.
        self._waiting: deque[int] = deque()
        self._newest_waiting = 0
        self._newest_batch = 0

    def unconfirmed(self) -> int:
        return self._newest_waiting - self._acked if self._newest_waiting else 0

    def accept(self, needs_commit: bool) -> None:
        self._published += 1
        self._counters.publish_confirm += 1
        if needs_commit and self._newest_batch != self._journal.batch_number:
            if self._newest_waiting:
                self._waiting.append(self._newest_waiting)
            self._newest_batch = self._journal.batch_number
            self._newest_waiting = self._published
            self._journal.after_commit(self._stored)
        elif self._newest_waiting:  # A later ack would cover the waiting tags too.
            self._newest_waiting = self._published
        else:
            self._due = self._published

    def refuse(self) -> None:
        self._published += 1
        self._counters.publish_confirm += 1
        self.send_due()
        self._outbox.send(frames.confirm_frame(self._channel, frames.NACK, self._published, False))

    def send_due(self) -> None:
        count = self._due - self._acked
        if count > 0:
            self._outbox.send(frames.confirm_frame(self._channel, frames.ACK, self._due, count > 1))
            self._counters.confirm += count
            self._acked = self._due

    def close(self) -> None:
        """The channel's number may be reused, so nothing more may be sent under it."""
        self._waiting.clear()
        self._newest_waiting = self._due = 0

    def _stored(self) -> None:
        if self._waiting:
            self._due = self._waiting.popleft()
        else:
            self._due, self._newest_waiting = self._newest_waiting, 0
        self.send_due()
