"""Reads the fields of a command, and writes frames."""

import struct
from collections.abc import Mapping
from typing import Final

from zlib_ng.zlib_ng import crc32

from leveret.core.base.errors import FrameError
from leveret.core.base.table import Table
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes, to_text
from leveret.core.log.bundles import Manifest
from leveret.protocols.stream.codes import DELIVER

MAX_ARRAY: Final = 10_000
MAX_STRING: Final = 0x7FFF
NULL_STRING: Final = 0xFFFF
_NULL_BYTES: Final = 0xFFFFFFFF
_HEAD: Final = struct.Struct(">IHH")
# Magic and version, type, items, messages, time, epoch, offset, checksum, size, trailer size.
_CHUNK: Final = struct.Struct(">BBHIqQQIII4x")
_MAGIC: Final = 0x50
_OF_MESSAGES: Final = 0
_EPOCH: Final = 1  # There is never another leader.
_SEQUENCE_NOTE_SIZE: Final = 10


class CommandReader:
    """Raises FrameError, and nothing else."""

    def __init__(self, data: bytes, at: int, end: int) -> None:
        self._data = data
        self._at = at
        self._end = end

    def is_spent(self) -> bool:
        return self._at == self._end

    def _take(self, size: int) -> bytes:
        start = self._at
        if start + size > self._end:
            raise FrameError("a frame ends in the middle of a field")
        self._at = start + size
        return self._data[start : start + size]

    def number(self, size: int) -> int:
        return int.from_bytes(self._take(size), "big")

    def signed(self, size: int) -> int:
        return int.from_bytes(self._take(size), "big", signed=True)

    def text(self) -> str:
        """A null one is empty."""
        size = self.number(2)
        return "" if size == NULL_STRING else to_text(self._take(size))

    def binary(self) -> bytes:
        size = self.number(4)
        return b"" if size == _NULL_BYTES else self._take(size)

    def count(self) -> int:
        count = self.number(4)
        if count > MAX_ARRAY:
            raise FrameError(f"an array of {count} exceeds the limit of {MAX_ARRAY}")
        return count

    def texts(self) -> list[str]:
        return [self.text() for _ in range(self.count())]

    def pairs(self) -> dict[str, str]:
        """They come last, and some clients leave out an empty array of them."""
        values: dict[str, str] = {}
        for _ in range(0 if self.is_spent() else self.count()):
            key = self.text()
            values[key] = self.text()
        return values


def as_table(values: Mapping[str, str]) -> Table:
    """Without the keys that are too long for one."""
    return Table.of({k: v for k, v in values.items() if len(to_bytes(k)) <= SHORT_STRING_MAX})


def number(value: int, size: int) -> bytes:
    return value.to_bytes(size, "big")


def string(text: str) -> bytes:
    data = to_bytes(text)[:MAX_STRING]
    return number(len(data), 2) + data


def array(items: list[bytes]) -> bytes:
    return number(len(items), 4) + b"".join(items)


def strings(texts: list[str]) -> bytes:
    return array([string(text) for text in texts])


def pairs(values: Mapping[str, str]) -> bytes:
    return array([string(key) + string(value) for key, value in values.items()])


def frame(key: int, payload: bytes) -> bytes:
    return _HEAD.pack(4 + len(payload), key, 1) + payload


class ChunkBuilder:
    """Joins the entries of a run into one delivery."""

    def __init__(self, offset: int, time: int) -> None:
        self.count = 0
        self._offset = offset
        self._time = time
        self._parts: list[bytes] = []
        self._items = 0
        self._trailer_size = 0
        self._checksum = 0  # That of its only part, if it has just one.

    def add_message(self, head: bytes, body: bytes, tail: bytes) -> None:
        self._parts += [number(len(head) + len(body) + len(tail), 4), head, body, tail]
        self._items += 1
        self.count += 1

    def add_bundle(self, manifest: Manifest, items: bytes) -> None:
        self._parts.append(items)
        self._items += manifest.items
        self.count += manifest.count
        self._checksum = manifest.checksum
        if manifest.name_size:  # RabbitMQ gives the size of its note of the sequence, unsent.
            self._trailer_size = _SEQUENCE_NOTE_SIZE + manifest.name_size

    def finish(self, subscription: int, committed: int) -> tuple[bytes, bytes]:
        """The frame, in two pieces. With a `committed` of -1 it is of version 1."""
        data = b"".join(self._parts)
        checksum = self._checksum if len(self._parts) == 1 else crc32(data)
        version, extra = (1, b"") if committed < 0 else (2, number(committed, 8))
        chunk = _CHUNK.pack(
            _MAGIC, _OF_MESSAGES, self._items, self.count, self._time, _EPOCH, self._offset,
            checksum, len(data), self._trailer_size,
        )  # fmt: skip
        head = _HEAD.pack(5 + len(extra) + len(chunk) + len(data), DELIVER, version)
        return head + number(subscription, 1) + extra + chunk, data
