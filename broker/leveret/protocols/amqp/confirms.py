"""Publisher confirms for one channel. One frame covers as many publishes as it can."""

from collections import deque

from leveret.core.base.counters import Counters
from leveret.core.log.ticket import Ticket
from leveret.net.outlet import Outlet
from leveret.protocols.amqp import frames


class Confirms:
    def __init__(self, outlet: Outlet, channel: int, counters: Counters) -> None:
        self._outlet = outlet
        self._channel = channel
        self._counters = counters
        self._published = 0
        self._due = 0  # The highest tag that may be acked.
        self._acked = 0
        # Each ticket that is awaited, but the newest, with the highest tag that waits for it.
        self._waiting: deque[tuple[Ticket, int]] = deque()
        self._newest: Ticket | None = None
        self._newest_tag = 0

    def unconfirmed(self) -> int:
        return 0 if self._newest is None else self._newest_tag - self._acked

    def accept(self, ticket: Ticket | None) -> None:
        self._published += 1
        self._counters.publish_confirm += 1
        newest = self._newest
        if ticket is not None and ticket is not newest:
            if newest is not None:
                self._waiting.append((newest, self._newest_tag))
            self._newest, self._newest_tag = ticket, self._published
            ticket.when_done(self._advance)
        elif newest is not None:  # A later ack would cover the waiting tags too.
            self._newest_tag = self._published
        else:
            self._due = self._published

    def refuse(self) -> None:
        self._published += 1
        self._counters.publish_confirm += 1
        self.send_due()
        self._outlet.send(frames.confirm_frame(self._channel, frames.NACK, self._published, False))

    def send_due(self) -> None:
        count = self._due - self._acked
        if count > 0:
            self._outlet.send(frames.confirm_frame(self._channel, frames.ACK, self._due, count > 1))
            self._counters.confirm += count
            self._acked = self._due

    def close(self) -> None:
        """The channel's number may be reused, so nothing more may be sent under it."""
        self._waiting.clear()
        self._newest, self._due = None, 0

    def _advance(self) -> None:
        while self._waiting and self._waiting[0][0].stored:
            self._due = self._waiting.popleft()[1]
        if not self._waiting and self._newest is not None and self._newest.stored:
            self._newest, self._due = None, self._newest_tag
        self.send_due()
