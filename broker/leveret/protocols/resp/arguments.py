"""Reads a command's arguments as strictly as Redis does."""

import math
import re
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.keys.streams import MAX_ID
from leveret.protocols.resp.numbers import NOT_DIGITS, read_digits, read_double
from leveret.protocols.resp.replies import error, syntax_error

NOT_AN_INTEGER: Final = "value is not an integer or out of range"
NOT_A_FLOAT: Final = "value is not a valid float"
LARGEST: Final = 2**63 - 1
SEQUENCE_MASK: Final = 2**64 - 1

_INTEGER: Final = re.compile(rb"0|-?[1-9][0-9]{0,18}")
_ID: Final = re.compile(rb"\+?([0-9]{1,40})(?:-\+?([0-9]{1,40}))?")


def is_integer(text: bytes) -> bool:
    return _INTEGER.fullmatch(text) is not None and -LARGEST - 1 <= int(text) <= LARGEST


def integer(text: bytes, complaint: str = NOT_AN_INTEGER, lowest: int = -LARGEST - 1) -> int:
    usual: int = read_digits(text)  # The pattern is costly.
    if usual != NOT_DIGITS and usual >= lowest and (len(text) == 1 or text[0] != ord("0")):
        return usual
    if _INTEGER.fullmatch(text) is None or not lowest <= (number := int(text)) <= LARGEST:
        raise error(complaint)
    return number


def within(text: bytes, lowest: int, highest: int, complaint: str = NOT_AN_INTEGER) -> int:
    number = integer(text, complaint)
    if lowest <= number <= highest:
        return number
    bounds = f"value is out of range, value must between {lowest} and {highest}"
    raise error(bounds if complaint == NOT_AN_INTEGER else complaint)


def symmetric(text: bytes) -> int:
    """One that can be negated."""
    return within(text, -LARGEST, LARGEST)


def positive(text: bytes) -> int:
    return integer(text, "value is out of range, must be positive", 0)


def double(text: bytes, complaint: str = NOT_A_FLOAT) -> float:
    number = read_double(text)
    if math.isnan(number):
        raise error(complaint)
    return number


def span(first: int, last: int, length: int) -> tuple[int, int]:
    """Redis's two inclusive indexes, as a start and an exclusive end."""
    start = max(0, first + length if first < 0 else first)
    end = min(length, (last + length if last < 0 else last) + 1)
    return (start, end) if start < end else (0, 0)


def side(text: bytes) -> bool:
    """True for the left."""
    if text.lower() not in (b"left", b"right"):
        raise syntax_error()
    return text.lower() == b"left"


def seconds_timeout(text: bytes) -> int:
    seconds = double(text, "timeout is not a float or out of range")
    if seconds * 1000 > LARGEST:
        raise error("timeout is out of range")
    return timeout(math.ceil(max(seconds * 1000, -1.0)))


def timeout(milliseconds: int) -> int:
    if milliseconds < 0:
        raise error("timeout is negative")
    return min(milliseconds, NEVER) or NEVER


def maybe_id(text: bytes, missing_sequence: int = 0) -> int | None:
    match = _ID.fullmatch(text)
    if match is None:
        return None
    time, sequence = int(match[1]), int(match[2] or missing_sequence)
    return time << 64 | sequence if max(time, sequence) <= SEQUENCE_MASK else None


def entry_id(text: bytes, missing_sequence: int = 0) -> int:
    found = maybe_id(text, missing_sequence)
    if found is None:
        raise error("Invalid stream ID specified as stream command argument")
    return found


def start_id(text: bytes) -> int:
    return _bound(text, "start", 0, 1)


def end_id(text: bytes) -> int:
    return _bound(text, "end", SEQUENCE_MASK, -1)


def _bound(text: bytes, which: str, missing_sequence: int, inwards: int) -> int:
    """One end of a range: an id, `-`, `+`, or `(id` to leave that id out."""
    if text in (b"-", b"+"):
        return 0 if text == b"-" else MAX_ID
    found = entry_id(text.removeprefix(b"("), missing_sequence)
    if text.startswith(b"("):
        found += inwards
        if not 0 <= found <= MAX_ID:
            raise error(f"invalid {which} ID for the interval")
    return found


def show_id(value: int) -> bytes:
    return b"%d-%d" % (value >> 64, value & SEQUENCE_MASK)


class Options:
    """Walks through a command's optional words."""

    def __init__(self, words: list[bytes], start: int) -> None:
        self._words = words
        self.at = start

    def left(self) -> int:
        return len(self._words) - self.at

    def take(self, word: bytes, values: int = 0) -> bool:
        """If `word` comes next, with enough after it, move past it."""
        found = self.left() > values and self._words[self.at].lower() == word
        self.at += found
        return found

    def value(self) -> bytes:
        self.at += 1
        return self._words[self.at - 1]
