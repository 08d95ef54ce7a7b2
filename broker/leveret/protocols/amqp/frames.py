"""Frame constants, and the frames that are written by hand because every message needs them."""

import struct
from typing import Final

METHOD: Final = 1
HEADER: Final = 2
BODY: Final = 3
HEARTBEAT: Final = 8
FRAME_END: Final = 0xCE
HEAD_SIZE: Final = 7
OVERHEAD: Final = 8
MIN_FRAME_MAX: Final = 4096

BASIC_CLASS: Final = 60
PUBLISH: Final = 60 << 16 | 40
DELIVER: Final = 60 << 16 | 60
ACK: Final = 60 << 16 | 80
NACK: Final = 60 << 16 | 120

PROTOCOL_HEADER: Final = b"AMQP\x00\x00\x09\x01"
HEARTBEAT_FRAME: Final = b"\x08\x00\x00\x00\x00\x00\x00\xce"
END: Final = b"\xce"

# For plain Python only. Compiled, indexing the bytes beats a call into struct.
unpack_head: Final = struct.Struct(">BHI").unpack_from
unpack_class_and_size: Final = struct.Struct(">H2xQ").unpack_from
unpack_method_id: Final = struct.Struct(">I").unpack_from
unpack_tag: Final = struct.Struct(">Q").unpack_from

pack_method_head: Final = struct.Struct(">BHII").pack
_pack_header_head: Final = struct.Struct(">BHIHHQ").pack
_pack_head: Final = struct.Struct(">BHI").pack
_pack_confirm: Final = struct.Struct(">BHIIQ?B").pack


def header_head(channel: int, properties_size: int, body_size: int) -> bytes:
    """A content header, up to its properties."""
    return _pack_header_head(HEADER, channel, 12 + properties_size, BASIC_CLASS, 0, body_size)


def body_head(channel: int, size: int) -> bytes:
    return _pack_head(BODY, channel, size)


def publish_frame(channel: int, address: bytes, mandatory: bool) -> bytes:
    head = pack_method_head(METHOD, channel, 7 + len(address), PUBLISH)
    return head + b"\0\0" + address + bytes([mandatory]) + END


def confirm_frame(channel: int, method: int, tag: int, multiple: bool) -> bytes:
    return _pack_confirm(METHOD, channel, 13, method, tag, multiple, FRAME_END)


IS_COMPILED: Final = not hasattr(confirm_frame, "__code__")
