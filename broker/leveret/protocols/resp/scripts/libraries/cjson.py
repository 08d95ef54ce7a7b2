"""The table `cjson`. Its settings last for one script."""

import json
import math
import re
from functools import partial
from typing import Any, Final

from leveret.core.base.text import to_text
from leveret.protocols.resp.scripts.state import (
    Functions,
    LuaTable,
    Misuse,
    State,
    decodable,
    text_argument,
    type_of,
    whole_argument,
)

MAX_DEPTH: Final = 200
_DEFAULTS: Final[dict[str, tuple[int, ...]]] = {
    "decode_array_with_array_mt": (False,),
    "decode_invalid_numbers": (True,),
    "decode_max_depth": (MAX_DEPTH,),
    "encode_invalid_numbers": (False,),
    "encode_keep_buffer": (True,),  # No script can tell.
    "encode_max_depth": (MAX_DEPTH,),
    "encode_number_precision": (14,),
    "encode_sparse_array": (False, 2, 10),  # Whether it becomes an object, a ratio, a safe length.
}
_SPECIAL: Final = re.compile(rb'[\x00-\x1f"/\\\x7f]')
_ESCAPES: Final = {
    b"\b": b"\\b", b"\t": b"\\t", b"\n": b"\\n", b"\f": b"\\f", b"\r": b"\\r", b'"': b'\\"',
    b"/": b"\\/", b"\\": b"\\\\",
}  # fmt: skip
_DECODER: Final = json.JSONDecoder(strict=False, parse_int=float)


def _escape(match: re.Match[bytes]) -> bytes:
    return _ESCAPES.get(match[0]) or b"\\u%04x" % match[0][0]


class Cjson:
    def __init__(self, state: State) -> None:
        self._state = state
        self._settings = _DEFAULTS
        self._mark = state.runtime.eval(
            "function(t) return setmetatable(t, {__is_cjson_array = true}) end"
        )
        self._is_marked = state.runtime.eval(
            "function(t) local meta = getmetatable(t) "
            "return type(meta) == 'table' and rawget(meta, '__is_cjson_array') == true end"
        )

    def reset(self) -> None:
        self._settings = _DEFAULTS

    def functions(self) -> Functions:
        settings: Functions = {name: partial(self._configure, name) for name in _DEFAULTS}
        return settings | {"decode": self.decode, "encode": self.encode}

    def _configure(self, name: str, *arguments: Any) -> tuple[int, ...]:
        values = list(self._settings[name])
        for index, given in enumerate(arguments[: len(values)]):
            if given is not None and isinstance(values[index], bool):
                if not isinstance(given, bool) and given not in (b"on", b"off"):
                    raise Misuse(f"bad argument #{index + 1} to '{name}' (invalid option)")
                values[index] = given in (True, b"on")
            elif given is not None:
                values[index] = whole_argument(arguments, index, name)
                if values[index] < 0 or (name.endswith("precision") and values[index] > 14):
                    raise Misuse(f"bad argument #{index + 1} to '{name}' (out of range)")
        self._settings = self._settings | {name: tuple(values)}
        return self._settings[name]

    def _setting(self, name: str) -> int:
        return self._settings[name][0]

    # Encoding.

    def encode(self, *arguments: Any) -> bytes:
        if len(arguments) != 1:
            raise Misuse("bad argument #1 to 'encode' (expected 1 argument)")
        return self._encoded(arguments[0], 1)

    def _encoded(self, value: Any, depth: int) -> bytes:
        kind = type_of(value)
        if kind == "table":
            if depth > min(self._setting("encode_max_depth"), MAX_DEPTH):
                raise Misuse(f"Cannot serialise, excessive nesting ({depth})")
            self._state.step()
            return self._table(value, depth + 1)
        if kind == "string":
            text = b'"%b"' % _SPECIAL.sub(_escape, decodable(value))
        elif kind == "number":
            text = self._number(float(value))
        elif kind == "boolean":
            text = b"true" if value else b"false"
        elif kind in ("nil", "userdata"):
            text = b"null"
        else:
            raise Misuse(f"Cannot serialise {kind}: type not supported")
        self._state.step(len(text))
        return text

    def _number(self, number: float) -> bytes:
        if not math.isfinite(number) and not self._setting("encode_invalid_numbers"):
            raise Misuse("Cannot serialise number: must not be NaN or Inf")
        return format(number, f".{self._setting('encode_number_precision')}g").encode()

    def _table(self, table: LuaTable, depth: int) -> bytes:
        pairs = list(table.items())
        length = self._array_length([key for key, _ in pairs])
        if length or (not pairs and self._is_marked(table)):
            items = dict(pairs)
            encoded = [self._encoded(items.get(index + 1), depth) for index in range(length)]
            return b"[%b]" % b",".join(encoded)
        encoded = [self._key(key) + b":" + self._encoded(item, depth) for key, item in pairs]
        return b"{%b}" % b",".join(encoded)

    def _array_length(self, keys: list[Any]) -> int:
        """0 for an object."""
        if not keys or not all(type(key) is int and key > 0 for key in keys):
            return 0
        converts, ratio, safe = self._settings["encode_sparse_array"]
        length: int = max(keys)
        if ratio == 0 or length <= max(len(keys) * ratio, safe):
            return length
        if not converts:
            raise Misuse("Cannot serialise table: excessively sparse array")
        return 0

    def _key(self, key: Any) -> bytes:
        kind = type_of(key)
        if kind not in ("string", "number"):
            raise Misuse(f"Cannot serialise {kind}: table key must be a number or string")
        return self._encoded(key if kind == "string" else self._number(float(key)), 0)

    # Decoding.

    def decode(self, *arguments: Any) -> object:
        if len(arguments) != 1:
            raise Misuse("bad argument #1 to 'decode' (expected 1 argument)")
        text = to_text(decodable(text_argument(arguments, 0, "decode")))
        try:
            return self._decoded(_DECODER.decode(text), 1)
        except json.JSONDecodeError as fault:
            raise Misuse(f"Invalid JSON: {fault.msg} at character {fault.pos + 1}") from None
        except UnicodeEncodeError:
            raise Misuse("Invalid JSON: invalid unicode escape code") from None
        except RecursionError:
            raise Misuse(f"Found too many nested data structures ({MAX_DEPTH + 1})") from None

    def _decoded(self, value: object, depth: int) -> object:
        state = self._state
        if isinstance(value, str):
            return value.encode(errors="surrogateescape")
        if (
            isinstance(value, float)
            and not math.isfinite(value)
            and not self._setting("decode_invalid_numbers")
        ):
            raise Misuse("Invalid JSON: invalid number")
        if not isinstance(value, (list, dict)):
            return state.null if value is None else value
        if depth > min(self._setting("decode_max_depth"), MAX_DEPTH):
            raise Misuse(f"Found too many nested data structures ({depth})")
        if isinstance(value, dict):
            return state.table(
                {
                    self._decoded(key, 0): self._decoded(item, depth + 1)
                    for key, item in value.items()
                }
            )
        table = state.table([self._decoded(item, depth + 1) for item in value])
        return self._mark(table) if self._setting("decode_array_with_array_mt") else table
