"""AMQP field tables. A field stays encoded until it is read, so editing one disturbs no other."""

import struct
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Final

from leveret.core.base.text import long_string, read_long, short_string, to_bytes, to_text

MAX_DEPTH: Final = 100

_NUMBERS: Final = {
    b"b": ">b", b"B": ">B", b"s": ">h", b"U": ">h", b"u": ">H", b"I": ">i", b"i": ">I",
    b"l": ">q", b"L": ">q", b"f": ">f", b"d": ">d", b"t": ">?", b"T": ">Q",
}  # fmt: skip
# As RabbitMQ names them in its error messages.
_TYPE_NAMES: Final = {
    b"b": "byte", b"B": "unsignedbyte", b"s": "short", b"U": "short", b"u": "unsignedshort",
    b"I": "signedint", b"i": "unsignedint", b"l": "long", b"L": "long", b"f": "float",
    b"d": "double", b"t": "bool", b"T": "timestamp", b"D": "decimal", b"V": "void",
    b"S": "longstr", b"x": "binary", b"A": "array", b"F": "table",
}  # fmt: skip
_VARIABLE: Final = 254
_UNKNOWN: Final = 255
_ARRAY: Final = 65
_TABLE: Final = 70
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_LAST_DATE: Final = 253_402_300_799


def _width(code: bytes) -> int:
    if code in _NUMBERS:
        return struct.calcsize(_NUMBERS[code])
    return {b"V": 0, b"D": 5}.get(code, _VARIABLE if code in _TYPE_NAMES else _UNKNOWN)


_WIDTHS: Final = bytes([_width(bytes([code])) for code in range(256)])


def skip_field(data: bytes, at: int, depth: int) -> int:
    """Check the field at `at` and return where it ends. Raises ValueError or IndexError."""
    code = data[at]
    width = _WIDTHS[code]
    if width == _UNKNOWN:
        raise ValueError(f"unknown field type {code:#04x}")
    if width != _VARIABLE:
        return at + 1 + width
    end = at + 5 + read_long(data, at + 1)
    if code in (_TABLE, _ARRAY):
        if depth == MAX_DEPTH:
            raise ValueError(f"tables and arrays are nested more than {MAX_DEPTH} deep")
        at += 5
        while at < end:
            at = skip_field(data, at + 1 + data[at] if code == _TABLE else at, depth + 1)
        if at != end:
            raise ValueError("a field overruns its table or array")
    return end


def decode_field(field: bytes) -> object:
    code = field[:1]
    if code == b"S":
        return to_text(field[5:])
    if code in _NUMBERS:
        number = struct.unpack_from(_NUMBERS[code], field, 1)[0]
        is_date = code == b"T" and number <= _LAST_DATE
        return _EPOCH + timedelta(seconds=number) if is_date else number
    if code == b"F":
        return Table.decode(field[5:]).to_dict()
    if code == b"A":
        return [decode_field(item) for item in split_array(field)]
    if code == b"D":
        return Decimal(read_long(field, 2)).scaleb(-field[1])
    return field[5:] if code == b"x" else None


def split_array(field: bytes) -> list[bytes]:
    items, at = [], 5
    while at < len(field):
        end = skip_field(field, at, 0)
        items.append(field[at:end])
        at = end
    return items


def encode_field(value: object) -> bytes:
    if value is None:
        return b"V"
    if isinstance(value, bool):
        return b"t\x01" if value else b"t\x00"
    if isinstance(value, int):
        if not -(2**63) <= value < 2**63:
            raise ValueError(f"{value} does not fit in 64 bits")
        return struct.pack(">cq", b"l", value)
    if isinstance(value, float):
        return struct.pack(">cd", b"d", value)
    if isinstance(value, str):
        return b"S" + long_string(to_bytes(value))
    if isinstance(value, bytes):
        return b"x" + long_string(value)
    if isinstance(value, datetime):
        return struct.pack(">cQ", b"T", int(value.timestamp()))
    if isinstance(value, Decimal):
        scale = max(0, -int(value.as_tuple().exponent))
        return struct.pack(">cBi", b"D", scale, int(value.scaleb(scale)))
    if isinstance(value, list | tuple):
        return b"A" + long_string(b"".join([encode_field(item) for item in value]))
    if isinstance(value, Mapping):
        return b"F" + long_string(Table.of(value).encode())
    raise ValueError(f"a table cannot hold a value of type {type(value).__name__}")


class Table:
    __slots__ = ("fields",)

    def __init__(self) -> None:
        self.fields: dict[str, bytes] = {}

    @staticmethod
    def decode(data: bytes) -> "Table":
        """Read a table that lacks its length prefix. Raises ValueError or IndexError."""
        table, at = Table(), 0
        while at < len(data):
            start = at + 1 + data[at]
            end = skip_field(data, start, 0)
            table.fields.setdefault(to_text(data[at + 1 : start]), data[start:end])
            at = end
        if at != len(data):
            raise ValueError("a field overruns its table")
        return table

    @staticmethod
    def of(values: Mapping[str, object]) -> "Table":
        table = Table()
        for name, value in values.items():
            table.set(name, value)
        return table

    def encode(self) -> bytes:
        return b"".join([short_string(name) + field for name, field in self.fields.items()])

    def fingerprint(self) -> bytes:
        """The same for tables that differ only in the order of their fields."""
        return b"".join(sorted([short_string(name) + field for name, field in self.fields.items()]))

    def to_dict(self) -> dict[str, object]:
        return {name: decode_field(field) for name, field in self.fields.items()}

    def __contains__(self, name: str) -> bool:
        return name in self.fields

    def get(self, name: str) -> object:
        field = self.fields.get(name)
        return None if field is None else decode_field(field)

    def text(self, name: str) -> str | None:
        value = self.get(name)
        return value if isinstance(value, str) else None

    def texts(self, name: str) -> tuple[str, ...]:
        """The strings in an array, without its other items."""
        value = self.get(name)
        items = value if isinstance(value, list) else []
        return tuple([item for item in items if isinstance(item, str)])

    def integer(self, name: str) -> int | None:
        value = self.get(name)
        return value if isinstance(value, int) and not isinstance(value, bool) else None

    def type_name(self, name: str) -> str:
        return _TYPE_NAMES[self.fields[name][:1]]

    def set(self, name: str, value: object) -> None:
        short_string(name)  # Refuse a long name now, not when the table is sent or stored.
        self.fields[name] = encode_field(value)

    def discard(self, name: str) -> None:
        self.fields.pop(name, None)


def same_value(left: object, right: object) -> bool:
    """Integers are equal whatever their width, but never equal a float or a boolean."""
    return type(left) is type(right) and left == right
