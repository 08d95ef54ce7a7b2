"""What the ends that are across a socket share, whichever protocol they speak."""

from asyncio import BaseTransport, Transport
from typing import Final, cast

from leveret.core.base.errors import BrokerError
from leveret.links.ends import End
from leveret.net.heartbeat import Heartbeat
from leveret.net.outbox import TURN_BYTES, Flusher, Outbox

CLOSE_SECONDS: Final = 2
FRAME_MAX: Final = 131_072


class SocketEnd(End):
    """An asyncio protocol."""

    def __init__(self, shown: str, vhost: str, protocol: str) -> None:
        super().__init__(shown, vhost)
        self._protocol = protocol
        self._heartbeat: Heartbeat | None = None
        self._is_heard = False
        self._is_held = False
        self._awaits_room = False

    def take(self, data: bytes) -> None:
        """Raises BrokerError, IndexError or ValueError if it breaks the protocol."""
        raise NotImplementedError

    def connection_made(self, transport: BaseTransport) -> None:
        self.transport = cast("Transport", transport)
        self.transport.set_write_buffer_limits(TURN_BYTES)
        self.outbox = Outbox(self.transport, Flusher(self.loop, []))

    def data_received(self, data: bytes | bytearray) -> None:
        self._is_heard = True
        try:
            self.take(bytes(data))
        except (BrokerError, IndexError, ValueError) as error:
            self.fail(f"what it sends is not {self._protocol} ({error})")

    def eof_received(self) -> bool:
        return False

    def pause_writing(self) -> None:
        self.outbox.set_socket_full(True)

    def resume_writing(self) -> None:
        self.outbox.set_socket_full(False)

    def connection_lost(self, error: Exception | None) -> None:
        self.fail("the connection was lost" + ("" if error is None else f" ({error})"))

    def start_heartbeats(self, seconds: float, beat: bytes) -> None:
        self._heartbeat = Heartbeat(
            self.loop, self.outbox, seconds, beat, self._was_heard, self._gave_up
        )

    def _was_heard(self) -> bool:
        was_heard, self._is_heard = self._is_heard, False
        return was_heard or self._is_held

    def _gave_up(self) -> None:
        self.fail("its heartbeats have stopped")

    def review_holds(self) -> None:
        is_held = any(line.is_held for line in self.lines.values())
        if is_held != self._is_held and not self.transport.is_closing():
            self._is_held = is_held
            if is_held:
                self.transport.pause_reading()
            else:
                self.transport.resume_reading()

    def has_room(self) -> bool:
        """After saying no, it tells the parties of its lines when to ask again."""
        if not (self.outbox.has_room or self._awaits_room):
            self._awaits_room = True
            self.outbox.on_room.append(self._on_room)
        return self.outbox.has_room

    def _on_room(self) -> None:
        self._awaits_room = False
        for line in list(self.lines.values()):
            line.party.room_made()

    def let_go(self) -> None:
        if self._heartbeat is not None:
            self._heartbeat.stop()
        self.outbox.flush()
        self.transport.abort()
