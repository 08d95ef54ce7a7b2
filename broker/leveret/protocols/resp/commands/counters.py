"""Strings that hold numbers."""

import math
from fractions import Fraction
from functools import partial
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.keys.strings import String
from leveret.protocols.resp.arguments import (
    LARGEST,
    NOT_A_FLOAT,
    NOT_AN_INTEGER,
    Options,
    integer,
)
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.expiry import UNITS, read_time, set_expiry
from leveret.protocols.resp.commands.strings import create
from leveret.protocols.resp.numbers import (
    LONG_LARGEST,
    read_long_double,
    show_long_double,
    to_long_double,
)
from leveret.protocols.resp.replies import Raw, Varying, error, syntax_error
from leveret.protocols.resp.table import GROWS, Command

Number = int | Fraction | float  # A float is infinite.

# INCREX takes at most one word of each group.
_GROUPS: Final = {
    **dict.fromkeys([*UNITS, b"persist"], "lifetime"),
    **dict.fromkeys([b"byint", b"byfloat"], "step"),
    **{word: word.decode() for word in (b"lbound", b"ubound", b"saturate", b"enx")},
}
_BARE: Final = (b"persist", b"saturate", b"enx")


def long_double(text: bytes, complaint: str = NOT_A_FLOAT) -> Fraction | float:
    number = read_long_double(text)
    if isinstance(number, float) and math.isnan(number):
        raise error(complaint)
    return number


def add_integers(value: int, step: int) -> int:
    if not -LARGEST - 1 <= value + step <= LARGEST:
        raise error("increment or decrement would overflow")
    return value + step


def add_floats(value: Fraction | float, step: Fraction | float) -> bytes:
    if isinstance(value, float) or isinstance(step, float) or abs(value + step) > LONG_LARGEST:
        raise error("increment would produce NaN or Infinity")
    return show_long_double(value + step)


def _counter(client: RespClient, name: bytes) -> tuple[String | None, bytes]:
    client.require_key(name, "read")
    string = client.typed(String, name, "write")
    return string, b"0" if string is None else string.value()


def _store(client: RespClient, name: bytes, old: String | None, text: bytes, event: str) -> String:
    string = old or create(client, name)
    string.assign(text)
    string.changed(event)
    return string


def increment(sign: int, client: RespClient, words: list[bytes]) -> object:
    """INCR or DECR key, and INCRBY or DECRBY key step"""
    step = sign * integer(words[2]) if len(words) == 3 else sign
    if step > LARGEST:
        raise error("decrement would overflow")
    string, text = _counter(client, words[1])
    total = add_integers(integer(text), step)
    _store(client, words[1], string, b"%d" % total, "incrby")
    return total


def incrbyfloat(client: RespClient, words: list[bytes]) -> object:
    string, text = _counter(client, words[1])
    total = add_floats(long_double(text), long_double(words[2]))
    _store(client, words[1], string, total, "incrbyfloat")
    return total


class BoundedStep:
    """[BYINT | BYFLOAT step] [LBOUND n] [UBOUND n] [SATURATE] [EX n [ENX] | PERSIST]"""

    def __init__(self, client: RespClient, words: list[bytes]) -> None:
        self.given: dict[bytes, bytes] = {}
        options = Options(words, 2)
        while options.left():
            word = options.value().lower()
            is_taken = _GROUPS.get(word) in [_GROUPS[each] for each in self.given]
            if word not in _GROUPS or is_taken or (word not in _BARE and not options.left()):
                raise syntax_error()
            self.given[word] = b"" if word in _BARE else options.value()
        if b"persist" in self.given and b"enx" in self.given:
            raise syntax_error()
        self.is_float = b"byfloat" in self.given
        largest: Number = LONG_LARGEST if self.is_float else LARGEST
        self.step = self._option(b"byfloat" if self.is_float else b"byint", "Increment", 1)
        if isinstance(self.step, float):
            raise error("BYFLOAT increment cannot be Infinity")
        self.lowest = self._option(b"lbound", "LBOUND", -largest - 1)
        self.highest = self._option(b"ubound", "UBOUND", largest)
        if self.lowest > self.highest:
            raise error("LBOUND can't be greater than UBOUND")
        self.expires = NEVER
        for word in self.given.keys() & UNITS.keys():
            self.expires = read_time(client, UNITS[word], self.given[word])
        if b"enx" in self.given and self.expires == NEVER:
            raise error("ENX flag requires an expiration")

    def _option(self, word: bytes, subject: str, default: Number) -> Number:
        return self.read(self.given[word], subject) if word in self.given else default

    def read(self, text: bytes, subject: str) -> Number:
        if self.is_float:
            return long_double(text, NOT_A_FLOAT.replace("value", subject))
        return integer(text, NOT_AN_INTEGER.replace("value", subject))

    def text(self, number: Number) -> bytes:
        return add_floats(Fraction(), number) if self.is_float else b"%d" % int(number)

    def reply(self, total: Number, step: Number) -> object:
        if not self.is_float:
            return [total, step]
        texts = [self.text(total), self.text(step)]
        return [Varying(text, Raw(b",%b\r\n" % text)) for text in texts]


def increx(client: RespClient, words: list[bytes]) -> object:
    """Answers with the value and the step that was made. Past a bound it makes none, or a part."""
    request = BoundedStep(client, words)
    old, text = _counter(client, words[1])
    value = request.read(text, "value")
    if isinstance(value, float):
        raise error("value cannot be Infinity")
    reached = value + request.step
    if isinstance(reached, Fraction):
        reached = to_long_double(reached)
    total = min(max(reached, request.lowest), request.highest)
    if total != reached and b"saturate" not in request.given:
        return request.reply(value, 0)
    if not request.is_float and not -LARGEST - 1 <= total - value <= LARGEST:
        raise error("applied increment would overflow")
    is_asked = request.expires != NEVER or b"persist" in request.given
    retimes = is_asked and not (b"enx" in request.given and old and old.expires != NEVER)
    if not retimes or request.expires > client.now():
        event = "incrbyfloat" if request.is_float else "incrby"
        old = _store(client, words[1], old, request.text(total), event)
    if retimes and old is not None:
        set_expiry(client, old, request.expires)
    return request.reply(total, total - value)


COMMANDS = [
    Command("decr", partial(increment, -1), 2, GROWS),
    Command("decrby", partial(increment, -1), 3, GROWS),
    Command("incr", partial(increment, 1), 2, GROWS),
    Command("incrby", partial(increment, 1), 3, GROWS),
    Command("incrbyfloat", incrbyfloat, 3, GROWS),
    Command("increx", increx, -2, GROWS),
]
