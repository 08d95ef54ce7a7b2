"""Small batches, stored whole in one row each until they are filed in the other tables together.

A job on Redis, or one confirmed message, changes rows on about six pages. Here it changes one.
"""

import json

import msgpack
from zlib_ng.zlib_ng import crc32

from leveret.core.log.batch import Batch, Chunk, LogState, Returned, Settled, joined
from leveret.store.checksums import is_intact
from leveret.store.errors import Damaged
from leveret.store.statements import Statements

SCHEMA = "CREATE TABLE IF NOT EXISTS inbox (id INTEGER PRIMARY KEY, checksum INTEGER, data BLOB)"
# Of one batch. However its rows are spread, filing it alone fits in the room that is kept for that.
MAX_ROWS = 128
MAX_BATCH_BYTES = 32 * 1024
MAX_BATCHES = 256
MAX_BYTES = 256 * 1024
# Of small batches in a row, before messages come here: each large one first has them filed.
SHORTEST_RUN = 16


class Inbox:
    def __init__(self, sql: Statements) -> None:
        self._sql = sql
        self.count = 0
        self.logs: set[int] = set()  # Those that have chunks here.
        self._size = 0
        self._small_run = 0

    def recover(self) -> None:
        self._sql.execute(SCHEMA)
        ((self.count,),) = self._sql.rows("SELECT count(*) FROM inbox")

    def is_full(self) -> bool:
        return self.count >= MAX_BATCHES or self._size >= MAX_BYTES

    def suits(self, batch: Batch, size: int) -> bool:
        """Keys come here at once. So does any small batch that would otherwise empty it."""
        rows = len(batch.fields) + len(batch.definitions) + len(batch.logs) + len(batch.chunks)
        rows += len(batch.settled) + len(batch.returned) + len(batch.dropped)
        is_small = (
            rows <= MAX_ROWS
            and size <= MAX_BATCH_BYTES
            and not batch.cleared
            and not any(chunk.shares for chunk in batch.chunks)
        )
        self._small_run = self._small_run + 1 if is_small else 0
        return is_small and bool(batch.fields or self.count or self._small_run > SHORTEST_RUN)

    def add(self, scope: str, batch: Batch) -> None:
        texts = json.dumps([scope, batch.definitions])
        chunks = [chunk[:4] for chunk in batch.chunks]
        lists = batch.logs, chunks, batch.settled, batch.returned, batch.dropped
        data = msgpack.packb([texts, *lists, batch.fields])
        self._sql.execute("INSERT INTO inbox VALUES (NULL, ?, ?)", (crc32(data), data))
        self.count += 1
        self._size += len(data)
        self.logs.update(chunk.log for chunk in batch.chunks)

    def take(self, most: int) -> dict[str, Batch]:
        """The oldest, joined by scope. Call it in a transaction, and `filed` after that."""
        rows = self._sql.rows("SELECT * FROM inbox ORDER BY id LIMIT ?", [most])
        self._sql.execute("DELETE FROM inbox WHERE id <= ?", [rows[-1][0]])
        by_scope: dict[str, list[Batch]] = {}
        for number, checksum, data in rows:
            if not is_intact(checksum, data):
                raise Damaged(f"batch {number} of the inbox fails its checksum")
            scope, batch = _unpack(data)
            by_scope.setdefault(scope, []).append(batch)
        return {scope: joined(batches, 0) for scope, batches in by_scope.items()}

    def filed(self, count: int) -> None:
        self.count -= count
        if not self.count:
            self.logs, self._size = set(), 0


def _unpack(data: bytes) -> tuple[str, Batch]:
    texts, logs, chunks, settled, returned, dropped, fields = msgpack.unpackb(data)
    scope, definitions = json.loads(texts)
    return scope, Batch(
        definitions, [LogState(*row) for row in logs], [Chunk(*row) for row in chunks],
        [Settled(*row) for row in settled], [Returned(*row) for row in returned], dropped, fields,
    )  # fmt: skip
