"""The SQL behind the SQLite store. docs/storage.md describes the format."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from zlib import crc32

from leveret.core.batch import Batch, Chunk, LogState, Returned, Settled, Snapshot, StoredLog
from leveret.core.errors import StartupError
from leveret.core.message import NEVER
from leveret.store.base import Damaged

FORMAT_VERSION = 1
APPLICATION_ID = int.from_bytes(b"LVRT", "big")
PAGE_BYTES = 16 * 1024
# A file up to this size is checked whole at start-up. In a larger one, chunks are checked as read.
VERIFY_BYTES = 32 * 1024 * 1024
# Free pages that are kept for reuse while commits keep coming.
SPARE_PAGES = 256 * 1024 * 1024 // PAGE_BYTES
CHUNKS_PER_SWEEP = 256
PAGES_PER_VACUUM = 1024
ROWS_PER_INSERT = 100

SCHEMA = f"""
BEGIN;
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


class Database:
    """Not thread-safe. Statements are few, since after each one the thread waits for the GIL."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._connection: sqlite3.Connection | None = None
        # Runs whose chunks may still be stored. They are never read, so they can go at leisure.
        self._garbage: dict[tuple[int, int], int] = {}
        self._logs_with_returns: set[int] = set()

    def open(self) -> dict[str, Snapshot]:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._connection = self._db = sqlite3.connect(self._path, timeout=0, isolation_level=None)
        # The lock keeps out a second broker, and ends with this process however that ends.
        self._db.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_new = self._number("SELECT count(*) FROM sqlite_master") == 0
        if is_new:
            self._db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
            self._db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        else:
            self._check_format()
            self._verify()
        self._db.executescript(f"""
            PRAGMA journal_mode = WAL;
            PRAGMA synchronous = FULL;
            PRAGMA fullfsync = ON;
            PRAGMA secure_delete = OFF;
            PRAGMA temp_store = MEMORY;
            PRAGMA cache_size = -8192;
            PRAGMA wal_autocheckpoint = {32 * 1024 * 1024 // PAGE_BYTES};
        """)
        if is_new:
            self._db.executescript(SCHEMA)
        return self._load()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _check_format(self) -> None:
        if self._number("PRAGMA application_id") != APPLICATION_ID:
            raise StartupError(f"{self._path} is a database, but not one of Leveret's")
        if (version := self._number("PRAGMA user_version")) > FORMAT_VERSION:
            raise StartupError(
                f"{self._path} has format version {version}, and this Leveret reads "
                f"up to {FORMAT_VERSION}: use a newer one"
            )

    def _verify(self) -> None:
        if self._number("PRAGMA page_count") * PAGE_BYTES > VERIFY_BYTES:
            return
        (verdict,) = self._db.execute("PRAGMA integrity_check(1)").fetchone()
        if verdict != "ok":
            raise Damaged(" ".join(verdict.split()))
        for row in self._db.execute("SELECT * FROM chunks").fetchall():
            _checked_chunk(*row)

    def _load(self) -> dict[str, Snapshot]:
        snapshots: dict[str, Snapshot] = defaultdict(Snapshot)
        for scope, key, record, checksum in self._db.execute(
            "SELECT * FROM definitions"
        ).fetchall():
            if _definition_checksum(scope, key, record) != checksum:
                raise Damaged(f"the definition {key} fails its checksum")
            snapshots[json.loads(scope)].definitions[key] = json.loads(record)
        logs: dict[int, StoredLog] = {}
        scratch: list[int] = []
        for *state, scope in self._db.execute("SELECT * FROM logs").fetchall():
            log = StoredLog(LogState(*state))
            if log.state.owner:
                logs[log.state.id] = log
                snapshots[json.loads(scope)].logs.append(log)
            else:
                scratch.append(log.state.id)
        for run in map(Settled._make, self._db.execute("SELECT * FROM settled").fetchall()):
            self._garbage[run.log, run.start] = run.end
            if run.log in logs:
                logs[run.log].settled.append(run)
        for row in map(Returned._make, self._db.execute("SELECT * FROM returned").fetchall()):
            self._logs_with_returns.add(row.log)
            if row.log in logs:
                logs[row.log].returned.append(row)
        if scratch:
            self.commit("", Batch(dropped=scratch))
        return snapshots

    def commit(self, scope: str, batch: Batch) -> None:
        scope = json.dumps(scope)  # A name need not be valid UTF-8.
        settled = batch.settled + [Settled(log, 0, NEVER) for log in batch.dropped]
        self._logs_with_returns.update(row.log for row in batch.returned)
        with self._transaction():
            self._write_definitions(scope, batch)
            self._insert("logs", [(*state, scope) for state in batch.logs])
            self._insert(
                "chunks", [(*chunk[:3], crc32(chunk.data), chunk.data) for chunk in batch.chunks]
            )
            self._insert("returned", batch.returned)
            self._delete("logs", "id = ?", [(log,) for log in batch.dropped])
            self._delete("settled", "log = ? AND start_seq >= ? AND start_seq < ?", settled)
            self._insert("settled", settled)
            with_returns = [run for run in settled if run.log in self._logs_with_returns]
            self._delete("returned", "log = ? AND seq >= ? AND seq < ?", with_returns)
        self._logs_with_returns.difference_update(batch.dropped)
        self._garbage.update({(run.log, run.start): run.end for run in settled})

    def _write_definitions(self, scope: str, batch: Batch) -> None:
        kept, removed = [], []
        for key, record in batch.definitions.items():
            if record is None:
                removed.append((scope, key))
            else:
                text = json.dumps(record)
                kept.append((scope, key, text, _definition_checksum(scope, key, text)))
        self._insert("definitions", kept)
        self._delete("definitions", "scope = ? AND key = ?", removed)

    def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        chunks = []
        query = "SELECT * FROM chunks WHERE log = ? AND end_seq > ? ORDER BY end_seq"
        with closing(self._db.execute(query, (log, start))) as rows:
            for row in rows:
                chunks.append(_checked_chunk(*row))
                max_bytes -= len(chunks[-1].data)
                if max_bytes <= 0:
                    break
        return chunks

    def tidy(self, idle: bool) -> bool:
        """Do one small step towards giving space back, and say whether more is left."""
        if self._garbage:
            self._sweep()
            if self._garbage or idle:
                return True
        if self._number("PRAGMA freelist_count") > (0 if idle else SPARE_PAGES):
            # A script runs the pragma to its end, where `execute` would free one page.
            self._db.executescript(f"PRAGMA incremental_vacuum({PAGES_PER_VACUUM})")
            return True
        if idle:
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        return False

    def _sweep(self) -> None:
        swept, allowance = [], CHUNKS_PER_SWEEP
        with self._transaction():
            for (log, start), end in self._garbage.items():
                deleted = self._db.execute(
                    "DELETE FROM chunks WHERE rowid IN (SELECT rowid FROM chunks WHERE log = ?1"
                    " AND end_seq > ?2 AND end_seq <= ?3 AND start_seq >= ?2 LIMIT ?4)",
                    (log, start, end, allowance),
                ).rowcount
                if deleted < allowance:
                    swept.append((log, start))
                    if end == NEVER:
                        self._delete("settled", "log = ?", [(log,)])
                allowance -= deleted + 1
                if allowance <= 0:
                    break
        for key in swept:
            del self._garbage[key]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._db:
            self._db.execute("BEGIN")
            yield

    def _insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        for start in range(0, len(rows), ROWS_PER_INSERT):
            some = rows[start : start + ROWS_PER_INSERT]
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            values = [value for row in some for value in row]
            self._db.execute(f"INSERT OR REPLACE INTO {table} VALUES {marks}", values)

    def _delete(self, table: str, condition: str, rows: Sequence[tuple[object, ...]]) -> None:
        if rows:
            self._db.executemany(f"DELETE FROM {table} WHERE {condition}", rows)

    def _number(self, query: str) -> int:
        return int(self._db.execute(query).fetchall()[0][0])


def _definition_checksum(scope: str, key: str, record: str) -> int:
    return crc32(f"{scope}{key}{record}".encode())


def _checked_chunk(log: int, start: int, end: int, checksum: int, data: bytes) -> Chunk:
    if not isinstance(data, bytes) or crc32(data) != checksum:
        raise Damaged(f"messages {start} to {end - 1} of log {log} fail their checksum")
    return Chunk(log, start, end, data)
