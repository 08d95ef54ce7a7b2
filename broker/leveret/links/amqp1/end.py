"""The connection and its session. Whatever goes wrong on its link ends both."""

from collections.abc import Awaitable
from typing import Final

from mypy_extensions import trait

from leveret.core.amqp1.kinds import Malformed
from leveret.links.amqp1.inbox import PerformativeInbox
from leveret.links.sockets import CLOSE_SECONDS, FRAME_MAX, SocketEnd
from leveret.links.waits import Requests, take_leave
from leveret.net.heartbeat import Heartbeat
from leveret.protocols.amqp1 import frames
from leveret.protocols.amqp1.composites import Composite
from leveret.protocols.amqp1.faults import Fault
from leveret.protocols.amqp1.frames import MASK, FrameCutter
from leveret.protocols.amqp1.performatives import (
    AmqpError,
    BeginFrame,
    CloseFrame,
    DetachFrame,
    EndFrame,
    SaslOutcome,
    framed,
    parse,
)
from leveret.protocols.amqp1.scanning import ABSENT, Scanner

# It is the link's credit that limits deliveries.
INCOMING_WINDOW: Final = 2**31 - 1
SHORTEST_BEAT_SECONDS: Final = 0.05


@trait
class LinkListener:
    """Hears the frames that every message needs, as the scanner has read them."""

    def on_flow(self, flow: Scanner) -> None:
        pass

    def on_transfer(self, transfer: Scanner, end: int) -> None:
        raise Malformed("a transfer on a link that takes none")

    def on_disposition(self, disposition: Scanner) -> None:
        pass

    def is_between_messages(self) -> bool:
        """Of those that it sends."""
        return True


class Amqp1End(SocketEnd, FrameCutter):
    def __init__(self, shown: str, vhost: str) -> None:
        super().__init__(shown, vhost, "AMQP 1.0")
        self.paused = False
        self.expect_frames(FRAME_MAX)
        self.expects_header = True
        self.far_frame_max = frames.MIN_FRAME_MAX
        self.listener: LinkListener | None = None
        self.next_incoming_id = 0
        self.next_outgoing_id = 0
        self.window = 0  # How many more transfers the far end will take.
        self.inbox = PerformativeInbox(self)
        self._scanner = Scanner()
        self._header = frames.SASL_HEADER  # The one that is due from the far end.
        self._is_leaving = False
        self._beats: Heartbeat | None = None

    def take(self, data: bytes) -> None:
        try:
            self.feed(data)
        except Fault as fault:
            raise Malformed(str(fault)) from None
        self.inbox.news.set()

    # Asking.

    def send(self, performative: Composite) -> None:
        self.outbox.send(framed(0, performative))

    def send_flow(self, link: bytes, count: int) -> None:
        if not self._is_leaving:
            next_in, next_out = self.next_incoming_id, self.next_outgoing_id
            self.outbox.send(frames.flow(0, next_in, INCOMING_WINDOW, next_out, link, count))

    def start_beats(self, own_timeout: int, far_timeout: int) -> None:
        """Both are in milliseconds, and 0 for none."""
        if own_timeout:
            self.start_heartbeats(max(own_timeout / 1000, SHORTEST_BEAT_SECONDS), b"")
        if far_timeout:
            seconds = max(far_timeout / 2000, SHORTEST_BEAT_SECONDS)
            self._beats = Heartbeat.sending(self.loop, self.outbox, seconds, frames.EMPTY_FRAME)

    # Hearing.

    def on_header(self, header: bytes) -> None:
        if header != self._header:
            raise Malformed("it answers with another protocol's header")

    def on_frame(self, kind: int, channel: int, data: bytes, start: int, end: int) -> bool:
        if self.failure is not None:
            return True
        scanner, listener = self._scanner, self.listener
        code = scanner.read(data, start, end)
        if code == frames.TRANSFER and listener is not None:
            self.next_incoming_id = (self.next_incoming_id + 1) & MASK
            listener.on_transfer(scanner, end)
        elif code == frames.DISPOSITION and listener is not None:
            listener.on_disposition(scanner)
        elif code == frames.FLOW:
            self._note_window(scanner)
            if listener is not None:
                listener.on_flow(scanner)
        else:
            self._on_performative(parse(data[start:end])[0])
        return True

    def _note_window(self, flow: Scanner) -> None:
        seen = 0 if flow.next_incoming_id == ABSENT else flow.next_incoming_id
        self.window = flow.incoming_window - frames.distance(self.next_outgoing_id, seen)
        self._note_closed(flow.incoming_window == 0)

    def _note_closed(self, is_closed: bool) -> None:
        if is_closed != (self.blocked_by is not None):
            self.set_blocked("its window is closed, as in an alarm" if is_closed else None)

    def _on_performative(self, performative: Composite) -> None:
        """What the next frame depends on is done here, and not by whoever expects this one."""
        if isinstance(performative, SaslOutcome):
            self._header, self.expects_header = frames.AMQP_HEADER, True
        elif isinstance(performative, BeginFrame):
            self.next_incoming_id = performative.next_outgoing_id
            self.window = performative.incoming_window
            self._note_closed(self.window == 0)
        elif isinstance(performative, CloseFrame | EndFrame | DetachFrame) and not self._is_leaving:
            self.send(CloseFrame())
            self.fail(_why_ended(performative.title, performative.error))
        self.inbox.add(performative)

    # Ending.

    def close(self) -> Awaitable[None]:
        return take_leave(self, self._farewell(), CLOSE_SECONDS)

    def _farewell(self) -> Requests:
        """RabbitMQ may drop the last dispositions of a link that is not detached first."""
        listener = self.listener
        if listener is not None:
            yield self.inbox.wait_until(listener.is_between_messages)
        self._is_leaving = True
        for line in self.lines.values():
            line.hold(False)
            line.is_closing = True
        if listener is not None:
            yield self._exchange(DetachFrame(0, True))
        yield self._exchange(EndFrame())
        yield self._exchange(CloseFrame())

    def _exchange(self, performative: Composite) -> Awaitable[object]:
        self.send(performative)
        return self.inbox.expect(type(performative))

    def let_go(self) -> None:
        if self._beats is not None:
            self._beats.stop()
        self.inbox.news.set()
        super().let_go()


def _why_ended(title: str, error: AmqpError | None) -> str:
    if error is None or not error.condition:
        return f"it has sent {title}, and no reason"
    return f"{error.condition}: {error.description}"[:500] if error.description else error.condition
