"""One Lua state, its limit on memory, and the values that cross into it."""

import math
from collections.abc import Callable
from typing import Any, Final

from lupa.lua51 import LuaRuntime, lua_type

from leveret.protocols.resp.numbers import read_double

MAX_MEMORY: Final = 256 * 1024 * 1024
# Kept free for what crosses over. lupa cannot recover from running out while it converts a value.
HEADROOM: Final = 4 * 1024 * 1024
TOO_MUCH_MEMORY: Final = f"the script needs more than the limit of {MAX_MEMORY} bytes of memory"
MAX_DECODED_BYTES: Final = 16 * 1024 * 1024
MAX_RESULTS: Final = 7000  # Lua's stack takes little more.
STEPS_PER_CHECK: Final = 1024

LuaTable = Any
Functions = dict[str, Callable[..., object]]


class Misuse(Exception):
    """An error that the script may catch."""


class Stopped(Exception):
    """One that it may not."""


def _no_attribute(*_: object) -> None:
    raise AttributeError


class State:
    def __init__(self, check: Callable[[], None]) -> None:
        """`check` is called during long work, and may raise Stopped."""
        self.runtime = LuaRuntime(
            encoding=None, register_eval=False, register_builtins=False, max_memory=0,
            attribute_filter=_no_attribute, unpack_returned_tuples=True, overflow_handler=float,
        )  # fmt: skip
        self.null = self.runtime.eval("newproxy()")
        self.check = check
        self._table_from = self.runtime.table_from
        self._steps = 0
        self._output = 0

    def used(self) -> int:
        return int(self.runtime.get_memory_used())

    def lift_limit(self) -> None:
        """Before Python makes or walks a table."""
        self._output = 0
        self.runtime.set_max_memory(0)

    def restore_limit(self, crossing: int) -> None:
        """`crossing` is the size of the strings that are about to be given to Lua."""
        self.runtime.set_max_memory(max(MAX_MEMORY, self.used() + crossing + HEADROOM))

    def step(self, size: int = 0) -> None:
        """For each value that is converted, with the bytes that it adds to an output."""
        self._steps += 1
        self._output += size + 8
        if self._output > MAX_MEMORY:
            raise Stopped(TOO_MUCH_MEMORY)
        if self._steps % STEPS_PER_CHECK == 0:
            if self.used() > MAX_MEMORY:
                raise Stopped(TOO_MUCH_MEMORY)
            self.check()

    def table(self, items: list[Any] | dict[Any, Any]) -> LuaTable:
        self.step()
        return self._table_from(items)

    def table_of_pairs(self, pairs: list[tuple[Any, Any]]) -> LuaTable:
        for key, _ in pairs:
            if key is None or (isinstance(key, float) and math.isnan(key)):
                raise Misuse(f"table index is {'nil' if key is None else 'NaN'}")
        return self.table(dict(pairs))


def type_of(value: object) -> str:
    """As Lua names it."""
    if isinstance(value, bytes):
        return "string"
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, (int, float)):
        return "number"
    return "nil" if value is None else lua_type(value) or "userdata"


def number_text(number: float) -> bytes:
    return b"%.14g" % number


def text_argument(arguments: tuple[Any, ...], index: int, function: str) -> bytes:
    value = arguments[index] if index < len(arguments) else None
    if isinstance(value, bytes):
        return value
    if type_of(value) != "number":
        raise _bad_argument(arguments, index, function, "string")
    return number_text(arguments[index])


def number_argument(arguments: tuple[Any, ...], index: int, function: str) -> float:
    value = arguments[index] if index < len(arguments) else None
    if isinstance(value, bytes) and not math.isnan(number := read_double(value.strip())):
        return number
    if type_of(value) != "number":
        raise _bad_argument(arguments, index, function, "number")
    return float(arguments[index])


def whole_argument(arguments: tuple[Any, ...], index: int, function: str) -> int:
    return truncate(number_argument(arguments, index, function))


def truncate(number: float) -> int:
    """As C makes a 64-bit integer of it on x86."""
    return int(number) if -(2.0**63) <= number < 2.0**63 else -(2**63)


def _bad_argument(arguments: tuple[Any, ...], index: int, function: str, wanted: str) -> Misuse:
    given = type_of(arguments[index]) if index < len(arguments) else "no value"
    return Misuse(f"bad argument #{index + 1} to '{function}' ({wanted} expected, got {given})")


def decodable(data: bytes) -> bytes:
    if len(data) > MAX_DECODED_BYTES:
        raise Misuse(f"a script may decode at most {MAX_DECODED_BYTES} bytes at once")
    return data
