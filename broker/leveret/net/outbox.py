"""What a connection has yet to write."""

from asyncio import AbstractEventLoop, Transport
from collections.abc import Callable
from typing import Final

# Deliveries stop at this much in one turn, so a deep backlog goes out in slices.
TURN_BYTES: Final = 512 * 1024
# A body of this size is written from where it lies, not copied into a larger buffer.
VIEW_BYTES: Final = 32 * 1024
# A client that has left this much unread may not ask for more.
FLOOD_BYTES: Final = 32 * 1024 * 1024


class Flusher:
    """Writes what has gathered after each read, or else at the end of the loop's turn.

    A system call costs more than routing does. uvloop in turn joins a turn's writes into one.
    """

    def __init__(self, loop: AbstractEventLoop, watchers: list[Callable[[], None]]) -> None:
        """`watchers` are called whenever a client may have changed something."""
        self.loop = loop
        self._call_soon = loop.call_soon
        self._watchers = watchers
        self._pending: list[Outbox] = []
        self._flush = self.flush
        self._reading = False

    def add(self, outbox: "Outbox") -> None:
        if not self._pending and not self._reading:
            self._call_soon(self._flush)
        self._pending.append(outbox)

    def begin_read(self) -> None:
        self._reading = True

    def end_read(self) -> None:
        self._reading = False
        self.flush()
        self.notify()

    def notify(self) -> None:
        for watcher in self._watchers:
            watcher()

    def flush(self) -> None:
        if self._pending:
            pending, self._pending = self._pending, []
            for outbox in pending:
                outbox.flush()


class Outbox:
    """All that is here may leave. What waits for a commit stays in its `Outlet` until then."""

    def __init__(self, transport: Transport, flusher: Flusher) -> None:
        self.transport = transport
        self.parts: list[bytes | memoryview] = []  # Always the same list.
        self.size = 0
        self.held = 0  # The bytes that wait in its outlets.
        self.bytes_sent = 0
        self.writes = 0
        self.has_room = True
        self.has_views = False
        self.on_room: list[Callable[[], None]] = []
        self._write = transport.write
        self._flusher = flusher
        self._scheduled = False
        self._socket_full = False
        self._closing = False
        self._last_words: list[bytes] = []

    def send(self, frame: bytes) -> None:
        self.parts.append(frame)
        self.added(len(frame))

    def send_last(self, frame: bytes) -> None:
        """It follows all that the outlets hold."""
        self._last_words.append(frame)
        self.added(0)

    def added(self, size: int) -> None:
        """Account for what the caller has put in `parts`."""
        self.size += size
        if self.size >= TURN_BYTES:
            self.has_room = False
        if not self._scheduled:
            self._scheduled = True
            self._flusher.add(self)

    def is_flooded(self) -> bool:
        if self.size + self.held > FLOOD_BYTES:
            return True
        return self._socket_full and self.transport.get_write_buffer_size() > FLOOD_BYTES

    def set_socket_full(self, full: bool) -> None:
        self._socket_full = full
        if full:
            self.has_room = False
        else:
            self.added(0)

    def close(self) -> None:
        """Close the socket once everything has been written."""
        self._closing = True
        self.added(0)

    def flush(self) -> None:
        self._scheduled = False
        if self._last_words and not self.held:
            self.parts += self._last_words
            self.size += sum([len(frame) for frame in self._last_words])
            self._last_words = []
        if self.parts:
            self._write_out()
        if self._closing and not self.held:
            self.transport.close()
        elif not self._socket_full:
            self.has_room = True
            if self.on_room:
                waiting, self.on_room = self.on_room, []
                for resume in waiting:
                    resume()

    def _write_out(self) -> None:
        if self.transport.is_closing():
            pass
        elif self.has_views:
            self.transport.writelines(self.parts.copy())
        else:
            self._write(b"".join(self.parts))
        self.parts.clear()
        self.bytes_sent += self.size
        self.writes += 1
        self.size, self.has_views = 0, False
