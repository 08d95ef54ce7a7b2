"""The store in PostgreSQL, which several nodes share."""

import logging
import secrets
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from typing import Any

from leveret.core.base.errors import StartupError
from leveret.core.log.batch import Snapshot
from leveret.core.node import NODE_SCOPE
from leveret.store.link import SCHEMA, Link
from leveret.store.statements import Row
from leveret.store.tables import FORMAT_VERSION, Tables, check_version
from leveret.store.upgrade import convert_keys

CHUNKS_PER_READ = 512
# Long enough for a node that was killed to be known as gone.
OLD_NODES_SECONDS = 10
# For another node to finish its start, which may include an upgrade.
SETUP_SECONDS = 600
_SETUP_LOCK = int.from_bytes(b"LVRT", "big")

CREATE = """
CREATE TABLE cluster (format int, secret text, shared_version bigint);
CREATE TABLE nodes (id text PRIMARY KEY, name text, host text, port int, expires timestamptz);
CREATE SEQUENCE epochs;
CREATE TABLE leases (scope text PRIMARY KEY, owner text, epoch bigint, expires timestamptz);
CREATE TABLE definitions (
    scope text, key text, record text, checksum bigint, digest bytea, PRIMARY KEY (scope, digest)
);
CREATE TABLE logs (
    id bigint PRIMARY KEY, owner text, lane int, end_seq bigint, messages bigint,
    body_bytes bigint, delivered_end bigint, expiring int, scope text
);
CREATE TABLE chunks (
    log bigint, start_seq bigint, end_seq bigint, checksum bigint, data bytea,
    PRIMARY KEY (log, end_seq)
);
ALTER TABLE chunks ALTER data SET STORAGE EXTERNAL;
CREATE TABLE settled (log bigint, start_seq bigint, end_seq bigint, PRIMARY KEY (log, start_seq));
CREATE TABLE returned (log bigint, seq bigint, times bigint, PRIMARY KEY (log, seq));
"""
# A frozen node of format 1 that wakes up finds its leases gone, and cannot take any again.
ADDED_IN_FORMAT_2 = """
CREATE TABLE fields (
    scope text, name bytea, checksum bigint, value bytea, PRIMARY KEY (scope, name)
);
CREATE TABLE bodies (id bytea PRIMARY KEY, checksum bigint, data bytea);
ALTER TABLE bodies ALTER data SET STORAGE EXTERNAL;
CREATE TABLE shares (
    log bigint, seq bigint, body bytea REFERENCES bodies, size bigint, PRIMARY KEY (log, seq)
);
CREATE INDEX ON shares (body);
ALTER SEQUENCE epochs RENAME TO lease_epochs;
UPDATE leases SET owner = '', epoch = nextval('lease_epochs'), expires = '-infinity';
UPDATE cluster SET format = 2;
"""
# Each table's key, and the columns that a later row replaces.
UPSERTS = {
    "definitions": ("scope, digest", "record checksum"),
    "logs": ("id", "end_seq messages body_bytes delivered_end expiring"),
    "chunks": ("log, end_seq", "start_seq checksum data"),
    "settled": ("log, start_seq", "end_seq"),
    "returned": ("log, seq", "times"),
    "fields": ("scope, name", "checksum value"),
    "bodies": ("id", "checksum"),
    "shares": ("log, seq", "body size"),
}

log = logging.getLogger("leveret")


class PostgresTables(Tables):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link
        self.name = link.name
        self._is_first = False

    def open(self) -> dict[str, Snapshot]:
        """Until `finish_setup`, other nodes wait to start: one alone must make the first user."""
        self._wait_for_setup_lock()
        with self.transaction():
            if self.execute("SELECT to_regclass('cluster') IS NULL").fetchone()[0]:
                if self.execute(f"SELECT to_regnamespace('{SCHEMA}') IS NULL").fetchone()[0]:
                    self.execute(f"CREATE SCHEMA {SCHEMA}")
                self.link.connection().execute(CREATE)
                self.execute("INSERT INTO cluster VALUES (1, ?, 0)", [secrets.token_hex(32)])
                self.link.connection().execute(ADDED_IN_FORMAT_2)
        [(version,)] = self.rows("SELECT format FROM cluster")
        check_version(version, self.name)
        if version == 1:
            self._upgrade()
        snapshots = self.load(NODE_SCOPE)
        self._is_first = not snapshots
        return snapshots

    def _wait_for_setup_lock(self) -> None:
        deadline = time.monotonic() + SETUP_SECONDS
        if self.link.try_lock(_SETUP_LOCK):
            return
        log.warning("waiting for another node to finish setting up %s", self.name)
        while not self.link.try_lock(_SETUP_LOCK):
            if time.monotonic() > deadline:
                raise StartupError(
                    f"another node is still setting up {self.name} after {SETUP_SECONDS} s"
                )
            time.sleep(0.05)

    def has_lost_first_turn(self) -> bool:
        """If so, another node may have made the first user since, and even deleted it."""
        return self._is_first and not self.link.has_lock()

    def _upgrade(self) -> None:
        log.info("upgrading %s to format version %d", self.name, FORMAT_VERSION)
        deadline = time.monotonic() + OLD_NODES_SECONDS
        while running := self.rows("SELECT name FROM nodes WHERE expires > clock_timestamp()"):
            if time.monotonic() > deadline:
                raise StartupError(
                    f"{self.name} has format version 1, and cannot be upgraded while an older "
                    f"Leveret uses it: stop {', '.join(name for (name,) in running)} first"
                )
            time.sleep(0.2)
        with self.link.long_transaction():
            self.execute(  # One that is frozen may be in the middle of a commit, holding locks.
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, leases"
                " WHERE application_name = owner AND owner <> '' AND usename = current_user"
            )
            self.link.connection().execute(ADDED_IN_FORMAT_2)
            convert_keys(self)

    def finish_setup(self) -> None:
        self._is_first = False
        self.link.unlock()

    def end_overdue_call(self) -> None:
        self.link.cut_if_overdue()

    def close(self) -> None:
        self.link.close()

    def translate(self, error: Exception) -> Exception:
        return self.link.translate(error)

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        return self.link.execute(statement, values)

    def transaction(self) -> AbstractContextManager[None]:
        return self.link.transaction()

    def insert_or_replace(self, table: str, rows: str, values: list[object], size: int) -> None:
        key, columns = UPSERTS[table]
        changes = ", ".join(f"{column} = excluded.{column}" for column in columns.split())
        conflict = f"ON CONFLICT ({key}) DO UPDATE SET {changes}"
        self.execute(f"INSERT INTO {table} VALUES {rows} {conflict}", values)

    def write_definitions(self, kept: list[Row], removed: list[Row]) -> None:
        # A key can be longer than an index entry may be.
        self.upsert("definitions", [(*row, sha256(row[1].encode()).digest()) for row in kept])
        digests = [(scope, sha256(key.encode()).digest()) for scope, key in removed]
        self.delete("definitions", "scope = ? AND digest = ?", digests)

    def delete(self, table: str, condition: str, rows: Sequence[Row]) -> None:
        if rows:
            statement = f"DELETE FROM {table} WHERE {condition}".replace("?", "%s")
            self.link.connection().cursor().executemany(statement, rows)

    def _chunk_rows(self, log: int, start: int, max_bytes: int, most: int) -> list[Row]:
        rows: list[Row] = self.execute(
            """SELECT log, start_seq, end_seq, checksum, data FROM (
                SELECT *, sum(length(data)) OVER (ORDER BY end_seq) - length(data) AS before
                FROM chunks WHERE log = ? AND end_seq > ? ORDER BY end_seq LIMIT ?
            ) AS page WHERE before < ? ORDER BY end_seq""",
            [log, start, min(most, CHUNKS_PER_READ), max(1, max_bytes)],
        ).fetchall()
        return rows
