"""The table `cmsgpack`."""

import ctypes
from typing import Any, Final

import msgpack

from leveret.protocols.resp.scripts.state import (
    MAX_RESULTS,
    Functions,
    Misuse,
    State,
    decodable,
    text_argument,
    truncate,
    type_of,
    whole_argument,
)

MAX_DEPTH: Final = 16  # A table that lies deeper is packed as nil.


class Packing:
    def __init__(self, state: State) -> None:
        self._state = state
        self._packer = msgpack.Packer(use_bin_type=False)
        self._short_packer = msgpack.Packer(use_single_float=True)

    def pack(self, *arguments: Any) -> bytes:
        if not arguments:
            raise Misuse("bad argument #0 to 'pack' (MessagePack pack needs input.)")
        parts: list[bytes] = []
        for value in arguments:
            self._add(parts, value, 0)
        return b"".join(parts)

    def _add(self, parts: list[bytes], value: Any, depth: int) -> None:
        if type_of(value) != "table" or depth == MAX_DEPTH:
            parts.append(self._plain(value))
            self._state.step(len(parts[-1]))
            return
        pairs = list(value.items())
        if all(type(key) is int and 0 < key <= len(pairs) for key, _ in pairs):
            parts.append(self._packer.pack_array_header(len(pairs)))
            items = [item for _, item in sorted(pairs)]
        else:
            parts.append(self._packer.pack_map_header(len(pairs)))
            items = [item for pair in pairs for item in pair]
        self._state.step()
        for item in items:
            self._add(parts, item, depth + 1)

    def _plain(self, value: Any) -> bytes:
        kind, packer = type_of(value), self._packer
        if kind == "string" and 32 <= len(value) < 256:
            return b"\xd9%c%b" % (len(value), value)  # msgpack has this form only for text.
        if kind == "number":
            number = float(value)
            value = int(number) if truncate(number) == number else number
            packer = self._short_packer if ctypes.c_float(number).value == number else packer
        return bytes(packer.pack(value if kind in ("string", "number", "boolean") else None))


class Unpacking:
    def __init__(self, state: State) -> None:
        self._state = state
        self._options = {
            "raw": True, "strict_map_key": False, "max_ext_len": 0, "ext_hook": _refuse,
            "list_hook": state.table, "object_pairs_hook": state.table_of_pairs,
        }  # fmt: skip

    def _some(self, data: bytes, offset: int, limit: int) -> tuple[int, list[Any]]:
        """With the offset after them, or -1 at the end."""
        if offset < 0 or limit < 0:
            raise Misuse(f"Invalid request to unpack with offset of {offset} and limit of {limit}.")
        if offset > len(data):
            raise Misuse(f"Start offset {offset} greater than input length {len(data)}.")
        rest = decodable(data[offset:])
        found: list[Any] = []
        unpacker = msgpack.Unpacker(max_buffer_size=len(rest) + 1, **self._options)
        unpacker.feed(rest)
        try:
            while unpacker.tell() < len(rest) and len(found) < min(limit, MAX_RESULTS):
                found.append(unpacker.unpack())
        except msgpack.OutOfData:
            raise Misuse("Missing bytes in input.") from None
        except ValueError:
            raise Misuse("Bad data format in input.") from None
        return -1 if unpacker.tell() == len(rest) else offset + unpacker.tell(), found

    def unpack(self, *arguments: Any) -> tuple[Any, ...]:
        data = decodable(text_argument(arguments, 0, "unpack"))
        try:
            return (msgpack.unpackb(data, **self._options),)
        except ValueError:  # It is not one whole value, and the slower way finds out what it is.
            return tuple(self._some(data, 0, MAX_RESULTS)[1])

    def unpack_one(self, *arguments: Any) -> tuple[Any, ...]:
        return self.unpack_limit(text_argument(arguments, 0, "unpack_one"), 1, *arguments[1:])

    def unpack_limit(self, *arguments: Any) -> tuple[Any, ...]:
        data, name = text_argument(arguments, 0, "unpack_limit"), "unpack_limit"
        has_offset = len(arguments) > 2 and arguments[2] is not None
        offset = whole_argument(arguments, 2, name) if has_offset else 0
        following, found = self._some(data, offset, whole_argument(arguments, 1, name))
        return following, *found


def _refuse(code: int, data: bytes) -> None:
    raise ValueError


def functions(state: State) -> Functions:
    unpacking = Unpacking(state)
    return {
        "pack": Packing(state).pack,
        "unpack": unpacking.unpack,
        "unpack_limit": unpacking.unpack_limit,
        "unpack_one": unpacking.unpack_one,
    }
