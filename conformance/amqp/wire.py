"""Frames to and from bytes.

pamqp supplies the method definitions only. Its codec hides the wire type of table values and
refuses the invalid input that many scenarios have to send.
"""

import re
import struct
from typing import Any, NamedTuple

from pamqp import commands

from conformance.amqp.notation import NUMBERS, Failure, Fields, Typed, to_bytes, to_text

METHOD, HEADER, BODY, HEARTBEAT, FRAME_END = 1, 2, 3, 8, 0xCE
FRAME_OVERHEAD = 8
PROTOCOL_HEADER = b"AMQP\x00\x00\x09\x01"
SCALARS = {"octet": ">B", "short": ">H", "long": ">I", "longlong": ">Q", "timestamp": ">Q"}
RESERVED = {"ticket", "out_of_band", "channel_id", "known_hosts"}
RENAMED = {"global_": "global", "exchange_type": "type", "message_type": "type"}


def layout(definition: Any) -> dict[str, str]:
    return {RENAMED.get(name, name): definition.amqp_type(name) for name in definition.__slots__}


class Method(NamedTuple):
    name: str
    number: int
    types: dict[str, str]
    synchronous: bool


def describe(definition: Any) -> Method:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "-", definition.name).lower()  # queue.declare-ok
    return Method(name, definition.index, layout(definition), bool(definition.valid_responses))


METHODS = {method.name: method for method in map(describe, commands.INDEX_MAPPING.values())}
METHODS_BY_NUMBER = {method.number: method for method in METHODS.values()}
PROPERTIES = layout(commands.Basic.Properties)
WITH_CONTENT = {"basic.deliver", "basic.get-ok", "basic.return"}


def sized(size_format: str, data: bytes) -> bytes:
    return struct.pack(size_format, len(data)) + data


def encode(kind: str, value: Any) -> bytes:
    if kind in SCALARS:
        return struct.pack(SCALARS[kind], value or 0)
    if kind == "table":
        pairs = (encode("shortstr", key) + encode_item(item) for key, item in (value or {}).items())
        return sized(">I", b"".join(pairs))
    return sized(">B" if kind == "shortstr" else ">I", to_bytes("" if value is None else value))


def encode_item(value: Any) -> bytes:
    match value:
        case None:
            return b"V"
        case bool():
            return b"t" + bytes([value])
        case int():
            return encode_item(Typed("i32", value))
        case Typed("dec", text):
            return b"D" + struct.pack(">BI", *map(int, text.split(":")))
        case Typed(kind, number):
            return NUMBERS[kind][0].encode() + struct.pack(NUMBERS[kind][1], number)
        case bytes():
            return b"x" + sized(">I", value)
        case list():
            return b"A" + sized(">I", b"".join(map(encode_item, value)))
        case dict():
            return b"F" + encode("table", value)
    return b"S" + encode("longstr", value)


def encode_method(name: str, fields: Fields) -> bytes:
    method = METHODS[name]
    if unknown := fields.keys() - method.types.keys():
        raise Failure(f"{name} has no field {min(unknown)}")
    data, bit = bytearray(struct.pack(">I", method.number)), 0
    for key, kind in method.types.items():
        if kind == "bit":
            data += b"" if bit else b"\0"
            data[-1] |= bool(fields.get(key)) << bit
            bit += 1
        else:
            data += encode(kind, fields.get(key))
            bit = 0
    return bytes(data)


def encode_header(body_size: int, properties: Fields) -> bytes:
    if unknown := properties.keys() - PROPERTIES.keys():
        raise Failure(f"there is no property {min(unknown)}")
    flags, data = 0, b""
    for position, (key, kind) in enumerate(PROPERTIES.items()):
        if key in properties:
            flags |= 0x8000 >> position
            data += encode(kind, properties[key])
    return struct.pack(">HHQH", 60, 0, body_size, flags) + data


def encode_frame(kind: int, channel: int, payload: bytes, end: int = FRAME_END) -> bytes:
    return struct.pack(">BH", kind, channel) + sized(">I", payload) + bytes([end])


class Reader:
    """Decodes one frame's payload."""

    def __init__(self, data: bytes) -> None:
        self.rest = data

    def take(self, size: int) -> bytes:
        if size > len(self.rest):
            raise Failure("the broker sent a frame that ends in the middle of a field")
        data, self.rest = self.rest[:size], self.rest[size:]
        return data

    def number(self, number_format: str) -> Any:
        return struct.unpack(number_format, self.take(struct.calcsize(number_format)))[0]

    def value(self, kind: str) -> Any:
        if kind in SCALARS:
            return self.number(SCALARS[kind])
        data = self.take(self.number(">B" if kind == "shortstr" else ">I"))
        if kind != "table":
            return to_text(data)
        inner = Reader(data)
        table: Fields = {}
        while inner.rest:
            key = inner.value("shortstr")
            table[f"{key} (again)" if key in table else key] = inner.item()
        return table

    def item(self) -> Any:
        match code := to_text(self.take(1)):
            case "V":
                return None
            case "t":
                return bool(self.number(">B"))
            case "I":
                return self.number(">i")
            case "D":
                return Typed("dec", f"{self.number('>B')}:{self.number('>I')}")
            case "S":
                return self.value("longstr")
            case "F":
                return self.value("table")
            case "x":
                return self.take(self.number(">I"))
            case "A":
                inner, items = Reader(self.take(self.number(">I"))), []
                while inner.rest:
                    items.append(inner.item())
                return items
        for kind, (known_code, number_format) in NUMBERS.items():
            if code == known_code:
                return Typed(kind, self.number(number_format))
        raise Failure(f"the broker sent the unknown table type {code!r}")

    def method(self) -> tuple[str, Fields]:
        method = METHODS_BY_NUMBER[self.number(">I")]
        fields, bits = {}, list[bool]()
        for key, kind in method.types.items():
            if kind == "bit" and not bits:
                octet = self.number(">B")
                bits = [bool(octet >> position & 1) for position in range(8)]
            fields[key] = bits.pop(0) if kind == "bit" else self.value(kind)
        return method.name, fields

    def header(self) -> tuple[int, Fields]:
        _, _, body_size, flags = struct.unpack(">HHQH", self.take(14))
        return body_size, {
            key: self.value(kind)
            for position, (key, kind) in enumerate(PROPERTIES.items())
            if flags & 0x8000 >> position
        }
