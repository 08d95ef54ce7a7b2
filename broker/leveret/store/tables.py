"""The five tables that hold everything, in SQLite and PostgreSQL alike. See docs/storage.md."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import Any
from zlib import crc32

from leveret.core.base.errors import StartupError
from leveret.core.base.message import NEVER
from leveret.core.log.batch import Batch, Chunk, LogState, Returned, Settled, Snapshot, StoredLog
from leveret.store.backend import Backend
from leveret.store.errors import Damaged

FORMAT_VERSION = 1
CHUNKS_PER_SWEEP = 256
ROWS_PER_INSERT = 100

Row = tuple[Any, ...]


class Tables(Backend):
    """Statements are few, since after each one the thread waits for the GIL."""

    def __init__(self) -> None:
        # Runs whose chunks may still be stored. They are never read, so they can go at leisure.
        self._garbage: dict[tuple[int, int], int] = {}
        self._logs_with_returns: set[int] = set()

    # What each database does in its own way. A statement marks its values with `?`.

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        raise NotImplementedError

    def transaction(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def _upsert_statement(self, table: str, rows: str) -> str:
        raise NotImplementedError

    def _delete(self, table: str, condition: str, rows: Sequence[Row]) -> None:
        raise NotImplementedError

    def _chunk_rows(self, log: int, start: int, max_bytes: int) -> Iterable[Row]:
        raise NotImplementedError

    def _write_definitions(self, kept: list[Row], removed: list[Row]) -> None:
        self._upsert("definitions", kept)
        self._delete("definitions", "scope = ? AND key = ?", removed)

    # What they share.

    def load(self, scope: str | None = None) -> dict[str, Snapshot]:
        """One scope, or all. Logs that were not to survive a restart are dropped."""
        where, values = ("", ()) if scope is None else (" WHERE scope = ?", (json.dumps(scope),))
        snapshots: dict[str, Snapshot] = defaultdict(Snapshot)
        query = f"SELECT scope, key, record, checksum FROM definitions{where}"
        for name, key, record, checksum in self.execute(query, values).fetchall():
            if _definition_checksum(name, key, record) != checksum:
                raise Damaged(f"the definition {key} fails its checksum")
            snapshots[json.loads(name)].definitions[key] = json.loads(record)
        logs: dict[int, StoredLog] = {}
        for *row, expiring, name in self.execute(f"SELECT * FROM logs{where}", values).fetchall():
            # Compiled code takes no integer for a bool.
            logs[row[0]] = log = StoredLog(LogState._make([*row, bool(expiring)]))
            if log.state.owner:
                snapshots[json.loads(name)].logs.append(log)
        ours = f"log IN (SELECT id FROM logs{where})"
        query = f"SELECT * FROM settled WHERE {ours} OR end_seq = {NEVER}"
        for run in map(Settled._make, self.execute(query, values).fetchall()):
            self._garbage[run.log, run.start] = run.end
            if run.log in logs:
                logs[run.log].settled.append(run)
        query = f"SELECT * FROM returned WHERE {ours}"
        for returned in map(Returned._make, self.execute(query, values).fetchall()):
            self._logs_with_returns.add(returned.log)
            logs[returned.log].returned.append(returned)
        if scratch := [log.state.id for log in logs.values() if not log.state.owner]:
            self.commit(scope or "", Batch(dropped=scratch))
        return snapshots

    def commit(self, scope: str, batch: Batch) -> None:
        with self.transaction():
            self._check_ownership(scope, batch)
            settled = self.write(scope, batch)
        self._logs_with_returns.difference_update(batch.dropped)
        self._garbage.update({(run.log, run.start): run.end for run in settled})

    def _check_ownership(self, scope: str, batch: Batch) -> None:
        """Raise Fenced if another node may have the scope."""

    def write(self, scope: str, batch: Batch) -> list[Settled]:
        scope = json.dumps(scope)  # A name need not be valid UTF-8.
        # A log can report twice in one batch, and then its later word holds.
        states = {state.id: (*state[:-1], int(state.expiring), scope) for state in batch.logs}
        settled = _outermost(batch.settled + [Settled(log, 0, NEVER) for log in batch.dropped])
        returned = {(row.log, row.seq): row for row in batch.returned}
        self._logs_with_returns.update(log for log, _ in returned)
        texts = {
            key: json.dumps(record)
            for key, record in batch.definitions.items()
            if record is not None
        }
        self._write_definitions(
            [
                (scope, key, text, _definition_checksum(scope, key, text))
                for key, text in texts.items()
            ],
            [(scope, key) for key in batch.definitions if key not in texts],
        )
        self._upsert("logs", list(states.values()))
        self._upsert(
            "chunks", [(*chunk[:3], crc32(chunk.data), chunk.data) for chunk in batch.chunks]
        )
        self._upsert("returned", list(returned.values()))
        self._delete("logs", "id = ?", [(log,) for log in batch.dropped])
        self._delete("settled", "log = ? AND start_seq >= ? AND start_seq < ?", settled)
        self._upsert("settled", settled)
        with_returns = [run for run in settled if run.log in self._logs_with_returns]
        self._delete("returned", "log = ? AND seq >= ? AND seq < ?", with_returns)
        return settled

    def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        return [checked_chunk(*row) for row in self._chunk_rows(log, start, max_bytes)]

    def tidy(self, idle: bool) -> bool:
        if self._garbage:
            self._sweep(CHUNKS_PER_SWEEP)
        return bool(self._garbage)

    def _sweep(self, allowance: int) -> None:
        swept = []
        with self.transaction():
            for (log, start), end in self._garbage.items():
                deleted = self.execute(
                    "DELETE FROM chunks WHERE log = ? AND end_seq IN (SELECT end_seq FROM chunks"
                    " WHERE log = ? AND end_seq > ? AND end_seq <= ? AND start_seq >= ? LIMIT ?)",
                    (log, log, start, end, start, allowance),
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

    def _upsert(self, table: str, rows: Sequence[Row]) -> None:
        for start in range(0, len(rows), ROWS_PER_INSERT):
            some = rows[start : start + ROWS_PER_INSERT]
            marks = ", ".join([f"({', '.join('?' * len(some[0]))})"] * len(some))
            self.execute(
                self._upsert_statement(table, marks), [value for row in some for value in row]
            )


def check_version(version: int, where: str) -> None:
    if version > FORMAT_VERSION:
        raise StartupError(
            f"{where} has format version {version}, and this Leveret reads "
            f"up to {FORMAT_VERSION}: use a newer one"
        )


def _outermost(runs: list[Settled]) -> list[Settled]:
    kept: list[Settled] = []
    for run in sorted(runs, key=lambda run: (run.log, run.start, -run.end)):
        if not kept or kept[-1].log != run.log or kept[-1].end < run.end:
            kept.append(run)
    return kept


def _definition_checksum(scope: str, key: str, record: str) -> int:
    return crc32(f"{scope}{key}{record}".encode())


def checked_chunk(log: int, start: int, end: int, checksum: int, data: bytes) -> Chunk:
    if not isinstance(data, bytes) or crc32(data) != checksum:
        raise Damaged(f"messages {start} to {end - 1} of log {log} fail their checksum")
    return Chunk(log, start, end, data)
