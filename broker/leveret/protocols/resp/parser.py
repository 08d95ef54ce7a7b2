"""Cuts a byte stream into requests: arrays of strings, or lines as a person types them."""

import re
from typing import Final

from mypy_extensions import i64

MAX_ARGUMENTS: Final = 1024 * 1024
MAX_LINE: Final = 64 * 1024
_MAX_DIGITS: Final = 20
_ARGUMENT_OVERHEAD: Final = 32
_INCOMPLETE: Final = -1
_CR: Final = 13
_STAR: Final = 42
_DOLLAR: Final = 36
_MINUS: Final = 45
_ZERO: Final = 48
_NINE: Final = 57

_WORD: Final = re.compile(
    rb"""\s*+([^\s"']*+)(?:"((?:[^"\\]|\\.)*+)"|'((?:\\'|[^'])*+)')?+(?!\S)""", re.DOTALL
)
_ESCAPE: Final = re.compile(rb"\\(x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED: Final = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}


class ProtocolError(Exception):
    """The stream is beyond repair."""


class Parser:
    def __init__(self, max_string: int, max_request: int) -> None:
        self.max_string: i64 = max_string
        self.max_request: i64 = max_request
        self._data = b""
        self._at: i64 = 0
        self._pieces: list[bytes] = []
        self._piece_bytes = 0
        self._needed = 0  # Joining pieces sooner would copy a long string again and again.
        self._arguments: list[bytes] = []
        self._remaining: i64 = 0
        self._size: i64 = 0

    def feed(self, data: bytes) -> None:
        if self._at == len(self._data) and not self._pieces:
            self._data, self._at = data, 0
        else:
            self._pieces.append(data)
            self._piece_bytes += len(data)

    def unread(self) -> int:
        return len(self._data) - self._at + self._piece_bytes

    def next_request(self) -> list[bytes] | None:
        request = self._parse()
        if request is None and self._pieces and self.unread() >= self._needed:
            self._data, self._at = b"".join([self._data[self._at :], *self._pieces]), 0
            self._pieces, self._piece_bytes = [], 0
            request = self._parse()
        if request is None and self._at == len(self._data):
            self._data, self._at = b"", 0
        return request

    def _parse(self) -> list[bytes] | None:
        data = self._data
        self._needed = 0
        while self._remaining == 0:
            if self._at == len(data):
                return None
            if data[self._at] != _STAR:
                words = self._inline(data)
                if words is None or words:
                    return words
            elif not self._begin_array(data):
                return None
        arguments = self._arguments
        while self._remaining:
            start = self._at
            size = self._string_size(data)
            if size == _INCOMPLETE:
                return None
            end = self._at + size
            if end + 2 > len(data):
                self._at, self._needed = start, end + 2 - start
                return None
            if data[end] != _CR:
                raise ProtocolError("a string is longer than its stated length")
            arguments.append(data[self._at : end])
            self._at = end + 2
            self._size += size + _ARGUMENT_OVERHEAD
            self._remaining -= 1
        self._arguments = []
        return arguments

    def _begin_array(self, data: bytes) -> bool:
        """One with a negative length is skipped, like an empty one."""
        first = self._at + 1
        is_negative = first < len(data) and data[first] == _MINUS
        count = self._length(data, first + 1 if is_negative else first, MAX_ARGUMENTS, "multibulk")
        if count == _INCOMPLETE:
            return False
        self._remaining, self._size = 0 if is_negative else count, 0
        return True

    def _string_size(self, data: bytes) -> i64:
        if self._at == len(data):
            return _INCOMPLETE
        if data[self._at] != _DOLLAR:
            raise ProtocolError(f"expected '$', got '{chr(data[self._at])}'")
        size = self._length(data, self._at + 1, self.max_string, "bulk")
        if size != _INCOMPLETE and self._size + size > self.max_request:
            raise ProtocolError(f"a request may have at most {self.max_request} bytes")
        return size

    def _length(self, data: bytes, first: i64, highest: i64, what: str) -> i64:
        """Reads the digits of a line such as `$12`, and moves past the line."""
        at = first
        last: i64 = len(data) - 1
        number: i64 = 0
        while at < last:
            byte: i64 = data[at]
            if byte == _CR and at > first:
                self._at = at + 2
                return number
            number = number * 10 + byte - _ZERO
            if not _ZERO <= byte <= _NINE or number > highest or at - first > _MAX_DIGITS:
                raise ProtocolError(f"invalid {what} length")
            at += 1
        return _INCOMPLETE

    def _inline(self, data: bytes) -> list[bytes] | None:
        end = data.find(b"\n", self._at, self._at + MAX_LINE)
        if end < 0:
            if len(data) - self._at >= MAX_LINE:
                raise ProtocolError("too big inline request")
            return None
        line, self._at = data[self._at : end].strip(), end + 1
        words, at = [], 0
        while at < len(line):
            match = _WORD.match(line, at)
            if match is None:
                raise ProtocolError("unbalanced quotes in request")
            plain, double, single = match.groups(b"")
            words.append(plain + _ESCAPE.sub(_unescape, double) + single.replace(b"\\'", b"'"))
            at = match.end()
        # Any web page can make a browser send a request here, with commands for its body.
        if len(words) == 3 and words[2].startswith(b"HTTP/"):
            raise ProtocolError("this port does not speak HTTP")
        return words


def _unescape(match: re.Match[bytes]) -> bytes:
    code: bytes = match[1]
    return bytes([int(code[1:], 16)]) if len(code) == 3 else _ESCAPED.get(code, code)
