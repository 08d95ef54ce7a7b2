"""Cuts a byte stream into the frames of AMQP 0-9-1."""

from typing import Final

from mypy_extensions import trait

from leveret.core.base.errors import FrameError
from leveret.core.base.text import read_long
from leveret.net.cutter import Cutter
from leveret.net.pacing import FIRST_LOOK
from leveret.protocols.amqp.frames import FRAME_END, HEAD_SIZE, IS_COMPILED, OVERHEAD, unpack_head

_KINDS: Final = b"\x00\x01\x01\x01\x00\x00\x00\x00\x01" + bytes(247)


@trait
class FrameReader(Cutter):
    def on_frame(self, kind: int, channel: int, data: bytes, start: int, end: int) -> bool:
        """Handle the payload `data[start:end]`, or return False to be offered it again later."""
        raise NotImplementedError

    def cut(self, data: bytes, at: int) -> None:
        """Raises FrameError."""
        size, steps = len(data), 0
        next_look = FIRST_LOOK
        while at < size:
            start = at + HEAD_SIZE
            if start > size:
                self.await_rest(data, at, start - size)
                return
            if IS_COMPILED:
                kind, channel = data[at], data[at + 1] << 8 | data[at + 2]
                length = read_long(data, at + 3)
            else:
                kind, channel, length = unpack_head(data, at)
            if not _KINDS[kind]:
                raise FrameError(f"unknown frame type {kind}")
            if length > self.frame_max:
                raise FrameError(
                    f"a frame of {length + OVERHEAD} bytes exceeds frame_max {self.frame_max}"
                )
            end = start + length
            if end >= size:
                self.await_rest(data, at, end + 1 - size)
                return
            if data[end] != FRAME_END:
                raise FrameError(f"a frame ends with {data[end]:#04x} in place of 0xce")
            if not self.on_frame(kind, channel, data, start, end):
                self.paused = True
                self.keep_unread(data[at:])
                return
            at = end + 1
            steps += 1
            if steps == next_look:
                next_look = self.look_at_turn(steps)
            if self.paused:
                self.keep_unread(data[at:])
                return
