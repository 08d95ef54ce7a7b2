"""The store of a broker without a disk. It outlives a restart, but not the process."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from operator import attrgetter

from leveret.core.log.batch import (
    Batch,
    Chunk,
    LogState,
    Record,
    Returned,
    Settled,
    Snapshot,
    StoredLog,
)
from leveret.core.log.ranges import Ranges
from leveret.store.backend import Backend

_START, _END = attrgetter("start"), attrgetter("end")


class KeptLog:
    def __init__(self, scope: str, state: LogState) -> None:
        self.scope = scope
        self.state = state
        self.chunks: list[Chunk] = []
        self.settled = Ranges()
        self.returned: dict[int, Returned] = {}

    def settle(self, start: int, end: int) -> None:
        self.settled.add(start, end)
        chunks = self.chunks
        del chunks[bisect_left(chunks, start, key=_START) : bisect_right(chunks, end, key=_END)]

    def forget_settled_returns(self) -> None:
        self.returned = {
            seq: row for seq, row in self.returned.items() if not self.settled.holds(seq)
        }

    def stored(self) -> StoredLog:
        settled = [Settled(self.state.id, start, end) for start, end in self.settled.runs()]
        return StoredLog(self.state, settled, list(self.returned.values()))


class MemoryBackend(Backend):
    name = "memory"
    blocks = False

    def __init__(self) -> None:
        self.definitions: dict[str, dict[str, Record]] = defaultdict(dict)
        self.logs: dict[int, KeptLog] = {}

    def open(self) -> dict[str, Snapshot]:
        self.logs = {number: log for number, log in self.logs.items() if log.state.owner}
        # Through JSON, so that recovery sees what it would see from a database.
        snapshots = {
            scope: Snapshot(json.loads(json.dumps(records)))
            for scope, records in self.definitions.items()
        }
        for log in self.logs.values():
            snapshots[log.scope].logs.append(log.stored())
        return snapshots

    def commit(self, scope: str, batch: Batch) -> None:
        definitions, logs = self.definitions[scope], self.logs
        for key, record in batch.definitions.items():
            if record is None:
                definitions.pop(key, None)
            else:
                definitions[key] = record
        for state in batch.logs:
            if state.id in logs:
                logs[state.id].state = state
            else:
                logs[state.id] = KeptLog(scope, state)
        for chunk in batch.chunks:
            chunks = logs[chunk.log].chunks
            if not chunks or chunks[-1].end < chunk.end:
                chunks.append(chunk)
        for row in batch.returned:
            logs[row.log].returned[row.seq] = row
        for run in batch.settled:
            logs[run.log].settle(run.start, run.end)
        for number in {run.log for run in batch.settled if logs[run.log].returned}:
            logs[number].forget_settled_returns()
        for number in batch.dropped:
            logs.pop(number, None)

    def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        chunks = self.logs[log].chunks if log in self.logs else []
        found = []
        for index in range(bisect_right(chunks, start, key=_END), len(chunks)):
            found.append(chunks[index])
            max_bytes -= len(chunks[index].data)
            if max_bytes <= 0:
                break
        return found
