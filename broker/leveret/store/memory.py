"""The store of a broker without a disk. It outlives a restart, but not the process."""

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from operator import attrgetter

from leveret.core.base.message import NEVER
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
from leveret.core.log.chunk import may_be_thinned, thin
from leveret.core.log.ranges import Ranges
from leveret.store.backend import Backend

CHUNKS_PER_TIDY = 16
_START, _END = attrgetter("start"), attrgetter("end")


class KeptLog:
    def __init__(self, scope: str, state: LogState) -> None:
        self.scope = scope
        self.state = state
        self.chunks: list[Chunk] = []
        self.settled = Ranges()
        self.returned: dict[int, Returned] = {}
        self.holes = Ranges()  # Runs among live entries, whose chunks have not been looked at.

    def settle(self, start: int, end: int) -> None:
        self.settled.add(start, end)
        chunks = self.chunks
        del chunks[bisect_left(chunks, start, key=_START) : bisect_right(chunks, end, key=_END)]
        if start:
            self.holes.add(start, end)
        else:
            self.holes.forget_below(end)

    def thin_some(self) -> None:
        first = bisect_right(self.chunks, self.holes.first()[0], key=_END)
        some, settled = self.chunks[first : first + CHUNKS_PER_TIDY], self.settled
        for index, chunk in enumerate(some, first):
            is_touched = self.holes.count_within(chunk.start, chunk.end)
            if is_touched and may_be_thinned(chunk.start, chunk.end, chunk.size(), settled):
                shares = tuple(each for each in chunk.shares if not settled.holds(each.seq))
                self.chunks[index] = chunk._replace(data=thin(chunk.data, settled), shares=shares)
        self.holes.forget_below(some[-1].end if len(some) == CHUNKS_PER_TIDY else NEVER)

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
        self.fields: dict[str, dict[bytes, bytes]] = defaultdict(dict)
        self.logs: dict[int, KeptLog] = {}
        self._holed: set[int] = set()

    def open(self) -> dict[str, Snapshot]:
        self.logs = {number: log for number, log in self.logs.items() if log.state.owner}
        # Through JSON, so that recovery sees what it would see from a database.
        snapshots = {
            scope: Snapshot(json.loads(json.dumps(records)), [], sorted(self.fields[scope].items()))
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
        if batch.fields or batch.cleared:
            self._commit_fields(self.fields[scope], batch)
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
            if run.start:
                self._holed.add(run.log)
        for number in {run.log for run in batch.settled if logs[run.log].returned}:
            logs[number].forget_settled_returns()
        for number in batch.dropped:
            logs.pop(number, None)
        if not definitions and not any(log.scope == scope for log in logs.values()):
            del self.definitions[scope]  # Its vhost is deleted.
            self.fields.pop(scope, None)

    def _commit_fields(self, fields: dict[bytes, bytes], batch: Batch) -> None:
        for name, value in batch.fields.items():
            if value is None:
                fields.pop(name, None)
            else:
                fields[name] = value
        prefixes = tuple(batch.cleared)
        for name in [name for name in fields if name.startswith(prefixes)] if prefixes else ():
            del fields[name]

    def tidy(self, idle: bool) -> bool:
        if self._holed:
            number = self._holed.pop()
            if number in self.logs and not self.logs[number].holes.is_empty():
                self.logs[number].thin_some()
                self._holed.add(number)
        return bool(self._holed)

    def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        chunks = self.logs[log].chunks if log in self.logs else []
        found = []
        for index in range(bisect_right(chunks, start, key=_END), len(chunks)):
            found.append(chunks[index])
            max_bytes -= chunks[index].size()
            if max_bytes <= 0:
                break
        return found
