"""Values as RabbitMQ's events have them, which is often as the text of an Erlang term."""

import re
import struct
from ipaddress import ip_address

from leveret.core.base.table import Table, decode_field, skip_field
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes

MAX_NESTING = 20
_ESCAPES = str.maketrans({'"': '\\"', "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"})
_PRINTABLE = re.compile(rb"[ -~\n\r\t]*")


def fit(value: object, depth: int = 0) -> object:
    """A parameter may hold any JSON, and a table cannot. What does not fit becomes text."""
    if isinstance(value, dict | list) and depth == MAX_NESTING:
        return "..."
    if isinstance(value, list):
        return [fit(item, depth + 1) for item in value]
    if isinstance(value, dict):
        fields = {_name(key): fit(item, depth + 1) for key, item in value.items()}
        return fields or []  # Erlang cannot tell an empty table from an empty list.
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    return "null" if value is None else value


def _name(key: str) -> str:
    return key.encode(errors="replace")[:SHORT_STRING_MAX].decode(errors="ignore")


def entries(table: Table) -> list[str]:
    return [f"{{{binary(to_bytes(name))},{_typed(field)}}}" for name, field in table.fields.items()]


def _typed(field: bytes) -> str:
    alone = Table()
    alone.fields[""] = field
    kind = alone.type_name("")
    if kind == "table":
        text = f"[{','.join(entries(Table.decode(field[5:])))}]"
    elif kind == "array":
        text = f"[{','.join(f'{{{_typed(item)}}}' for item in _items(field))}]"
    elif kind in ("longstr", "binary"):
        text = binary(field[5:])
    elif kind == "timestamp":
        text = str(int.from_bytes(field[1:]))
    elif kind == "decimal":
        text = f"{{{field[1]},{int.from_bytes(field[2:])}}}"
    else:
        text = "undefined" if kind == "void" else str(decode_field(field)).lower()
    return f"{kind},{text}"


def _items(array: bytes) -> list[bytes]:
    items, at = [], 5
    while at < len(array):
        start, at = at, skip_field(array, at, 0)
        items.append(array[start:at])
    return items


def binary(data: bytes) -> str:
    if data and _PRINTABLE.fullmatch(data):
        return f'<<"{data.decode().translate(_ESCAPES)}">>'
    return f"<<{','.join(map(str, data))}>>"


def address(host: str) -> str:
    packed = ip_address(host).packed
    parts = packed if len(packed) == 4 else struct.unpack(">8H", packed)
    return f"{{{','.join(map(str, parts))}}}"
