"""Lua's patterns as regular expressions, for searches that need a limit on their time."""

import math
import re
from functools import lru_cache, partial
from typing import Any

import regex

from leveret.protocols.resp.scripts.state import (
    Functions,
    LuaTable,
    Misuse,
    State,
    Stopped,
    number_argument,
    text_argument,
    whole_argument,
)

SAFE_STEPS = 10_000_000
MAX_LENGTH = 1000  # Lua's matcher goes one call deeper for each item.
MAX_CAPTURES = 32
SEARCH_SECONDS = 0.5

_CLASSES = {
    b"a": rb"[A-Za-z]", b"c": rb"[\x00-\x1f\x7f]", b"d": rb"\d", b"l": rb"[a-z]",
    b"p": rb"[!-/:-@\[-`{-~]", b"s": rb"\s", b"u": rb"[A-Z]", b"w": rb"[A-Za-z\d]",
    b"x": rb"[A-Fa-f\d]", b"z": rb"\x00",
}  # fmt: skip
_BYTES = bytes(range(256))
_SET = rb"\[\^?+(?:%.|[^%])(?:%.|[^%\]])*+\]"
_TOKEN = re.compile(
    rb"(?P<mark>\(\)|\(|\)|\$\Z|%%b..|%%f%b|%%\d)|(?P<single>%%[^bf]|%b|[^%%\[])(?P<repeat>[*+?-]?)|."
    % (_SET, _SET),
    re.DOTALL,
)
_MEMBER = re.compile(rb"%.|.-.|.", re.DOTALL)
_REPEATS = {b"": b"", b"*": b"*", b"+": b"+", b"?": b"?", b"-": b"*?"}


def _safe_length(pattern: bytes) -> int:
    """That of the longest text on which Lua's own matcher is sure to be quick."""
    if len(pattern) > MAX_LENGTH:
        return -1
    loops = sum(map(pattern.count, (b"*", b"+", b"-", b"%b"))) + len(re.findall(rb"%\d", pattern))
    loops += not pattern.startswith(b"^")
    ways = SAFE_STEPS // (len(pattern) + 1) >> pattern.count(b"?")
    length = 1 << 30
    while length and math.comb(length + loops, loops) > ways:
        length //= 2
    return length if ways else -1


def _members(token: bytes) -> set[int]:
    if token.startswith(b"%"):
        named = _CLASSES.get(token[1:].lower())
        found = set(b"".join(re.findall(named, _BYTES)) if named else token[1:])
        return set(_BYTES) - found if named and token[1:].isupper() else found
    return set(range(token[0], token[-1] + 1))


def _single(token: bytes) -> set[int]:
    if not token.startswith(b"["):
        return set(_BYTES) if token == b"." else _members(token)
    is_negated = token.startswith(b"[^")
    found = set().union(*map(_members, _MEMBER.findall(token[1 + is_negated : -1])))
    return set(_BYTES) - found if is_negated else found


def _one_of(members: set[int]) -> bytes:
    return b"[%b]" % b"".join(b"\\x%02x" % each for each in members) if members else b"(?!)"


class Translation:
    def __init__(self, pattern: bytes) -> None:
        self.is_position: list[bool] = []  # For each capture.
        self._open: list[int] = []
        parts = [self._token(token) for token in _TOKEN.finditer(pattern)]
        if self._open:
            raise Misuse("unfinished capture")
        self.expression = regex.compile(b"".join(parts), cache_pattern=False)

    def _token(self, token: re.Match[bytes]) -> bytes:
        mark = token["mark"]
        if token["single"]:
            return b"(?:%b)%b" % (_one_of(_single(token["single"])), _REPEATS[token["repeat"]])
        if mark is None:
            raise Misuse("malformed pattern")
        if mark.startswith(b"%b"):
            return _balanced(mark[2], mark[3], token.start())
        if mark.startswith(b"%f"):
            return _frontier(_single(mark[2:]))
        return rb"\Z" if mark == b"$" else self._capture(mark)

    def _capture(self, mark: bytes) -> bytes:
        if mark == b")":
            if not self._open:
                raise Misuse("invalid pattern capture")
            self._open.pop()
            return b")"
        if mark.startswith(b"%"):
            number = int(mark[1:])
            if not 0 < number <= len(self.is_position) or number in self._open:
                raise Misuse("invalid capture index")
            return b"(?!)" if self.is_position[number - 1] else b"(?P=c%d)" % number
        if len(self.is_position) == MAX_CAPTURES:
            raise Misuse("too many captures")
        self.is_position.append(mark == b"()")
        if mark == b"(":
            self._open.append(len(self.is_position))
        return b"(?P<c%d>%b" % (len(self.is_position), mark[1:])

    def describe(self, match: "regex.Match[bytes]") -> list[Any]:
        captures = [
            match.start(f"c{number}") + 1 if is_position else match[f"c{number}"]
            for number, is_position in enumerate(self.is_position, 1)
        ]
        return [match.start() + 1, match.end(), *captures]


def _balanced(opener: int, closer: int, number: int) -> bytes:
    start, end, other = (
        _one_of({opener}),
        _one_of({closer}),
        _one_of(set(_BYTES) - {opener, closer}),
    )
    nested = b"" if opener == closer else b"|(?&b%d)" % number
    return b"(?P<b%d>%b(?:%b++%b)*+%b)" % (number, start, other, nested, end)


def _frontier(inside: set[int]) -> bytes:
    """Before the start of the text and after its end there counts as being a zero byte."""
    if 0 in inside:
        outside = _one_of(set(_BYTES) - inside)
        return b"(?<=%b)(?!%b)" % (outside, outside)
    return b"(?<!%b)(?=%b)" % (_one_of(inside), _one_of(inside))


_translate = lru_cache(maxsize=64)(Translation)


def _matches(state: State, how: bytes, *arguments: Any) -> LuaTable:
    """Given the text, the pattern, where to start, and how many matches are wanted."""
    name = "find" if how == b"plain" else how.decode()
    text, given = text_argument(arguments, 0, name), text_argument(arguments, 1, name)
    start, most = whole_argument(arguments, 2, name), number_argument(arguments, 3, name)
    at = min(max(0, start + len(text) if start < 0 else start - 1), len(text))
    pattern = given.partition(b"\0")[0]
    if how == b"plain" or (how == b"find" and not re.search(rb"[$^*+?.(\[%-]", pattern)):
        at = text.find(given, at)
        return state.table([state.table([at + 1, at + len(given)])] if at >= 0 else [])
    if len(pattern) > MAX_LENGTH:
        raise Misuse(f"a pattern may have at most {MAX_LENGTH} bytes")
    is_anchored = how != b"gmatch" and pattern.startswith(b"^")
    translation = _translate(pattern[is_anchored:])
    found: list[LuaTable] = []
    search = translation.expression.match if is_anchored else translation.expression.search
    try:
        while at <= len(text) and len(found) < (min(most, 1) if is_anchored else most):
            if not (match := search(text, at, timeout=SEARCH_SECONDS)):
                break
            found.append(state.table(translation.describe(match)))
            at = max(match.end(), match.start() + 1)
            state.check()
    except (TimeoutError, MemoryError):
        raise Stopped(f"a pattern has taken longer than {SEARCH_SECONDS} s to match") from None
    return state.table(found)


def functions(state: State) -> Functions:
    return {"matches": partial(_matches, state), "safe_length": _safe_length}
