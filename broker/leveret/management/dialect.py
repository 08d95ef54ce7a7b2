"""How the web page talks to the API, so that no name or value changes on the way.

It is no part of the public surface. `page/base/api.js` and `exact.js` are its other half.
"""

import struct
from collections.abc import Callable
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.table import Table, encode_field
from leveret.operations.jsonify import to_json

HEADER = "X-Leveret-Page"
# Begins a string that stands for another type. No bytes decode to this character.
MARK = "\ud800"
_READERS: dict[str, Callable[[str], object]] = {
    "bytes": bytes.fromhex,
    "time": lambda text: datetime.fromtimestamp(int(text), UTC),
    "decimal": Decimal,
    "float": float,
}
_HOLDING_TABLES = ("arguments", "headers", "properties")


def read_name(segment: str) -> str:
    """It has `_` in front, and `~` for `%`: browsers resolve `..`, and proxies decode `%2F`."""
    return unquote(segment.removeprefix("_").replace("~", "%"), errors="surrogateescape")


def to_marked_json(value: object) -> str:
    return to_json(value, _marked)


def _marked(value: object) -> object:
    match value:
        case Table():
            return value.to_dict()
        case bytes():
            return f"{MARK}bytes:{value.hex()}"
        case datetime():
            return f"{MARK}time:{int(value.timestamp())}"
        case Decimal() | float():
            return f"{MARK}{type(value).__name__.lower()}:{value}"
    raise TypeError(f"{type(value).__name__} has no JSON form")


def read_marked(body: dict[str, Any]) -> dict[str, Any]:
    try:
        return body | {key: _unmarked(body[key]) for key in _HOLDING_TABLES if key in body}
    except (ValueError, KeyError, ArithmeticError, OSError, RecursionError, struct.error) as error:
        raise PreconditionFailed(f"a value does not fit its type: {error}") from None


def _unmarked(value: object) -> object:
    if isinstance(value, dict):
        return {key: _unmarked(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_unmarked(item) for item in value]
    if isinstance(value, str) and value.startswith(MARK):
        kind, _, text = value[1:].partition(":")
        value = _READERS[kind](text)
        encode_field(value)
    return value
