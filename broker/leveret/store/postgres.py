"""The store in PostgreSQL, which several nodes share. Every commit checks its vhost's lease."""

import json
import secrets
from collections.abc import Sequence
from contextlib import AbstractContextManager
from hashlib import sha256
from typing import Any

from leveret.core.log.batch import Batch, Snapshot
from leveret.core.node import NODE_SCOPE
from leveret.core.vhost import VHOST_KEY
from leveret.store.errors import Fenced
from leveret.store.link import SCHEMA, Link
from leveret.store.tables import FORMAT_VERSION, Row, Tables, check_version

LEASE_SECONDS = 5
RENEWED = f"clock_timestamp() + interval '{LEASE_SECONDS} seconds'"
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
    def __init__(self, url: str) -> None:
        super().__init__()
        # New at each start, so that a node never mistakes its past leases for its own.
        self.node_id = f"leveret-{secrets.token_hex(8)}"
        self.link = Link(url, self.node_id)
        self.name = self.link.name
        self.epochs: dict[str, int] = {}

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

    def acquire(self, scope: str) -> Snapshot | None:
        """Take a lease that has lapsed, and raise its epoch. None if another node holds it."""
        free = "scope = ? AND (expires < clock_timestamp() OR owner = ?)"
        values = [json.dumps(scope), self.node_id]
        # A frozen owner may be in the middle of a commit, holding locks.
        self.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity, leases"
            f" WHERE application_name = owner AND usename = current_user AND {free} AND owner <> ?",
            [*values, self.node_id],
        )
        with self.transaction():
            # This lock waits for the old owner's last commit, and makes its next one fail.
            if not self.execute(f"SELECT 1 FROM leases WHERE {free} FOR UPDATE", values).fetchone():
                return None
            (epoch,) = self.execute(
                f"UPDATE leases SET owner = ?, epoch = nextval('epochs'), expires = {RENEWED}"
                " WHERE scope = ? RETURNING epoch",
                values[::-1],
            ).fetchone()
        self.epochs[scope] = epoch
        return self.load(scope)[scope]

    def release(self, scope: str) -> None:
        with self.transaction():
            self.execute(
                "UPDATE leases SET owner = '', expires = '-infinity' WHERE scope = ? AND epoch = ?",
                [json.dumps(scope), self.epochs.get(scope, 0)],
            )

    def _check_ownership(self, scope: str, batch: Batch) -> None:
        if scope == NODE_SCOPE:  # Any node may change users. The others see the version move.
            self.execute("UPDATE cluster SET shared_version = shared_version + 1")
            return
        name = json.dumps(scope)
        fence = "SELECT 1 FROM leases WHERE scope = ? AND epoch = ? FOR KEY SHARE"
        if not self.execute(fence, [name, self.epochs.get(scope, 0)]).fetchone():
            if batch.definitions.get(VHOST_KEY) is None or not (
                created := self.create_lease(scope, self.node_id)
            ):
                raise Fenced(scope)
            self.epochs[scope] = created
        if batch.definitions.get(VHOST_KEY, {}) is None:
            self.execute("DELETE FROM leases WHERE scope = ?", [name])

    def create_lease(self, scope: str, owner: str) -> int | None:
        expires = RENEWED if owner else "'-infinity'"
        row = self.execute(
            f"INSERT INTO leases VALUES (?, ?, nextval('epochs'), {expires})"
            " ON CONFLICT DO NOTHING RETURNING epoch",
            [json.dumps(scope), owner],
        ).fetchone()
        return row[0] if row else None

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
