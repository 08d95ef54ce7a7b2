"""The store in PostgreSQL, which several nodes share."""

import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from typing import Any

from leveret.core.log.batch import Snapshot
from leveret.core.node import NODE_SCOPE
from leveret.store.link import SCHEMA, Link
from leveret.store.tables import FORMAT_VERSION, Row, Tables, check_version

CHUNKS_PER_READ = 512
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
# Each table's key, and the columns that a later row replaces.
UPSERTS = {
    "definitions": ("scope, digest", "record checksum"),
    "logs": ("id", "end_seq messages body_bytes delivered_end expiring"),
    "chunks": ("log, end_seq", "start_seq checksum data"),
    "settled": ("log, start_seq", "end_seq"),
    "returned": ("log, seq", "times"),
}


class PostgresTables(Tables):
    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link
        self.name = link.name

    def open(self) -> dict[str, Snapshot]:
        """Until `finish_setup`, other nodes wait to start: one alone must make the first user."""
        self.execute("SELECT pg_advisory_lock(?)", [_SETUP_LOCK])
        with self.transaction():
            if self.execute("SELECT to_regclass('cluster') IS NULL").fetchone()[0]:
                if self.execute(f"SELECT to_regnamespace('{SCHEMA}') IS NULL").fetchone()[0]:
                    self.execute(f"CREATE SCHEMA {SCHEMA}")
                self.link.connection().execute(CREATE)
                self.execute(
                    "INSERT INTO cluster VALUES (?, ?, 0)", [FORMAT_VERSION, secrets.token_hex(32)]
                )
        check_version(self.execute("SELECT format FROM cluster").fetchone()[0], self.name)
        return self.load(NODE_SCOPE)

    def finish_setup(self) -> None:
        self.execute("SELECT pg_advisory_unlock_all()")

    def close(self) -> None:
        self.link.close()

    def translate(self, error: Exception) -> Exception:
        return self.link.translate(error)

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        return self.link.execute(statement, values)

    def transaction(self) -> AbstractContextManager[None]:
        return self.link.transaction()

    def _upsert_statement(self, table: str, rows: str) -> str:
        key, columns = UPSERTS[table]
        changes = ", ".join(f"{column} = excluded.{column}" for column in columns.split())
        return f"INSERT INTO {table} VALUES {rows} ON CONFLICT ({key}) DO UPDATE SET {changes}"

    def _write_definitions(self, kept: list[Row], removed: list[Row]) -> None:
        # A key can be longer than an index entry may be.
        self._upsert("definitions", [(*row, sha256(row[1].encode()).digest()) for row in kept])
        digests = [(scope, sha256(key.encode()).digest()) for scope, key in removed]
        self._delete("definitions", "scope = ? AND digest = ?", digests)

    def _delete(self, table: str, condition: str, rows: Sequence[Row]) -> None:
        if rows:
            statement = f"DELETE FROM {table} WHERE {condition}".replace("?", "%s")
            self.link.connection().cursor().executemany(statement, rows)

    def _chunk_rows(self, log: int, start: int, max_bytes: int) -> list[Row]:
        rows: list[Row] = self.execute(
            f"""SELECT log, start_seq, end_seq, checksum, data FROM (
                SELECT *, sum(length(data)) OVER (ORDER BY end_seq) - length(data) AS before
                FROM chunks WHERE log = ? AND end_seq > ? ORDER BY end_seq LIMIT {CHUNKS_PER_READ}
            ) AS page WHERE before < ? ORDER BY end_seq""",
            [log, start, max(1, max_bytes)],
        ).fetchall()
        return rows
