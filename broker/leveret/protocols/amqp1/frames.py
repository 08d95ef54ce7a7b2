"""Cuts a byte stream into frames, and writes those that every message needs."""

import struct
from typing import Final

from mypy_extensions import trait

from leveret.core.base.text import read_long
from leveret.net.cutter import Cutter
from leveret.net.pacing import FIRST_LOOK
from leveret.protocols.amqp1.faults import FRAMING_ERROR, Fault

SASL_HEADER: Final = b"AMQP\x03\x01\x00\x00"
AMQP_HEADER: Final = b"AMQP\x00\x01\x00\x00"
AMQP: Final = 0
SASL: Final = 1
HEAD_SIZE: Final = 8
MIN_FRAME_MAX: Final = 512
EMPTY_FRAME: Final = b"\x00\x00\x00\x08\x02\x00\x00\x00"

# Ids and counts wrap around here.
MASK: Final = 0xFFFFFFFF

FLOW: Final = 0x13
TRANSFER: Final = 0x14
DISPOSITION: Final = 0x15
ACCEPTED: Final = 0x24
ACCEPTED_STATE: Final = b"\x00\x53\x24\x45"
RELEASED_STATE: Final = b"\x00\x53\x26\x45"

TRANSFER_SIZE: Final = 33  # Of a frame from `TransferHeads`, without its payload.

_pack_head: Final = struct.Struct(">IBBH").pack
_pack_transfer: Final = struct.Struct(">I16sI2sI3s").pack
_pack_disposition: Final = struct.Struct(">IBBH4sBBBBIBIB").pack
_pack_flow: Final = struct.Struct(">IBBH4sBBBIBIBIBI").pack
_pack_link_flow: Final = struct.Struct(">BIBIBI").pack


def frame(channel: int, body: bytes, kind: int = AMQP) -> bytes:
    return _pack_head(HEAD_SIZE + len(body), 2, kind, channel) + body


def distance(later: int, earlier: int) -> int:
    """Between two serial numbers. It is negative if `later` is not."""
    return ((later - earlier + 0x80000000) & MASK) - 0x80000000


def disposition(channel: int, is_receiver: bool, first: int, last: int, state: bytes) -> bytes:
    """It settles. `state` is an encoded outcome."""
    role, size = 0x41 if is_receiver else 0x42, 13 + len(state)
    if size < 256:
        fields = size, 5, role, 0x70, first, 0x70, last, 0x41
        return _pack_disposition(13 + size, 2, AMQP, channel, b"\x00\x53\x15\xc0", *fields) + state
    long = struct.pack(">IIBBIBIB", size + 3, 5, role, 0x70, first, 0x70, last, 0x41)
    return frame(channel, b"\x00\x53\x15\xd0" + long + state)


def flow(channel: int, next_in: int, window: int, next_out: int, link: bytes, count: int) -> bytes:
    """The outgoing window is always open. `link` is `count` further fields."""
    size = 21 + len(link)
    fields = size, 4 + count, 0x70, next_in, 0x70, window, 0x70, next_out, 0x70, MASK
    return _pack_flow(13 + size, 2, AMQP, channel, b"\x00\x53\x13\xc0", *fields) + link


def link_state(handle: int, delivery_count: int, credit: int) -> bytes:
    return _pack_link_flow(0x70, handle, 0x70, delivery_count, 0x70, credit)


class TransferHeads:
    """For one link. A delivery's tag is its id."""

    def __init__(self, channel: int, handle: int, settled: bool) -> None:
        self._start = struct.pack(
            ">BBH6sBIB", 2, AMQP, channel, b"\x00\x53\x14\xc0\x14\x06", 0x70, handle, 0x70
        )
        ending = b"\x43\x41" if settled else b"\x43\x42"
        self._last = ending + b"\x42"
        self._more = ending + b"\x41"

    def head(self, delivery_id: int, payload_size: int, more: bool) -> bytes:
        size, ending = TRANSFER_SIZE + payload_size, self._more if more else self._last
        return _pack_transfer(size, self._start, delivery_id, b"\xa0\x04", delivery_id, ending)


@trait
class FrameCutter(Cutter):
    expects_header: bool  # At first, and again when SASL has succeeded.

    def on_header(self, header: bytes) -> None:
        raise NotImplementedError

    def on_frame(self, kind: int, channel: int, data: bytes, start: int, end: int) -> bool:
        """Handle the body `data[start:end]`, or return False to be offered it again later."""
        raise NotImplementedError

    def cut(self, data: bytes, at: int) -> None:
        """Raises Fault."""
        size, steps = len(data), 0
        next_look = FIRST_LOOK
        while at < size:
            end = at + HEAD_SIZE
            if end <= size and not self.expects_header:
                end = at + self._frame_size(data, at)
            if end > size:
                self.await_rest(data, at, end - size)
                return
            start = at + 4 * data[at + 4]
            if self.expects_header:
                self.expects_header = False
                self.on_header(data[at:end])
            elif start < end:
                channel = data[at + 6] << 8 | data[at + 7]
                if not self.on_frame(data[at + 5], channel, data, start, end):
                    self.paused, end = True, at
            at = end
            steps += 1
            if steps == next_look:
                next_look = self.look_at_turn(steps)
            if self.paused:
                self.keep_unread(data[at:])
                return

    def _frame_size(self, data: bytes, at: int) -> int:
        size, offset = read_long(data, at), 4 * data[at + 4]
        if size > self.frame_max:
            raise Fault(
                FRAMING_ERROR,
                f"frame size ({size} bytes) > maximum frame size ({self.frame_max} bytes)",
            )
        if not HEAD_SIZE <= offset <= size:
            raise Fault(FRAMING_ERROR, f"a frame of {size} bytes cannot have its body at {offset}")
        return size
