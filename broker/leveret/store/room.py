"""Keeps room in SQLite's files, so that a full disk can always be cleared.

To free a page, SQLite must write to its write-ahead log. To reuse that log, it must copy it into
the main file. So the main file is allotted every page before a commit may use it, and the log
keeps a little space for good.
"""

import sqlite3
from collections.abc import Callable
from pathlib import Path

from leveret.core.log.batch import RESERVE_BYTES, Batch
from leveret.store.allotment import UNLIMITED, Allotment, size_limit
from leveret.store.errors import Full
from leveret.store.tables import FORMAT_VERSION

PAGE_BYTES = 16 * 1024
GROWTH_BYTES = 8 * 1024 * 1024
PLENTY_BYTES = 8 * GROWTH_BYTES
WAL_RESERVE_BYTES = 1024 * 1024
CHECKPOINT_BYTES = 32 * 1024 * 1024
# About what a commit rewrites beside its data.
COMMIT_BYTES = 4 * PAGE_BYTES
# Kept in both files while the inbox holds anything, since nothing can be stored until it is filed.
FILING_BYTES = 4 * 1024 * 1024


class Room:
    """Goes by estimates while they last, since after each call the thread waits for the GIL."""

    def __init__(self, database: sqlite3.Connection, path: Path) -> None:
        self._db = database
        self._main, self._wal = Allotment(path), Allotment(Path(f"{path}-wal"))
        self._size_limit = size_limit()
        self._free = self._used = 0
        self._logged = self._wal.size()  # After a kill, SQLite goes on where the log ends.
        self.is_keeping_for_filing = False
        self.announce_checkpoints(None)

    def announce_checkpoints(self, listener: Callable[[], None] | None) -> None:
        """It is called before each, so meanwhile SQLite may make none of its own."""
        self._before_checkpoint = listener
        # A checkpoint cuts the main file short, so `checkpoint` comes first and claims it again.
        pages = 0 if listener else 4 * CHECKPOINT_BYTES // PAGE_BYTES
        self._db.execute(f"PRAGMA wal_autocheckpoint = {pages}")

    def claim_reserves(self) -> None:
        self._wal.claim(WAL_RESERVE_BYTES)
        self._claim(RESERVE_BYTES)

    def close(self) -> None:
        """Only after the database is closed."""
        self._main.close()
        self._wal.close()

    def keep_for_filing(self, keep_free: int) -> bool:
        """Returns whether there is room. It is only taken from a disk that has plenty."""
        wanted = keep_free + FILING_BYTES + COMMIT_BYTES
        if self._size_limit != UNLIMITED:
            return False
        if self._free < wanted or not self.is_keeping_for_filing:
            if self._main.disk_free() < PLENTY_BYTES:
                return False
            if self._free < wanted:
                self._claim(wanted + GROWTH_BYTES)
            if self._free < wanted or self._wal.claim(FILING_BYTES) < FILING_BYTES:
                return False
        self.is_keeping_for_filing = True
        return True

    def make_for(self, batch: Batch, size: int, *, is_one_row: bool) -> int:
        """Returns about how much it will write. Raises Full."""
        self.note_writing(size + (2 * PAGE_BYTES if is_one_row else COMMIT_BYTES))
        size += min(size, len(batch.chunks) * PAGE_BYTES)  # A chunk may waste most of a page.
        if self._free < size + batch.keep_free or self._size_limit != size_limit():
            self._size_limit = size_limit()
            if not self._grow(size, batch.keep_free):
                self.shrink_wal()
                if not self._grow(size, batch.keep_free) and batch.keep_free:
                    raise Full("the disk is full")
        # Fields may leave their pages half empty, and the reserve must not pay for that unseen.
        self._free -= 2 * size if batch.fields else size
        return size

    def note_writing(self, size: int) -> None:
        if self._logged > CHECKPOINT_BYTES:
            self.checkpoint()
        self._logged += size

    def pages_per_step(self, most: int) -> int:
        """How many pages one step of tidying may change, and still fit in the log."""
        room = min(self._wal.size() + self._wal.disk_free(), size_limit())
        return max(8, min(most, room // (8 * PAGE_BYTES)))

    def checkpoint(self) -> None:
        """After it, the log is written again from its start."""
        if self._before_checkpoint:
            self._before_checkpoint()
        self._db.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        self._logged = 0
        self._claim(RESERVE_BYTES + (FILING_BYTES if self.is_keeping_for_filing else 0))

    def is_wal_long(self) -> bool:
        return self._wal.size() > GROWTH_BYTES

    def shrink_wal(self) -> None:
        self.checkpoint()
        if self._wal.size() > WAL_RESERVE_BYTES and not self.is_keeping_for_filing:
            # SQLite cuts the log to this limit at the next write.
            self._db.executescript(f"""
                PRAGMA journal_size_limit = {WAL_RESERVE_BYTES};
                PRAGMA user_version = {FORMAT_VERSION};
                PRAGMA journal_size_limit = -1;
            """)
        self._wal.claim(WAL_RESERVE_BYTES)

    def _grow(self, size: int, keep_free: int) -> bool:
        self._claim(size + keep_free + min(GROWTH_BYTES, self._main.disk_free() // 4))
        # Beyond the reserve, room is kept for taking out what is there, so no more than that.
        needed = size + min(keep_free, RESERVE_BYTES + self._used)
        if self._free < needed:
            self._claim(needed)
        return self._free >= needed

    def _claim(self, free: int) -> None:
        pages, unused = self._number("page_count"), self._number("freelist_count")
        self._used = (pages - unused) * PAGE_BYTES
        wanted = max(pages, -((self._used + free) // -PAGE_BYTES))
        allotted = self._main.claim(wanted * PAGE_BYTES) // PAGE_BYTES
        self._free = self._number(f"max_page_count = {max(1, allotted)}") * PAGE_BYTES - self._used

    def _number(self, pragma: str) -> int:
        return int(self._db.execute(f"PRAGMA {pragma}").fetchall()[0][0])
