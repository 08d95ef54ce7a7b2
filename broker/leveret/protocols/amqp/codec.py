"""Reads and writes every other method, by pamqp's definitions of their fields.

pamqp's own codec will not do: it refuses names that RabbitMQ takes, and alters tables.
"""

from typing import Any

from pamqp import base, commands

from leveret.core.base.errors import FrameError
from leveret.core.base.table import Table
from leveret.core.base.text import long_string, short_string, to_text
from leveret.protocols.amqp.frames import END, METHOD, pack_method_head

Method = type[base.Frame]

BY_ID: dict[int, Method] = dict(commands.INDEX_MAPPING)
_FIELDS = {
    method: [(name, method.amqp_type(name)) for name in method.__slots__]
    for method in BY_ID.values()
}
_WIDTHS = {"octet": 1, "short": 2, "long": 4, "longlong": 8}
_LENGTH_WIDTHS = {"shortstr": 1, "longstr": 4, "table": 4}


def fields_of(method: Method) -> list[tuple[str, str]]:
    """The name and the kind of each, without the obsolete `ticket`."""
    return [field for field in _FIELDS[method] if field[0] != "ticket"]


def decode(method: Method, payload: bytes) -> list[Any]:
    """The fields in their order, without the obsolete `ticket`. `payload` follows the id."""
    values: list[Any] = []
    at = bit = 0
    try:
        for name, kind in _FIELDS[method]:
            value: object
            if kind == "bit":
                at += bit == 0
                value = bool(payload[at - 1] >> bit & 1)
                bit += 1
            else:
                value, at = _decode_value(kind, payload, at)
            if name != "ticket":
                values.append(value)
    except IndexError:
        raise FrameError(f"{method.name} is cut short") from None
    except ValueError as error:
        raise FrameError(f"{method.name} has a malformed table: {error}") from None
    if at != len(payload):
        raise FrameError(f"{method.name} has {len(payload)} bytes of fields in place of {at}")
    return values


def _decode_value(kind: str, payload: bytes, at: int) -> tuple[object, int]:
    start = at + (_WIDTHS.get(kind) or _LENGTH_WIDTHS[kind])
    number = int.from_bytes(payload[at:start], "big")
    if kind in _WIDTHS:
        return number, start
    data = payload[start : start + number]
    value = to_text(data) if kind == "shortstr" else Table.decode(data) if kind == "table" else data
    return value, start + number


def encode(channel: int, method: Method, *values: Any) -> bytes:
    """A whole frame, from the fields as `decode` gives them."""
    parts = [b"\0\0"] if "ticket" in method.__slots__ else []
    bit = 0
    for (_, kind), value in zip(fields_of(method), values, strict=True):
        if kind == "bit":
            parts.append(bytes([(parts.pop()[0] if bit else 0) | value << bit]))
            bit += 1
        elif kind == "shortstr":
            parts.append(short_string(value))
        elif kind in _LENGTH_WIDTHS:
            parts.append(long_string(value.encode() if kind == "table" else value))
        else:
            parts.append(value.to_bytes(_WIDTHS[kind], "big"))
    payload = b"".join(parts)
    return pack_method_head(METHOD, channel, 4 + len(payload), method.index) + payload + END


def method_of(method_id: int) -> Method:
    method = BY_ID.get(method_id)
    if method is None:
        raise FrameError(f"unknown method {method_id & 0xFFFF} of class {method_id >> 16}")
    return method
