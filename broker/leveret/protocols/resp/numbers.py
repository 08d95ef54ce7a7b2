"""Floating-point numbers as Redis reads and writes them."""

import math
import re
from decimal import Decimal
from fractions import Fraction
from typing import Final

from mypy_extensions import i64

LARGEST_WHOLE: Final = 2.0**62  # A larger one is not shown to its last digit.
FEW_DIGITS: Final = 18  # So many fit in a machine's integer.
NOT_DIGITS: Final = -1
MAX_DIGITS: Final = 5 * 1024
# INCRBYFLOAT works in the long double of x86.
LONG_MANTISSA_BITS: Final = 64
LONG_DECIMALS: Final = 17
LONG_EXPONENT: Final = 4932
LONG_LARGEST: Final = Fraction(10) ** LONG_EXPONENT

_DECIMAL: Final = re.compile(rb"[+-]?([0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eE][+-]?[0-9]{1,9})?")
_HEXADECIMAL: Final = re.compile(
    rb"(?i)[+-]?0x[0-9a-f]{1,99}(\.[0-9a-f]{0,99})?(p[+-]?[0-9]{1,2})?"
)
_INFINITY: Final = re.compile(rb"(?i)[+-]?inf(inity)?")


def read_digits(text: bytes) -> i64:
    """Most numbers are a few digits and no more. Compiled, this loop beats `int` and `float`."""
    size: i64 = len(text)
    if not 0 < size <= FEW_DIGITS:
        return NOT_DIGITS
    number: i64 = 0
    for at in range(size):
        digit: i64 = text[at] - ord("0")
        if not 0 <= digit <= 9:
            return NOT_DIGITS
        number = number * 10 + digit
    return number


def read_double(text: bytes) -> float:
    """NaN if it is none, or if it is too large or too small for one."""
    whole = read_digits(text)
    if whole != NOT_DIGITS:
        return float(whole)
    match = _DECIMAL.fullmatch(text)
    if match is not None:
        number = float(text)
        is_lost = math.isinf(number) or (number == 0 and match[1].strip(b"0.") != b"")
        return math.nan if is_lost else number
    if _HEXADECIMAL.fullmatch(text):
        return float.fromhex(text.decode())
    return float(text) if _INFINITY.fullmatch(text) else math.nan


def read_any_double(text: bytes) -> float:
    """The end of a range is read less strictly."""
    stripped = text.lstrip()
    if stripped.isdigit() or _DECIMAL.fullmatch(stripped):
        return float(stripped)
    return read_double(stripped) if text else 0.0


def show_double(number: float) -> bytes:
    """With the fewest digits that tell it from its neighbours."""
    if -LARGEST_WHOLE <= number <= LARGEST_WHOLE and number == int(number):
        return b"%d" % int(number) if number or math.copysign(1.0, number) > 0 else b"-0"
    if not math.isfinite(number) or (1e-3 <= abs(number) < 1e4):
        return repr(number).encode()
    exact = Decimal(repr(number)).normalize()
    _, digits, exponent = exact.as_tuple()
    assert isinstance(exponent, int)
    is_plain = -7 < exponent < 8 or (exponent < 0 and abs(exponent + len(digits) - 1) < 4)
    return format(exact, "f" if is_plain else "e").encode()


def read_long_double(text: bytes) -> Fraction | float:
    """A float if it is infinite, and NaN if it is none."""
    if len(text) >= MAX_DIGITS or not _DECIMAL.fullmatch(text):
        number = read_double(text) if len(text) < MAX_DIGITS else math.nan
        return Fraction(number) if math.isfinite(number) else number
    exact = Decimal(text.decode())
    if not exact:
        return Fraction()
    return to_long_double(Fraction(exact)) if abs(exact.adjusted()) < LONG_EXPONENT else math.nan


def show_long_double(number: Fraction) -> bytes:
    scaled = round(to_long_double(number) * 10**LONG_DECIMALS)
    sign, digits, _ = Decimal(scaled).as_tuple()
    plain = format(Decimal((sign, digits, -LONG_DECIMALS)), "f")
    return plain.rstrip("0").removesuffix(".").encode()


def to_long_double(number: Fraction) -> Fraction:
    magnitude = number.numerator.bit_length() - number.denominator.bit_length()
    magnitude += abs(number) >= Fraction(2) ** magnitude
    unit = Fraction(2) ** (magnitude - LONG_MANTISSA_BITS)
    return round(number / unit) * unit
