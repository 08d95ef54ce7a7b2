"""The table `struct`: values packed as a format says."""

import ctypes
import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import Any, Literal, NamedTuple

from leveret.protocols.resp.scripts.state import (
    Functions,
    Misuse,
    State,
    number_argument,
    text_argument,
    whole_argument,
)

SIZES = {"b": 1, "h": 2, "i": 4, "l": 8, "t": 8, "f": 4, "d": 8, "x": 1, "c": 1, "s": 0}
MAX_INTEGER_BYTES = 32
_OPTION = re.compile(r"([iIc!])([0-9]{0,9})|(.)", re.DOTALL)


class FormatItem(NamedTuple):
    letter: str
    size: int
    order: Literal["big", "little"]
    alignment: int

    def padding(self, offset: int) -> int:
        return 0 if self.letter in "cs" else -offset % min(self.size, self.alignment)

    def float_format(self) -> str:
        return (">" if self.order == "big" else "<") + self.letter


def _items(state: State, arguments: tuple[Any, ...], name: str) -> Iterator[FormatItem]:
    order: Literal["big", "little"] = "little"
    alignment = 1
    for match in _OPTION.finditer(text_argument(arguments, 0, name).decode("latin-1")):
        state.step()
        letter, digits = match[1] or match[3], match[2]
        if letter in "<>":
            order = "big" if letter == ">" else "little"
        elif letter == "!":
            if (alignment := int(digits or 8)).bit_count() != 1:
                raise Misuse(f"alignment {alignment} is not a power of 2")
        elif letter in "bBhHiIlLTfdxcs":
            size = int(digits or SIZES[letter.lower()])
            if letter in "iI" and not 0 < size <= MAX_INTEGER_BYTES:
                raise Misuse(f"integral size {size} is not between 1 and {MAX_INTEGER_BYTES}")
            yield FormatItem(letter, size, order, alignment)
        elif letter != " ":
            raise Misuse(f"bad argument #1 to '{name}' (invalid format option '{letter}')")


def _pack_one(item: FormatItem, arguments: tuple[Any, ...], index: int) -> bytes:
    if item.letter in "cs":
        text = text_argument(arguments, index, "pack")
        if len(text) < item.size:
            raise Misuse(f"bad argument #{index + 1} to 'pack' (string too short)")
        return text + b"\0" if item.letter == "s" else text[: item.size or None]
    number = number_argument(arguments, index, "pack")
    if item.letter in "fd":
        rounded = ctypes.c_float(number).value if item.letter == "f" else number
        return struct.pack(item.float_format(), rounded)
    whole = int(number) if 0 <= number < 2.0**64 else whole_argument(arguments, index, "pack")
    return (whole % (1 << min(8 * item.size, 64))).to_bytes(item.size, item.order)


def _pack(state: State, *arguments: Any) -> bytes:
    packed, index = bytearray(), 0
    for item in _items(state, arguments, "pack"):
        index += item.letter != "x"
        part = b"\0" if item.letter == "x" else _pack_one(item, arguments, index)
        state.step(len(part))
        packed += bytes(item.padding(len(packed))) + part
    return bytes(packed)


def _unpack(state: State, *arguments: Any) -> tuple[Any, ...]:
    """The values, and then the position after them."""
    data = text_argument(arguments, 1, "unpack")
    at = whole_argument(arguments, 2, "unpack") - 1 if len(arguments) > 2 else 0
    if at < 0:
        raise Misuse("bad argument #3 to 'unpack' (offset must be 1 or greater)")
    found: list[Any] = []
    for item in _items(state, arguments, "unpack"):
        at, size = at + item.padding(at), item.size
        if item.letter == "s":
            if (size := data.find(b"\0", at) + 1 - at) <= 0:
                raise Misuse("unfinished string in data")
        elif size == 0 and (not found or not isinstance(size := found.pop(), int)):
            raise Misuse("format 'c0' needs a previous size")
        if size < 0 or at + size > len(data):
            raise Misuse("bad argument #2 to 'unpack' (data string too short)")
        part, at = data[at : at + size], at + size
        if item.letter in "cs":
            found.append(part[:-1] if item.letter == "s" else part)
        elif item.letter in "fd":
            found += struct.unpack(item.float_format(), part)
        elif item.letter != "x":
            found.append(int.from_bytes(part, item.order, signed=item.letter.islower()))
    return *found, at + 1


def _size(state: State, *arguments: Any) -> int:
    size = 0
    for item in _items(state, arguments, "size"):
        if item.size == 0:
            raise Misuse("bad argument #1 to 'size' (options 'c0' - 's' have undefined sizes)")
        size += item.padding(size) + item.size
    return size


def functions(state: State) -> Functions:
    return {
        "pack": partial(_pack, state),
        "size": partial(_size, state),
        "unpack": partial(_unpack, state),
    }
