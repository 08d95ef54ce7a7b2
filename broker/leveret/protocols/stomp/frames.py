"""Frames to and from bytes. As on RabbitMQ, every version has the escapes of 1.2."""

import re
from typing import Final

from mypy_extensions import mypyc_attr

from leveret.core.base.errors import FrameError
from leveret.protocols.stomp.faults import bad_value, shown

# So that a message's headers fit the frame of a 0-9-1 consumer.
MAX_HEAD_BYTES: Final = 120_000
MAX_HEADERS: Final = 1000
BEAT: Final = b"\n"
END: Final = b"\x00\n"

_BLANK_LINE: Final = re.compile(rb"\n\r?\n")
_NOISE: Final = re.compile(rb"[\x00\r\n]*")
_SPECIAL: Final = re.compile(rb"[\\:\n\r\x00]")
# NUL has no escape, and many clients end a frame at the first one.
_REPLACEMENT: Final = b"\xef\xbf\xbd"
_LENGTH: Final = b"\ncontent-length:"
_BOOLEANS: Final = {b"true": True, b"True": True, b"false": False, b"False": False}
_MAX_DIGITS: Final = 20


@mypyc_attr(acyclic=True)
class Head:
    """A frame up to its body. Successive frames that begin alike share the object."""

    __slots__ = ("command", "headers", "length", "raw")

    def __init__(self, raw: bytes, is_loose: bool) -> None:
        """If `is_loose`, it is read as 1.0 allows: with padded values, and stray backslashes."""
        self.raw = raw
        if raw.find(b"\r") >= 0:
            raw = raw.replace(b"\r\n", b"\n")
        if raw.find(b"\r") >= 0 or raw.find(b"\x00") >= 0:
            raise FrameError("a frame has a NUL or a lone carriage return before its body")
        lines = raw.split(b"\n")
        if len(lines) > MAX_HEADERS + 3:
            raise FrameError(f"a frame has more than {MAX_HEADERS} headers")
        self.command = lines[0]
        self.headers: dict[bytes, bytes] = {}
        has_escapes = raw.find(b"\\") >= 0
        for index in range(1, len(lines) - 2):
            line = lines[index]
            colon = line.find(b":")
            if colon < 0:
                raise FrameError(f"the header line '{shown(line)}' has no colon")
            name, value = line[:colon], line[colon + 1 :]
            if has_escapes:
                is_lenient = is_loose or self.is_connect()
                name, value = _unescape(name, is_lenient), _unescape(value, is_lenient)
            if name not in self.headers:
                self.headers[name] = value.lstrip(b" ") if is_loose else value
        self.length = self._read_length()  # Negative if the body ends at the first NUL.

    def _read_length(self) -> int:
        given = self.headers.get(b"content-length")
        if given is None or self.command != b"SEND":
            return -1
        digits = given.strip()
        if not digits.isdigit() or len(digits) > _MAX_DIGITS:
            raise FrameError(f"content-length must be a number of bytes, not '{shown(given)}'")
        return int(digits)

    def is_connect(self) -> bool:
        return self.command == b"CONNECT" or self.command == b"STOMP"

    def flag(self, name: bytes, default: bool) -> bool:
        value = self.headers.get(name)
        return default if value is None else _BOOLEANS.get(value, default)


def read_number(name: bytes, value: bytes, lowest: int, highest: int) -> int:
    text = value.strip()
    digits = text[1:] if text[:1] in (b"-", b"+") else text
    if digits.isdigit() and len(digits) <= _MAX_DIGITS and lowest <= int(text) <= highest:
        return int(text)
    raise bad_value(name, value, f"a whole number from {lowest} to {highest}")


def _unescape(text: bytes, is_lenient: bool) -> bytes:
    text = text.replace(b"\\\\", b"\x00")  # A header has no NUL, so that can stand in for a while.
    text = text.replace(b"\\c", b":").replace(b"\\n", b"\n").replace(b"\\r", b"\r")
    stray = text.find(b"\\")
    if stray >= 0 and not is_lenient:
        raise FrameError(f"a header has the unknown escape '{shown(text[stray : stray + 2])}'")
    return text.replace(b"\x00", b"\\")


class Splitter:
    """Give it bytes with `add`, and call `peek` and `advance` until there is no whole frame."""

    def __init__(self, max_size: int) -> None:
        self.max_size = max_size
        self.body = b""  # Of the frame that `peek` has returned.
        self._is_loose = False
        self._head: Head | None = None  # The latest.
        self._data = b""
        self._at = 0
        self._end = 0
        # What has come since is joined to the rest only when that may complete a frame.
        self._later = bytearray()
        self._missing = 0
        self._awaited = b""

    def read_loosely(self) -> None:
        self._is_loose, self._head = True, None

    def has_more(self) -> bool:
        """Whether anything but heart-beats follows the last frame that was cut."""
        return len(self._later) > 0 or len(self._data[self._end :].strip(b"\x00\r\n")) > 0

    def forget(self) -> None:
        """A closed connection may wait long for the collector."""
        self._data, self._later, self.body = b"", bytearray(), b""
        self._at = self._end = self._missing = 0

    def add(self, data: bytes) -> None:
        if self._at == len(self._data):
            self._data, self._at, self._end = data, 0, 0
            return
        if not data:
            return
        self._later += data
        if len(self._later) >= self._missing or self._may_complete(data):
            self._data = self._data[self._at :] + bytes(self._later)
            self._later = bytearray()
            self._at = self._end = self._missing = 0

    def _may_complete(self, data: bytes) -> bool:
        return self._awaited != b"" and (data.find(self._awaited) >= 0 or data.find(b"\x00") >= 0)

    def peek(self) -> Head | None:
        """The next frame, if it is whole. After a FrameError the stream is beyond repair."""
        if self._missing:
            return None
        data, at = self._data, self._skip_noise()
        if at == len(data):
            self._data = self.body = b""
            self._at = self._end = 0
            return None
        head = self._head
        if head is None or data[at : at + len(head.raw)] != head.raw:
            head = self._head = self._read_head(data, at)
            if head is None:
                return None
        start = at + len(head.raw)
        end = start + head.length if head.length >= 0 else data.find(b"\x00", start)
        self._check_size((end if end >= 0 else len(data)) + 1 - at)
        if end < 0:
            self._await(at + self.max_size - len(data), b"\x00")
        elif end >= len(data):
            self._await(end + 1 - len(data), b"")
        elif data[end] != 0:
            raise FrameError(f"no NUL follows a body of content-length {head.length}")
        else:
            self.body, self._end = data[start:end], end + 1
            return head
        return None

    def advance(self) -> None:
        self._at = self._end

    def _skip_noise(self) -> int:
        data, at = self._data, self._at
        if at < len(data) and data[at] == 10:
            at += 1
        if at < len(data) and data[at] <= 13:
            noise = _NOISE.match(data, at)
            assert noise
            at = noise.end()
        self._at = at
        return at

    def _read_head(self, data: bytes, at: int) -> Head | None:
        limit = min(MAX_HEAD_BYTES, self.max_size)
        blank = _BLANK_LINE.search(data, at, at + limit)
        if blank is not None:
            return Head(data[at : blank.end()], self._is_loose)
        if data.find(b"\x00", at, at + limit) >= 0:
            raise FrameError("a frame ends before the blank line that must follow its headers")
        if len(data) - at >= limit:
            raise FrameError(f"the headers of a frame exceed the limit of {limit} bytes")
        self._await(at + limit - len(data), b"\n")
        return None

    def _check_size(self, size: int) -> None:
        if size > self.max_size:
            raise FrameError(f"a frame exceeds the limit of {self.max_size} bytes")

    def _await(self, missing: int, awaited: bytes) -> None:
        """Until there are `missing` more bytes, or else the one that is awaited."""
        self._missing, self._awaited = missing, awaited
        self._data, self._at, self._end, self.body = self._data[self._at :], 0, 0, b""


def escape(text: bytes) -> bytes:
    if _SPECIAL.search(text) is None:
        return text
    text = text.replace(b"\\", b"\\\\").replace(b":", b"\\c").replace(b"\x00", _REPLACEMENT)
    return text.replace(b"\n", b"\\n").replace(b"\r", b"\\r")


def header_line(name: bytes, value: bytes) -> bytes:
    return b"".join([escape(name), b":", escape(value), b"\n"])


def before_body(size: int) -> bytes:
    """The last header, and the blank line."""
    return b"content-length:%d\n\n" % size if size else b"\n"


def encode(command: bytes, headers: dict[bytes, bytes], body: bytes = b"") -> bytes:
    lines = [header_line(name, value) for name, value in headers.items()]
    return b"".join([command, b"\n", *lines, before_body(len(body)), body, END])


def frame_end(output: bytearray, at: int) -> int:
    """Where one of our own frames or heart-beats ends, or 0 if it is not whole yet."""
    if output[at : at + 1] == BEAT:
        return at + 1
    blank = output.find(b"\n\n", at)
    if blank < 0:
        return 0
    length = output.rfind(_LENGTH, at, blank)
    end = blank + 2 + (int(output[length + len(_LENGTH) : blank]) if length >= 0 else 0) + len(END)
    return end if end <= len(output) else 0
