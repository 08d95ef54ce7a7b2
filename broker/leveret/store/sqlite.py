"""The store in a folder: one SQLite file, through one connection."""

import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from leveret.config.places import DATA_FILE
from leveret.core.base.errors import StartupError
from leveret.core.log.batch import Batch, Chunk, Snapshot
from leveret.store.checksums import check_definition, checked_body, checked_chunk
from leveret.store.errors import Damaged, Full, Unavailable
from leveret.store.inbox import Inbox
from leveret.store.removals import Removals
from leveret.store.room import PAGE_BYTES, Room
from leveret.store.statements import Row, portions
from leveret.store.tables import CHUNKS_PER_SWEEP, FORMAT_VERSION, Tables, check_version
from leveret.store.upgrade import convert_keys

if TYPE_CHECKING:
    from leveret.store.still import Still

FILE_NAME = DATA_FILE
APPLICATION_ID = int.from_bytes(b"LVRT", "big")
# A file up to this size is checked whole at start-up. In a larger one, chunks are checked as read.
VERIFY_BYTES = 32 * 1024 * 1024
TIDYINGS_REMEMBERED = 5
SPARE_PAGES = 4 * 1024 * 1024 // PAGE_BYTES
QUIET_BYTES = 256 * 1024
PAGES_PER_VACUUM = 1024
FIELDS_PER_STEP = 4096
CACHED_VALUES_BYTES = 32 * 1024

# Either comes before the commit's last frame is whole. A file size limit gives the second.
NO_ROOM = (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)

ADDED_IN_FORMAT_2 = """
CREATE TABLE fields (
    scope TEXT, name BLOB, checksum INTEGER, value BLOB, PRIMARY KEY (scope, name)
) WITHOUT ROWID;
CREATE TABLE bodies (id BLOB UNIQUE, checksum INTEGER, data BLOB);
CREATE TABLE shares (
    log INTEGER, seq INTEGER, body BLOB, size INTEGER, PRIMARY KEY (log, seq)
) WITHOUT ROWID;
CREATE INDEX shares_by_body ON shares (body);
"""
SCHEMA = f"""
BEGIN;
{ADDED_IN_FORMAT_2}
CREATE TABLE definitions (
    scope TEXT, key TEXT, record TEXT, checksum INTEGER, PRIMARY KEY (scope, key)
) WITHOUT ROWID;
CREATE TABLE logs (
    id INTEGER PRIMARY KEY, owner TEXT, lane INTEGER, end_seq INTEGER, messages INTEGER,
    body_bytes INTEGER, delivered_end INTEGER, expiring INTEGER, scope TEXT
);
CREATE TABLE chunks (
    log INTEGER, start_seq INTEGER, end_seq INTEGER, checksum INTEGER, data BLOB,
    UNIQUE (log, end_seq)
);
CREATE TABLE settled (
    log INTEGER, start_seq INTEGER, end_seq INTEGER, PRIMARY KEY (log, start_seq)
) WITHOUT ROWID;
CREATE TABLE returned (
    log INTEGER, seq INTEGER, times INTEGER, PRIMARY KEY (log, seq)
) WITHOUT ROWID;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

log = logging.getLogger("leveret")


class SqliteTables(Tables):
    leaves_doubt = False  # The next commit writes over its frames.

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self._path = folder / FILE_NAME
        self.name = str(self._path)
        self._opened = ExitStack()
        self._written = deque([0], maxlen=TIDYINGS_REMEMBERED)  # Bytes, between them.
        self._still: Still | None = None
        self._inbox = Inbox(self)
        self._removals = Removals(self)

    def open(self) -> dict[str, Snapshot]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._db = sqlite3.connect(self._path, timeout=0, isolation_level=None)
        after_the_database = self._opened.enter_context(ExitStack())
        self._opened.callback(self._db.close)
        # The lock keeps out a second broker, and ends with this process however that ends.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_new = self._number("SELECT count(*) FROM sqlite_master") == 0
        if is_new:
            self._db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        else:
            self._check_format()
            self._verify()
        self._db.executescript("""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = OFF;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -8192;
        """)
        if is_new:
            self._db.executescript(SCHEMA)
        elif self._number("PRAGMA user_version") == 1:
            self._upgrade()
        self._number("PRAGMA page_count")  # Reading makes the write-ahead log, if there is none.
        self._room = Room(self._db, self._path)
        after_the_database.callback(self._room.close)
        # For backups. Closing it any sooner would end the lock.
        self._file = after_the_database.enter_context(self._path.open("rb", buffering=0))
        self._inbox.recover()
        self._room.is_keeping_for_filing = self._inbox.count > 0
        self._removals.recover()
        self._finish_removals()
        if self._inbox.count:
            self._logs_with_returns = {log for (log,) in self.rows("SELECT log FROM returned")}
            self._empty_inbox()
        snapshots = self.load()
        self._room.claim_reserves()  # Only now, since a damaged file is left as it is.
        return snapshots

    def close(self) -> None:
        if self._still:
            self._still.end("the broker is stopping")
        self._still = None
        with suppress(sqlite3.Error, Damaged):  # The next start tries again.
            self._empty_inbox()
        self._opened.close()

    def hold_still(self, keep_free: int) -> "Still":
        """All that is stored now. It leaves so many bytes of the disk free, or else fails."""
        from leveret.store.still import Still

        if self._still:
            raise Unavailable("another backup is being taken")
        self._empty_inbox()
        self._room.checkpoint()
        self._still = Still(self._path, self._file, self._number("PRAGMA page_count"), keep_free)
        self._room.announce_checkpoints(self._still.before_checkpoint)
        return self._still

    def release(self, still: "Still") -> None:
        still.end("it is over")
        if still is self._still:
            self._still = None
            self._room.announce_checkpoints(None)

    def commit(self, scope: str, batch: Batch) -> None:
        try:
            self._write_in_room(partial(super().commit, scope, batch))
        except sqlite3.Error as error:
            if _code(error) not in NO_ROOM or not (batch.cleared or None in batch.fields.values()):
                raise
            self._commit_before_removing(scope, batch)

    def _commit_before_removing(self, scope: str, batch: Batch) -> None:
        self._empty_inbox()
        kept: dict[bytes, bytes | None] = {
            name: value for name, value in batch.fields.items() if value is not None
        }
        self._room.make_for(batch, batch.size(), is_one_row=False)
        with self.transaction():
            settled = self.write(scope, replace(batch, fields=kept, cleared=[]))
            self._removals.note(scope, batch)
        self._note_written(batch, settled)
        self._removals.load()
        with suppress(sqlite3.Error):  # The batch is stored, and the next one tries again.
            self._finish_removals()

    def _finish_removals(self) -> None:
        most = FIELDS_PER_STEP
        while self._removals.ranges:
            self._room.checkpoint()
            try:
                self._removals.step(most)
            except sqlite3.Error as error:
                if _code(error) not in NO_ROOM or most == 1:
                    raise
                most //= 2
            if not self._removals.ranges:
                self._room.checkpoint()  # It counts the pages that are free now.

    def _set_aside(self, scope: str, batch: Batch) -> bool:
        size = batch.size()
        if self._inbox.is_full():
            self._empty_inbox()
            self._room.checkpoint()  # Writing over the log takes half the time of lengthening it.
        is_suited = self._inbox.suits(batch, size) and self._room.keep_for_filing(batch.keep_free)
        if not is_suited:
            self._empty_inbox()
        try:
            self._written[-1] += self._room.make_for(batch, size, is_one_row=is_suited)
            if is_suited:
                self._inbox.add(scope, batch)
        finally:  # If the first batch has failed, nothing else would give that room back.
            self._room.is_keeping_for_filing = self._inbox.count > 0
        return is_suited

    def _empty_inbox(self) -> None:
        """If the write-ahead log cannot grow to take them all, they go one at a time."""
        self._finish_removals()
        if not self._inbox.count:
            return
        most = self._inbox.count
        while self._inbox.count:
            try:
                self._file_batches(most)
            except sqlite3.Error as error:
                if _code(error) not in NO_ROOM or most == 1:
                    raise
                most = 1
            if most == 1 and self._inbox.count:
                self._room.checkpoint()
        self._room.is_keeping_for_filing = False

    def _file_batches(self, count: int) -> None:
        with self.transaction():
            batches = self._inbox.take(count)
            settled = {scope: self.write(scope, batch) for scope, batch in batches.items()}
        self._inbox.filed(count)
        for scope, batch in batches.items():
            self._note_written(batch, settled[scope])

    def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        if log in self._inbox.logs:
            self._empty_inbox()
        return super().read(log, start, max_bytes)

    def _write_in_room(self, write: Callable[[], object]) -> None:
        """What fails for lack of room in the write-ahead log may fit once that is emptied."""
        for is_last in (False, True):
            try:
                write()
                return
            except sqlite3.Error as error:
                if _code(error) not in NO_ROOM:
                    raise
                self._room.shrink_wal()
                if is_last:
                    raise

    def _upgrade(self) -> None:
        log.info("upgrading %s to format version %d", self.name, FORMAT_VERSION)
        with self.transaction():
            for row in self._db.execute("SELECT * FROM definitions"):
                check_definition(*row)  # A damaged file is left as it is.
            for statement in ADDED_IN_FORMAT_2.split(";"):
                self._db.execute(statement)
            convert_keys(self)
            self._db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")

    def _check_format(self) -> None:
        if self._number("PRAGMA application_id") != APPLICATION_ID:
            raise StartupError(f"{self._path} is a database, but not one of Leveret's")
        check_version(self._number("PRAGMA user_version"), self.name)

    def _verify(self) -> None:
        if self._number("PRAGMA page_count") * PAGE_BYTES > VERIFY_BYTES:
            return
        (verdict,) = self._db.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise Damaged(" ".join(verdict.split()))
        for row in self._db.execute("SELECT * FROM chunks"):
            checked_chunk(*row)
        if self._number("PRAGMA user_version") > 1:
            for row in self._db.execute("SELECT * FROM bodies"):
                checked_body(*row)

    def translate(self, error: Exception) -> Exception:
        if not isinstance(error, sqlite3.Error):
            return error
        if _code(error) in NO_ROOM:
            return Full(str(error))
        code = _code(error) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            return Unavailable("another broker is using this data folder")
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            return Damaged(str(error))
        return Unavailable(f"{error} ({getattr(error, 'sqlite_errorname', 'no code')})")

    def tidy(self, idle: bool) -> bool:
        self._empty_inbox()
        if self.sweeper.has_work():
            self._step(CHUNKS_PER_SWEEP, self.sweeper.sweep)
            # What later commits leave can wait, or under load a sweep would follow each of them.
            if self.sweeper.has_work():
                return True
        if self._still:  # It needs the pages that a vacuum would cut off.
            return False
        free = self._number("PRAGMA freelist_count")
        # What the busiest of the last seconds has written may soon be needed again.
        if free > (0 if idle else SPARE_PAGES + 2 * max(self._written) // PAGE_BYTES):
            self._step(PAGES_PER_VACUUM, self._vacuum)
            return True
        if idle or (max(self._written) < QUIET_BYTES and self._room.is_wal_long()):
            self._room.shrink_wal()
        self._written.append(0)
        return False

    def _step(self, most: int, work: Callable[[int], None]) -> None:
        pages = self._room.pages_per_step(most)
        self._room.note_writing(pages * PAGE_BYTES // 2)
        self._write_in_room(partial(work, pages))

    def _vacuum(self, pages: int) -> None:
        # A script runs the pragma to its end, where `execute` would free one page.
        self._db.executescript(f"PRAGMA incremental_vacuum({pages})")

    def execute(self, statement: str, values: Sequence[object] = ()) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN")
            yield

    def insert_or_replace(self, table: str, rows: str, values: list[object], size: int) -> None:
        """A cached statement keeps a copy of its last values, so a large one is then run empty."""
        if size <= CACHED_VALUES_BYTES:
            self.execute(f"INSERT OR REPLACE INTO {table} VALUES {rows}", values)
            return
        statement = f"INSERT OR REPLACE INTO {table} SELECT * FROM (VALUES {rows}) WHERE ?"
        try:
            self.execute(statement, [*values, True])
        finally:
            self.execute(statement, [None] * len(values) + [False])

    def delete(self, table: str, condition: str, rows: Sequence[Row]) -> None:
        for some in portions(rows):
            any_of = " OR ".join([f"({condition})"] * len(some))
            self._db.execute(f"DELETE FROM {table} WHERE {any_of}", [*chain.from_iterable(some)])

    def _chunk_rows(self, log: int, start: int, max_bytes: int, most: int) -> list[Row]:
        found = []
        query = "SELECT * FROM chunks WHERE log = ? AND end_seq > ? ORDER BY end_seq"
        with closing(self._db.execute(query, (log, start))) as rows:
            for row in rows:
                found.append(row)
                max_bytes -= len(row[-1]) if isinstance(row[-1], bytes) else max_bytes
                if max_bytes <= 0 or len(found) == most:
                    break
        return found

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchall()[0][0])


def _code(error: sqlite3.Error) -> int:
    return getattr(error, "sqlite_errorcode", 0)
