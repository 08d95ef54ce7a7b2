"""A session as its links see it: the two windows, and the frames that they send."""

from collections.abc import Callable
from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.meters import AMQP10
from leveret.core.session import Session
from leveret.net.connection import Connection
from leveret.net.outlet import Outlet
from leveret.protocols.amqp1 import frames
from leveret.protocols.amqp1.composites import Composite
from leveret.protocols.amqp1.faults import RESOURCE_LIMIT_EXCEEDED, WINDOW_VIOLATION, SessionFault
from leveret.protocols.amqp1.frames import MASK, TRANSFER_SIZE, TransferHeads
from leveret.protocols.amqp1.performatives import BeginFrame, framed
from leveret.protocols.amqp1.scanning import ABSENT, Scanner

INCOMING_WINDOW: Final = 400


class _Rest:
    """A message that takes several frames, until the window has let the last one out."""

    def __init__(self, heads: TransferHeads, delivery_id: int, whole: bytes) -> None:
        self.heads = heads
        self.delivery_id = delivery_id
        self.whole = whole
        self.sent = 0


def _ignore(token: str) -> None:
    pass


class Windows:
    def __init__(
        self,
        connection: Connection,
        session: Session,
        number: int,
        outlet: Outlet,
        frame_max: int,
        begin: BeginFrame,
    ) -> None:
        self.connection = connection
        self.session = session
        self.number = number
        self.outlet = outlet
        self.counters = session.new_meter(AMQP10)
        self.holder = session.hold(self.counters, self.time_out)
        self.on_token: Callable[[str], None] = _ignore
        self.is_ended = False
        self.is_blocked = len(connection.node.alarms) > 0
        self.next_incoming_id = int(begin.next_outgoing_id)
        # Under an alarm the client is told 0, and this is what may still be on its way.
        self.incoming_window = 0 if self.is_blocked else INCOMING_WINDOW
        self.is_window_due = False
        self.next_outgoing_id = 0
        self.remote_incoming_window = int(begin.incoming_window)
        self.remote_outgoing_window = int(begin.outgoing_window)
        self._room = frame_max - TRANSFER_SIZE
        self._rest: _Rest | None = None
        self._waiting: dict[Callable[[], None], None] = {}
        self._awaits_socket = False

    def time_out(self, limit: int) -> None:
        raise NotImplementedError

    def fail_soon(self, handle: int, fault: SessionFault | None) -> None:
        """For a link that breaks in a call from the core, which must not be re-entered."""
        raise NotImplementedError

    def send(self, performative: Composite) -> None:
        self.outlet.line_up()
        self.outlet.send(framed(self.number, performative))

    def offered_window(self) -> int:
        return 0 if self.is_blocked else self.incoming_window

    def send_flow(self, link: bytes = b"", count: int = 0) -> None:
        self.is_window_due = False
        next_in, next_out = self.next_incoming_id, self.next_outgoing_id
        self.outlet.send(
            frames.flow(self.number, next_in, self.offered_window(), next_out, link, count)
        )

    def reserve(self, size: int) -> None:
        """For what is half received, half sent or parked."""
        try:
            self.session.unfinished.add(size)
        except PreconditionFailed as error:
            raise SessionFault(RESOURCE_LIMIT_EXCEEDED, str(error)) from None

    # Incoming.

    def count_transfer(self) -> None:
        self.next_incoming_id = (self.next_incoming_id + 1) & MASK
        self.incoming_window -= 1
        if self.incoming_window <= INCOMING_WINDOW // 2 and not self.is_blocked:
            self.incoming_window, self.is_window_due = INCOMING_WINDOW, True
        elif self.incoming_window < 0:
            raise SessionFault(
                WINDOW_VIOLATION, "incoming window violation: an alarm has closed the window"
            )

    def set_blocked(self, is_blocked: bool) -> None:
        if is_blocked != self.is_blocked:
            self.is_blocked, self.incoming_window = is_blocked, INCOMING_WINDOW
            self.send_flow()

    # Outgoing.

    def note_window(self, flow: Scanner) -> None:
        seen = 0 if flow.next_incoming_id == ABSENT else flow.next_incoming_id
        on_the_way = frames.distance(self.next_outgoing_id, seen)
        if on_the_way < 0:
            raise SessionFault(
                WINDOW_VIOLATION,
                f"next-incoming-id from FLOW ({seen}) leads "
                f"next-outgoing-id ({self.next_outgoing_id})",
            )
        self.remote_incoming_window = max(0, flow.incoming_window - on_the_way)
        self.remote_outgoing_window = flow.outgoing_window

    def has_room(self) -> bool:
        """If not, the holder and `when_room` hear when to ask again."""
        if self.remote_incoming_window == 0 or self._rest is not None or self.is_ended:
            return False
        if self.outlet.has_room():
            return True
        if not self._awaits_socket:
            self._awaits_socket = True
            self.outlet.outbox.on_room.append(self._on_socket_room)
        return False

    def is_between_messages(self) -> bool:
        return self._rest is None

    def when_room(self, callback: Callable[[], None]) -> None:
        self._waiting[callback] = None

    def _on_socket_room(self) -> None:
        self._awaits_socket = False
        self.go_on()

    def go_on(self) -> None:
        """There may be room again."""
        if self.is_ended:
            return
        self._send_rest()
        if self._waiting:
            waiting, self._waiting = self._waiting, {}
            for callback in waiting:
                callback()
        if self.holder.stalled and self.has_room():
            self.holder.resume_stalled()

    def transfer(
        self, heads: TransferHeads, tag: int, head: bytes, body: bytes, tail: bytes
    ) -> None:
        """There must be room. `tag` is the holder's, and the message is in three parts."""
        delivery_id, size = (tag - 1) & MASK, len(head) + len(body) + len(tail)
        if size > self._room:
            self.reserve(size)
            self._rest = _Rest(heads, delivery_id, head + body + tail)
            self._send_rest()
            return
        self.outlet.send(heads.head(delivery_id, size, False))
        self.outlet.send_between(head, body, tail)
        self._count_sent()

    def _send_rest(self) -> None:
        while (rest := self._rest) is not None and self.remote_incoming_window:
            piece = memoryview(rest.whole)[rest.sent : rest.sent + self._room]
            rest.sent += len(piece)
            more = rest.sent < len(rest.whole)
            self.outlet.send(rest.heads.head(rest.delivery_id, len(piece), more))
            self.outlet.send_view(piece)
            self._count_sent()
            if not more:
                self.abandon(rest.heads)

    def _count_sent(self) -> None:
        self.next_outgoing_id = (self.next_outgoing_id + 1) & MASK
        self.remote_incoming_window -= 1

    def abandon(self, heads: TransferHeads) -> None:
        """Send no more of that link's message."""
        if self._rest is not None and self._rest.heads is heads:
            self.session.unfinished.remove(len(self._rest.whole))
            self._rest = None
