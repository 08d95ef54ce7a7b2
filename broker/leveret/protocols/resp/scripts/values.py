"""Turns a command's reply into a Lua value, and a script's result into a reply."""

from io import BytesIO
from typing import Any, Final

from leveret.protocols.resp.numbers import show_double
from leveret.protocols.resp.replies import Pairs, encode
from leveret.protocols.resp.scripts.state import LuaTable, State, truncate, type_of

MAX_DEPTH: Final = 100
PLAIN_BYTES: Final = 16 * 1024
PLAIN_ITEMS: Final = 128


def is_plain(reply: object) -> bool:
    """Such a value can cross into Lua as it is, in the memory that is kept free."""
    return isinstance(reply, int) or (isinstance(reply, bytes) and len(reply) <= PLAIN_BYTES)


def plain_items(reply: object) -> list[object] | None:
    """Those of a short array of plain values. Lua makes its table faster than Python can."""
    if isinstance(reply, Pairs) and 2 * len(reply.pairs) <= PLAIN_ITEMS:
        items = [item for pair in reply.pairs for item in pair]
    elif isinstance(reply, list) and len(reply) <= PLAIN_ITEMS:
        items = [False if item is None else item for item in reply]
    else:
        return None
    return items if all(is_plain(item) for item in items) else None


def to_lua(state: State, reply: object, resp3: bool) -> object:
    return _read(state, BytesIO(encode(reply, resp3)))


def _read(state: State, stream: BytesIO) -> object:
    line = stream.readline()
    kind, text = line[:1], line[1:-2]
    if kind == b":":
        return int(text)
    if kind == b"+":
        return state.table({b"ok": text})
    if kind == b",":
        return state.table({b"double": float(text)})
    if kind == b"_" or text == b"-1":
        return None if kind == b"_" else False
    if kind == b"$":
        return stream.read(int(text) + 2)[:-2]
    if kind == b"=":
        data = stream.read(int(text) + 2)
        return _tagged(state, b"verbatim_string", [(b"format", data[:3]), (b"string", data[4:-2])])
    if kind == b"%":
        pairs = [(_read(state, stream), _read(state, stream)) for _ in range(int(text))]
        return _tagged(state, b"map", pairs)
    items = [_read(state, stream) for _ in range(int(text))]
    return (
        _tagged(state, b"set", [(each, True) for each in items])
        if kind == b"~"
        else state.table(items)
    )


def _tagged(state: State, tag: bytes, pairs: list[tuple[Any, Any]]) -> LuaTable:
    return state.table({tag: state.table_of_pairs(pairs)})


def _one_line(text: bytes) -> bytes:
    return text.replace(b"\r", b" ").replace(b"\n", b" ")


class Result:
    """Tables are read past their metatables, so no code of the script's runs meanwhile."""

    def __init__(self, state: State, resp3: bool, has_booleans: bool) -> None:
        """`resp3` is what the client speaks. A script has booleans once it has chosen RESP3."""
        self.parts: list[bytes] = []
        self._state = state
        self._resp3 = resp3
        self._has_booleans = has_booleans

    def add(self, value: object, depth: int) -> None:
        if isinstance(value, bool):
            self._put(self._boolean(value))
        elif isinstance(value, (int, float)):
            self._put(b":%d\r\n" % truncate(float(value)))
        elif isinstance(value, bytes):
            self._put(encode(value, False))
        elif type_of(value) != "table":
            self._put(encode(None, self._resp3))
        elif depth == MAX_DEPTH:
            self._put(b"-ERR reached lua stack limit\r\n")
        else:
            self._add_table(_fields(value), depth + 1)

    def _put(self, part: bytes) -> None:
        self._state.step(len(part) + 32)
        self.parts.append(part)

    def _boolean(self, value: bool) -> bytes:
        if self._has_booleans and self._resp3:
            return b"#t\r\n" if value else b"#f\r\n"
        return encode(int(value) if value or self._has_booleans else None, self._resp3)

    def _add_table(self, fields: dict[Any, Any], depth: int) -> None:
        single = self._single(fields)
        if single:
            self._put(single)
            return
        if type_of(fields.get(b"map")) == "table":
            items = [item for pair in fields[b"map"].items() for item in pair]
            head = b"%%%d\r\n" % (len(items) // 2)
        elif type_of(fields.get(b"set")) == "table":
            items = list(fields[b"set"].keys())
            head = b"~%d\r\n" % len(items)
        else:
            items, head = [], b""
            while len(items) + 1 in fields:
                items.append(fields[len(items) + 1])
        self._put(head if head and self._resp3 else b"*%d\r\n" % len(items))
        for item in items:
            self.add(item, depth)

    def _single(self, fields: dict[Any, Any]) -> bytes:
        """The reply for a table that stands for one value, if it does."""
        if isinstance(text := fields.get(b"err"), bytes):
            return b"-%b\r\n" % _one_line(text.removeprefix(b"-"))
        if isinstance(text := fields.get(b"ok"), bytes):
            return b"+%b\r\n" % _one_line(text)
        if type_of(fields.get(b"double")) == "number":
            return self._either(b",", show_double(float(fields[b"double"])))
        if isinstance(text := fields.get(b"big_number"), bytes):
            return self._either(b"(", _one_line(text))
        if type_of(fields.get(b"verbatim_string")) == "table":
            inner = _fields(fields[b"verbatim_string"])
            kind, text = inner.get(b"format"), inner.get(b"string")
            if isinstance(kind, bytes) and isinstance(text, bytes):
                marked = b"=%d\r\n%b:%b\r\n" % (len(text) + 4, kind[:3].ljust(3), text)
                return marked if self._resp3 else encode(text, False)
        return b""

    def _either(self, mark: bytes, text: bytes) -> bytes:
        return b"%b%b\r\n" % (mark, text) if self._resp3 else encode(text, False)


def _fields(table: LuaTable) -> dict[Any, Any]:
    return dict(table.items())
