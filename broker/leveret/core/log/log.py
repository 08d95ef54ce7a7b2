"""A numbered sequence of entries in the store. Queues, streams and delays are all built on it."""

import secrets
from collections.abc import Callable

from leveret.core.base.errors import InternalError
from leveret.core.base.message import NEVER, Entry
from leveret.core.log import chunk
from leveret.core.log.batch import Batch, Chunk, LogState, Returned, Settled, StoredLog
from leveret.core.log.journal import Changed, Journal, PageRequest
from leveret.core.log.ranges import Ranges, runs


class Log(Changed):
    def __init__(self, journal: Journal, owner: str, lane: int) -> None:
        self.journal = journal
        self.id = secrets.randbits(60)
        self.owner = owner
        self.lane = lane
        self.end = 0
        self.durable_count = 0
        self.durable_bytes = 0
        self.expiring = False
        self.damage = ""
        self.chunk_bytes = chunk.CHUNK_BYTES
        self._delivered_end = 0
        self._stored_delivered_end = 0
        self._recovered_end = 0
        self._recovered_returns: dict[int, int] = {}
        self._settled = Ranges()
        self._appended: list[Entry] = []
        self._removed: list[int] = []
        self._removed_runs: list[tuple[int, int]] = []
        self._returned: list[Entry] = []
        self._noted = False
        self._dropped = False

    @staticmethod
    def recover(journal: Journal, stored: StoredLog) -> "Log":
        state = stored.state
        log = Log(journal, state.owner, state.lane)
        log.id = state.id
        log.end = log._recovered_end = state.end
        log.durable_count, log.durable_bytes = state.messages, state.body_bytes
        log.expiring = state.expiring
        log._delivered_end = log._stored_delivered_end = min(state.delivered_end, state.end)
        log._recovered_returns = {row.seq: row.times for row in stored.returned}
        for run in stored.settled:
            log._settled.add(run.start, run.end)
        return log

    def append(self, entry: Entry) -> None:
        if entry.seq != self.end:  # Numbers that were never logged count as settled.
            self._removed_runs.append((self.end, entry.seq))
        self.end = entry.seq + 1
        entry.logged = True
        self._appended.append(entry)
        self.journal.unwritten += entry.message.weight()
        if entry.durable:
            self.durable_count += 1
            self.durable_bytes += len(entry.message.body)
            self.journal.promises += 1
        self._note()

    def settle(self, entry: Entry) -> None:
        entry.logged = False
        self._removed.append(entry.seq)
        if entry.durable:
            self.durable_count -= 1
            self.durable_bytes -= len(entry.message.body)
        self._note()

    def settle_run(self, start: int, end: int, durable_count: int, durable_bytes: int) -> None:
        if start < end:
            self._removed_runs.append((start, end))
            self.durable_count -= durable_count
            self.durable_bytes -= durable_bytes
            self._note()

    def record_return(self, entry: Entry) -> None:
        self._returned.append(entry)
        self._note()

    def begin_deliveries(self) -> None:
        """From now until `end_deliveries`, a crash leaves every entry marked as redelivered."""
        if self._stored_delivered_end != NEVER:
            self._stored_delivered_end = NEVER
            if self.end:
                self._note()
                if not self.journal.failing:
                    self.journal.hold_replies()

    def end_deliveries(self, undelivered: int) -> None:
        if self._stored_delivered_end == NEVER and self.end:
            self._stored_delivered_end = max(self._delivered_end, undelivered)
            self._note()

    def drop(self) -> None:
        self._dropped = True
        if self.end:
            self.journal.drop_log(self.id)

    def read(self, start: int, max_bytes: int, receive: Callable[[list[Entry], int], None]) -> None:
        """Later, `receive` gets the live entries from `start` on, and where to read next.

        If the stored data is damaged it gets none, and `damage` says why.
        """
        start = self._settled.run_around(start)[1]

        def deliver(chunks: list[Chunk]) -> None:
            entries = [entry for stored in chunks for entry in chunk.unpack(stored.data)]
            receive(self._live(entries, start), chunks[-1].end if chunks else start)

        def fail(damage: str) -> None:
            self.damage = damage
            receive([], start)

        self.journal.request_page(PageRequest(self.id, start, max_bytes, deliver, fail))

    def read_now(self, start: int, end: int, max_bytes: int) -> list[Entry]:
        """Every entry in a range that has no gaps. Redis's commands cannot pause for a page."""
        unsealed = [entry for entry in self._appended if start <= entry.seq < end]
        found: list[Entry] = []
        while start < end - len(unsealed):
            chunks = self.journal.read_now(self.id, start, max_bytes)
            if not chunks or chunks[0].start > start:
                raise InternalError(f"entry {start} of log {self.id} is missing from the store")
            found += [
                entry
                for each in chunks
                for entry in chunk.unpack(each.data)
                if start <= entry.seq < end
            ]
            start = chunks[-1].end
        return found + unsealed

    def _live(self, entries: list[Entry], start: int) -> list[Entry]:
        live: list[Entry] = []
        skip_until = live_until = start
        for entry in entries:
            seq = entry.seq
            if seq >= live_until:
                skip_until = self._settled.run_around(seq)[1]
                live_until = self._settled.next_start(seq, NEVER)
            if seq < skip_until:
                continue
            if seq < self._recovered_end:
                if not entry.durable:  # Paged out before a restart, which it does not survive.
                    self.settle(entry)
                    continue
                entry.redelivered = seq < self._delivered_end
                entry.returns = self._recovered_returns.get(seq, 0)
            live.append(entry)
        return live

    def add_changes_to(self, batch: Batch) -> None:
        self._noted = False
        if not self._dropped:
            batch.logs.append(self._state())
            # An entry that was settled before it could be written needs no write.
            unsettled = [entry for entry in self._appended if entry.logged]
            batch.chunks += chunk.pack(self.id, unsettled, self.chunk_bytes)
            batch.returned += [
                Returned(self.id, e.seq, e.returns) for e in self._returned if e.logged
            ]
            batch.settled += self._merge_removed()
        self._appended, self._returned, self._removed, self._removed_runs = [], [], [], []

    def _state(self) -> LogState:
        return LogState(
            self.id, self.owner, self.lane, self.end, self.durable_count, self.durable_bytes,
            self._stored_delivered_end, self.expiring,
        )  # fmt: skip

    def _merge_removed(self) -> list[Settled]:
        removed = self._removed_runs + runs(self._removed)
        for start, end in removed:
            self._settled.add(start, end)
        merged = {self._settled.run_around(start) for start, _ in removed}
        return [Settled(self.id, start, end) for start, end in merged]

    def _note(self) -> None:
        if not self._noted:
            self._noted = True
            self.journal.note(self)
