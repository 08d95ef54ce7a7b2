"""One ordered stream of a connection's output, which can wait for a commit without the others."""

from collections import deque
from typing import Final

from leveret.core.log.ticket import Ticket
from leveret.core.queues.unacked import Holder
from leveret.net.outbox import TURN_BYTES, VIEW_BYTES, Outbox

# About what a hold takes in memory, so that tiny replies cannot pile up without limit.
_HOLD_BYTES: Final = 256


class _Hold:
    def __init__(self, ticket: Ticket) -> None:
        self.ticket = ticket
        self.parts: list[bytes | memoryview] = []
        self.size = 0


class Outlet:
    """After a ticket is lost it writes nothing more, since that would pass for the lost reply."""

    def __init__(self, outbox: Outbox) -> None:
        self.outbox = outbox
        self._parts = outbox.parts  # Where a frame goes now.
        self.held = 0
        self._last: _Hold | None = None
        self._holds: deque[_Hold] | None = None
        self._aside: deque[_Hold] | None = None
        self._is_cut = False
        self._stalled: Holder | None = None

    def has_room(self) -> bool:
        """If not, the outbox's `on_room` tells when to ask again."""
        return self.outbox.has_room and (self._last is None or self.held < TURN_BYTES)

    def has_room_for(self, holder: Holder) -> bool:
        """If not, its consumers are resumed when that changes."""
        if self.has_room():
            return True
        if self._stalled is None:
            self.outbox.on_room.append(self._on_room)
        self._stalled = holder
        return False

    def _on_room(self) -> None:
        holder, self._stalled = self._stalled, None
        if holder is not None:
            holder.resume_stalled()

    def send(self, frame: bytes) -> None:
        self._parts.append(frame)
        self._added(len(frame))

    def send_between(self, head: bytes, body: bytes, tail: bytes) -> None:
        """The three are not joined here, and a large body never is."""
        parts = self._parts
        parts.append(head)
        if len(body) >= VIEW_BYTES:
            self.outbox.has_views = True
        parts.append(body)
        parts.append(tail)
        self._added(len(head) + len(body) + len(tail))

    def send_view(self, view: memoryview) -> None:
        """It is written from where it lies."""
        self._parts.append(view)
        self.outbox.has_views = True
        self._added(len(view))

    def _added(self, size: int) -> None:
        if self._last is None:
            self.outbox.added(size)
        else:
            self._last.size += size
            self._count(size)

    def awaits(self, ticket: Ticket | None) -> bool:
        """Whether `wait_for` would have nothing to add."""
        return ticket is None or (self._last is not None and self._last.ticket is ticket)

    def wait_for(self, ticket: Ticket | None) -> None:
        """Whatever is sent from now on leaves only when the ticket is stored."""
        if ticket is None or ticket.stored or self._is_cut:
            return
        if self._last is None or self._last.ticket is not ticket:
            self._append(_Hold(ticket))
            self._watch(ticket)

    def reply(self, ticket: Ticket | None, frame: bytes) -> None:
        """It waits for its ticket and for earlier replies. What is merely sent may overtake it."""
        aside = self._aside
        if ticket is None or ticket.stored or self._is_cut:
            if aside:
                self._put_aside(aside[-1], frame)
            else:
                self.send(frame)
        elif aside and aside[-1].ticket is ticket:
            self._put_aside(aside[-1], frame)
        else:
            aside = self._aside = aside or deque()
            aside.append(_Hold(ticket))
            self._put_aside(aside[-1], frame)
            self._watch(ticket)

    def line_up(self) -> None:
        """Nothing may overtake the replies so far."""
        aside, self._aside = self._aside, None
        if aside is not None:
            for hold in aside:
                self._append(hold)

    def drop_held(self) -> None:
        """For a stream that ends while the store is failing, so that its last frame gets out."""
        self._count(-self.held)
        self._holds = self._aside = self._last = None
        self._parts = self.outbox.parts
        self._is_cut = False
        self.outbox.added(0)

    def _put_aside(self, hold: _Hold, frame: bytes) -> None:
        hold.parts.append(frame)
        hold.size += len(frame)
        self._count(len(frame))

    def _append(self, hold: _Hold) -> None:
        holds = self._holds = self._holds or deque()
        holds.append(hold)
        self._last, self._parts = hold, hold.parts

    def _watch(self, ticket: Ticket) -> None:
        self._count(_HOLD_BYTES)
        ticket.when_done(self._release)

    def _count(self, size: int) -> None:
        if not self._is_cut:
            self.held += size
            self.outbox.held += size

    def _release(self) -> None:
        holds, aside = self._holds, self._aside
        while holds and holds[0].ticket.stored:
            hold = holds.popleft()
            self._count(-hold.size - _HOLD_BYTES)
            self.outbox.parts += hold.parts
            self.outbox.added(hold.size)
        if not holds:
            self._last, self._parts = None, self.outbox.parts
        while aside and aside[0].ticket.stored:
            hold = aside.popleft()
            self._count(-hold.size - _HOLD_BYTES)
            self._parts += hold.parts
            self._added(hold.size)
        if (holds and holds[0].ticket.lost) or (aside and aside[0].ticket.lost):
            self.line_up()
            self._count(-self.held)
            self._is_cut = True
            self.outbox.added(0)
