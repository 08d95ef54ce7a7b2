"""Cuts a byte stream into requests: arrays of strings, or lines as a person types them."""

import re
from typing import Final

MAX_ARGUMENTS: Final = 1024 * 1024
MAX_LINE: Final = 64 * 1024
_INCOMPLETE: Final = -1
_CR: Final = 13
_STAR: Final = 42
_DOLLAR: Final = 36

_WORD: Final = re.compile(
    rb"""\s*+([^\s"']*+)(?:"((?:[^"\\]|\\.)*+)"|'((?:\\'|[^'])*+)')?+(?!\S)""", re.DOTALL
)
_ESCAPE: Final = re.compile(rb"\\(x[0-9a-fA-F]{2}|.)", re.DOTALL)
_ESCAPED: Final = {b"n": b"\n", b"r": b"\r", b"t": b"\t", b"b": b"\b", b"a": b"\a"}


class ProtocolError(Exception):
    """The stream is beyond repair."""


class Parser:
    def __init__(self, max_string: int, max_request: int) -> None:
        self.max_string = max_string
        self.max_request = max_request
        self._data = b""
        self._at = 0
        self._pieces: list[bytes] = []
        self._piece_bytes = 0
        self._needed = 0  # Joining pieces sooner would copy a long string again and again.
        self._arguments: list[bytes] = []
        self._remaining = 0
        self._size = 0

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
            else:
                # An array with a negative length is skipped, like an empty one.
                sign = int(data.startswith(b"-", self._at + 1))
                count = self._length(data, sign, MAX_ARGUMENTS, "multibulk")
                if count == _INCOMPLETE:
                    return None
                self._remaining, self._size = 0 if sign else count, 0
        arguments = self._arguments
        while self._remaining:
            start = self._at
            if start == len(data):
                return None
            if data[start] != _DOLLAR:
                raise ProtocolError(f"expected '$', got '{chr(data[start])}'")
            size = self._length(data, 0, self.max_string, "bulk")
            if size == _INCOMPLETE:
                return None
            if self._size + size > self.max_request:
                raise ProtocolError(f"a request may have at most {self.max_request} bytes")
            end = self._at + size
            if end + 2 > len(data):
                self._at, self._needed = start, end + 2 - start
                return None
            if data[end] != _CR:
                raise ProtocolError("a string is longer than its stated length")
            arguments.append(data[self._at : end])
            self._at = end + 2
            self._size += size + 32
            self._remaining -= 1
        self._arguments = []
        return arguments

    def _length(self, data: bytes, skipped: int, highest: int, what: str) -> int:
        """Reads a line such as `$12`, and moves past it."""
        first = at = self._at + 1 + skipped
        number = 0
        while at + 1 < len(data):
            byte = data[at]
            if byte == _CR and at > first:
                self._at = at + 2
                return number
            number = number * 10 + byte - 48
            if not 48 <= byte <= 57 or number > highest or at - first > 20:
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
