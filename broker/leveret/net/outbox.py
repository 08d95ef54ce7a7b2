"""What a connection has yet to write."""

from asyncio import AbstractEventLoop, Transport
from collections import deque
from collections.abc import Callable
from typing import Final

from leveret.core.log.journal import Journal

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
    def __init__(self, transport: Transport, flusher: Flusher) -> None:
        self.transport = transport
        self.parts: list[bytes | memoryview] = []
        self.size = 0
        self.bytes_sent = 0
        self.has_room = True
        self.on_room: list[Callable[[], None]] = []
        self._write = transport.write
        self._flusher = flusher
        self._scheduled = False
        self._socket_full = False
        self._has_views = False
        self._closing = False
        self._holds: deque[int] = deque()  # For each, how many parts may go before it.

    def send(self, frame: bytes) -> None:
        self.parts.append(frame)
        self.added(len(frame))

    def added(self, size: int) -> None:
        """Account for what the caller has put in `parts`."""
        self.size += size
        if self.size >= TURN_BYTES:
            self.has_room = False
        if not self._scheduled:
            self._schedule()

    def add_view(self, view: memoryview) -> None:
        self.parts.append(view)
        self._has_views = True

    def hold_until_stored(self, journal: Journal) -> None:
        """What is sent from now on leaves only after the store has all that came before."""
        self._holds.append(len(self.parts))
        journal.after_commit(self._release)

    def drop_held(self) -> None:
        """The store will never have what they report."""
        if self._holds:
            del self.parts[self._holds[0] :]
            self._holds.clear()

    def _release(self) -> None:
        self._holds.popleft()
        if not self._scheduled:
            self._schedule()

    def is_flooded(self) -> bool:
        if self.has_room:
            return False
        return self.size > FLOOD_BYTES or (
            self._socket_full and self.transport.get_write_buffer_size() > FLOOD_BYTES
        )

    def set_socket_full(self, full: bool) -> None:
        self._socket_full = full
        if full:
            self.has_room = False
        elif not self._scheduled:
            self._schedule()

    def close(self) -> None:
        """Close the socket once everything has been written."""
        self._closing = True
        if not self._scheduled:
            self._schedule()

    def _schedule(self) -> None:
        self._scheduled = True
        self._flusher.add(self)

    def flush(self) -> None:
        self._scheduled = False
        if self._holds:
            self._write_out(self._take_unheld())
            return
        parts, self.parts = self.parts, []
        self.bytes_sent += self.size
        self.size = 0
        self._write_out(parts)
        self._has_views = False
        if self._closing:
            self.transport.close()
        elif not self.has_room and not self._socket_full:
            self.has_room = True
            waiting, self.on_room = self.on_room, []
            for resume in waiting:
                resume()

    def _take_unheld(self) -> list[bytes | memoryview]:
        count = self._holds[0]
        if count == 0:
            return []
        self._holds = deque([held - count for held in self._holds])
        parts, self.parts = self.parts[:count], self.parts[count:]
        return parts

    def _write_out(self, parts: list[bytes | memoryview]) -> None:
        if not parts or self.transport.is_closing():
            return
        if self._has_views:
            self.transport.writelines(parts)
        else:
            self._write(b"".join(parts))
