"""Keeps what a read leaves over, so that a frame which arrives whole is never copied."""

from typing import Final

from mypy_extensions import trait

from leveret.net.outbox import VIEW_BYTES

# More are joined, since tiny pieces take many times their size.
MAX_PIECES: Final = 4096


def piece_of(data: bytes, start: int, end: int) -> bytes | memoryview:
    """For joining to others. A large one is not copied until then."""
    return memoryview(data)[start:end] if end - start >= VIEW_BYTES else data[start:end]


@trait
class Cutter:
    """For both sides of a connection: the broker's, and a link's."""

    paused: bool

    def expect_frames(self, frame_max: int) -> None:
        self.frame_max = frame_max
        self._partial: list[bytes | memoryview] = []
        self._missing = 0
        self._unread = b""

    def cut(self, data: bytes, at: int) -> None:
        """Handle the frames from `at`. What is left goes to `await_rest` or `keep_unread`."""
        raise NotImplementedError

    def look_at_turn(self, steps: int) -> int:
        """May pause a long read. Returns the step at which to call it again, or 0 for never."""
        return 0

    def feed(self, data: bytes) -> None:
        """After an error from this, the stream is beyond repair."""
        if len(self._partial) > MAX_PIECES:
            self._partial = [b"".join(self._partial)]
        if self._unread and not self.paused:
            data, self._unread = self._unread + data, b""
        at = 0
        while self._missing and not self.paused:
            end = min(at + self._missing, len(data))
            self._partial.append(piece_of(data, at, end))
            self._missing -= end - at
            at = end
            if self._missing:
                return
            whole, self._partial = b"".join(self._partial), []
            self.cut(whole, 0)
        if self.paused:
            self._unread += data[at:]
        else:
            self.cut(data, at)

    def await_rest(self, data: bytes, at: int, missing: int) -> None:
        """A frame begins at `at`, and lacks at least so many bytes."""
        self._partial = [piece_of(data, at, len(data))]
        self._missing = missing

    def keep_unread(self, rest: bytes) -> None:
        """Until the pause is over."""
        self._unread = rest

    def forget_input(self) -> None:
        """A closed connection may wait long for the collector."""
        self.expect_frames(self.frame_max)
