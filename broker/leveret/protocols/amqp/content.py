"""Writes the frames that carry a message to a client.

Compiled, `%b` formatting is one call that copies bytes, which beats `join` and `+`.
"""

from typing import Final

from leveret.core.base.message import Message
from leveret.core.base.text import short_string
from leveret.net.outlet import Outlet
from leveret.protocols.amqp import frames
from leveret.protocols.amqp.frames import END

# A delivery tag's last byte and the redelivered flag. Looking them up is cheaper than packing.
_TAG_ENDS: Final = [bytes([last, flag]) for last in range(256) for flag in (0, 1)]


class ContentWriter:
    """Writes one channel's header and body frames, reusing their heads while sizes repeat."""

    def __init__(self, outlet: Outlet, channel: int, frame_max: int) -> None:
        self._outlet = outlet
        self._channel = channel
        self._room = frame_max - frames.OVERHEAD
        self._properties_size = -1
        self._body_size = -1
        self._header_head = b""
        self._body_head = b""

    def write(self, method_frame: bytes, message: Message) -> None:
        given, body = message.properties, message.body
        properties = (given.converted() if given.encoding else given).raw
        if len(body) != self._body_size or len(properties) != self._properties_size:
            self._prepare(len(properties), len(body))
        if 0 < len(body) <= self._room:
            head = b"%b%b%b%b%b" % (
                method_frame,
                self._header_head,
                properties,
                END,
                self._body_head,
            )
            self._outlet.send_between(head, body, END)
        else:
            self._outlet.send(method_frame + self._header_head + properties + END)
            self._write_in_pieces(memoryview(body))

    def _prepare(self, properties_size: int, body_size: int) -> None:
        self._header_head = frames.header_head(self._channel, properties_size, body_size)
        if body_size != self._body_size:
            self._body_head = frames.body_head(self._channel, body_size)
        self._properties_size, self._body_size = properties_size, body_size

    def _write_in_pieces(self, body: memoryview) -> None:
        for start in range(0, len(body), self._room):
            piece = body[start : start + self._room]
            self._outlet.send(frames.body_head(self._channel, len(piece)))
            self._outlet.send_view(piece)
            self._outlet.send(END)


class DeliverWriter:
    """Writes basic.deliver and its content for one consumer tag."""

    def __init__(self, content: ContentWriter, channel: int, tag: str) -> None:
        self._content = content
        self._channel = channel
        self._tag = short_string(tag)
        self._address_size = -1
        self._tag_start = -1
        self._head = b""

    def write(self, delivery_tag: int, redelivered: bool, message: Message) -> None:
        address, last = message.address.encoded, delivery_tag & 255
        if len(address) != self._address_size or delivery_tag - last != self._tag_start:
            self._prepare(len(address), delivery_tag - last)
        frame = b"%b%b%b%b" % (self._head, _TAG_ENDS[2 * last + redelivered], address, END)
        self._content.write(frame, message)

    def _prepare(self, address_size: int, tag_start: int) -> None:
        """The frame up to the last byte of the delivery tag."""
        size = 13 + len(self._tag) + address_size
        head = frames.pack_method_head(frames.METHOD, self._channel, size, frames.DELIVER)
        self._head = head + self._tag + tag_start.to_bytes(8, "big")[:7]
        self._address_size, self._tag_start = address_size, tag_start
