"""The data file as it was at one moment, to be read at leisure while commits go on.

Commits go to the write-ahead log, and only a checkpoint changes the file. So before each
checkpoint, those of its pages that have yet to be read are set aside.
"""

import shutil
import struct
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import IO

from leveret.store.errors import Unavailable
from leveret.store.room import PAGE_BYTES

# Each call is large, since after it the thread waits for the GIL.
PAGES_PER_CALL = 512
# See "The WAL File Format" in SQLite's file format. Frames with another salt are from before.
WAL_HEADER = struct.Struct(">16x8s8x")
WAL_FRAME = struct.Struct(f">I4x8s8x{PAGE_BYTES}x")


class Still:
    def __init__(self, path: Path, file: IO[bytes], pages: int, keep_free: int = 0) -> None:
        """`file` has just had a checkpoint. It is not closed here, which would end its lock."""
        self.size = pages * PAGE_BYTES
        self._path, self._file, self._keep_free = path, file, keep_free
        self._next = 0
        self._is_aside = bytearray(pages)
        self._aside: IO[bytes] | None = None  # Sparse, with each page in its own place.
        self._failure = ""

    def read(self) -> bytes:
        """The next part, or nothing at the end. Raises Unavailable or OSError."""
        if self._failure:
            raise Unavailable(self._failure)
        parts = []
        for is_aside, run in groupby(self._is_aside[self._next : self._next + PAGES_PER_CALL]):
            count = len(list(run))
            source = self._aside if is_aside and self._aside else self._file
            parts.append(_read_pages(source, self._next, count))
            self._next += count
        return b"".join(parts)

    def before_checkpoint(self) -> None:
        """It never raises: the backup gives way to the broker."""
        if not self._failure:
            try:
                self._set_aside(sorted(filter(self._is_at_risk, set(self._pages_in_log()))))
            except OSError as error:
                self.end(f"cannot set changed pages aside: {error.strerror or error}")

    def end(self, why: str) -> None:
        self._failure = self._failure or why
        if self._aside:
            with suppress(OSError):
                self._aside.close()

    def _is_at_risk(self, page: int) -> bool:
        return self._next <= page < len(self._is_aside) and not self._is_aside[page]

    def _pages_in_log(self) -> Iterator[int]:
        with open(f"{self._path}-wal", "rb") as log:
            (salt,) = WAL_HEADER.unpack(log.read(WAL_HEADER.size).ljust(WAL_HEADER.size))
            while data := memoryview(log.read(PAGES_PER_CALL * WAL_FRAME.size)):
                whole = len(data) - len(data) % WAL_FRAME.size
                for number, own_salt in WAL_FRAME.iter_unpack(data[:whole]):
                    if own_salt != salt:
                        return
                    yield number - 1

    def _set_aside(self, pages: list[int]) -> None:
        if not pages:
            return
        if shutil.disk_usage(self._path).free < len(pages) * PAGE_BYTES + self._keep_free:
            raise OSError("the data folder's disk is nearly full")
        self._aside = self._aside or tempfile.TemporaryFile(dir=self._path.parent)  # noqa: SIM115
        for first, count in _runs(pages):
            self._aside.seek(first * PAGE_BYTES)
            self._aside.write(_read_pages(self._file, first, count))
            self._is_aside[first : first + count] = b"\1" * count
        self._aside.flush()


def _runs(pages: list[int]) -> Iterator[tuple[int, int]]:
    """The first and the count of each series of neighbours."""
    for _, run in groupby(enumerate(pages), lambda at: (at[1] - at[0], at[1] // PAGES_PER_CALL)):
        numbers = [page for _, page in run]
        yield numbers[0], len(numbers)


def _read_pages(file: IO[bytes], first: int, count: int) -> bytes:
    file.seek(first * PAGE_BYTES)
    data = file.read(count * PAGE_BYTES)
    if len(data) < count * PAGE_BYTES:
        raise OSError("the data file ends too soon")
    return data
