"""The table `bit`: operations on 32 bits, with signed results."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from leveret.protocols.resp.scripts.state import Functions, number_argument

MASK = 0xFFFFFFFF


def _signed(bits: int) -> int:
    return ((bits & MASK) ^ 0x80000000) - 0x80000000


def _read(arguments: tuple[Any, ...], index: int, name: str) -> int:
    number = number_argument(arguments, index, name)
    return round(number) & MASK if math.isfinite(number) else 0


def _fold(name: str, operation: Callable[[int, int], int], *arguments: Any) -> int:
    return _signed(
        reduce(operation, [_read(arguments, at, name) for at in range(len(arguments) or 1)])
    )


def _shift(name: str, operation: Callable[[int, int], int], *arguments: Any) -> int:
    return _signed(operation(_read(arguments, 0, name), _read(arguments, 1, name) & 31))


def _tohex(*arguments: Any) -> bytes:
    """A negative count of digits asks for capitals."""
    count = _signed(_read(arguments, 1, "tohex")) if len(arguments) > 1 else 8
    digits = (b"%08x" % _read(arguments, 0, "tohex"))[max(0, 8 - abs(count)) :]
    return digits.upper() if count < 0 else digits


_FOLDS = {"band": operator.and_, "bor": operator.or_, "bxor": operator.xor}
_SHIFTS: dict[str, Callable[[int, int], int]] = {
    "arshift": lambda bits, count: _signed(bits) >> count,
    "lshift": operator.lshift,
    "rol": lambda bits, count: bits << count | bits >> (32 - count),
    "ror": lambda bits, count: bits >> count | bits << (32 - count),
    "rshift": operator.rshift,
}


def functions() -> Functions:
    return {
        **{name: partial(_fold, name, each) for name, each in _FOLDS.items()},
        **{name: partial(_shift, name, each) for name, each in _SHIFTS.items()},
        "bnot": lambda *given: _signed(~_read(given, 0, "bnot")),
        "bswap": lambda *given: _signed(
            int.from_bytes(_read(given, 0, "bswap").to_bytes(4), "little")
        ),
        "tobit": lambda *given: _signed(_read(given, 0, "tobit")),
        "tohex": _tohex,
    }
