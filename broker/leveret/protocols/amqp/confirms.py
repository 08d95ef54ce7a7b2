"""Publisher confirms for one channel. One frame covers as many publishes as it can."""

from collections import deque

from leveret.core.base.meters import Meter
from leveret.core.log.ticket import Ticket
from leveret.net.outlet import Outlet
from leveret.protocols.amqp import frames


class _Run:
    """Successive tags that went to one exchange, and are not yet acked."""

    __slots__ = ("exchange", "first", "last")

    def __init__(self, exchange: Meter, tag: int) -> None:
        self.exchange = exchange
        self.first = self.last = tag


class Confirms:
    def __init__(self, outlet: Outlet, channel: int, counters: Meter) -> None:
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
        self._runs: deque[_Run] = deque()
        self._last_run: _Run | None = None

    def unconfirmed(self) -> int:
        return 0 if self._newest is None else self._newest_tag - self._acked

    def accept(self, ticket: Ticket | None, exchange: Meter) -> None:
        self._published += 1
        self._counters.publish_confirm += 1
        run = self._last_run
        if run is not None and run.exchange is exchange:
            run.last += 1
        else:
            self._last_run = _Run(exchange, self._published)
            self._runs.append(self._last_run)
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
        self._last_run = None
        self.send_due()
        self._outlet.send(frames.confirm_frame(self._channel, frames.NACK, self._published, False))

    def send_due(self) -> None:
        count = self._due - self._acked
        if count > 0:
            self._outlet.send(frames.confirm_frame(self._channel, frames.ACK, self._due, count > 1))
            self._acked = self._due
            self._count_acked()

    def _count_acked(self) -> None:
        runs, acked = self._runs, self._acked
        while runs and runs[0].first <= acked:
            run = runs[0]
            self._counters.count_confirms(run.exchange, min(run.last, acked) + 1 - run.first)
            run.first = acked + 1
            if run.last <= acked:
                runs.popleft()
        if not runs:
            self._last_run = None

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
