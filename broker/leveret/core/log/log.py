"""A numbered sequence of entries in the store. Queues, streams and delays are all built on it."""

import secrets
from bisect import bisect_left
from collections.abc import Callable

from leveret.core.base.errors import InternalError
from leveret.core.base.message import NEVER, Entry
from leveret.core.log import chunk
from leveret.core.log.batch import Batch, Chunk, LogState, Returned, Settled, StoredLog
from leveret.core.log.changes import Changes, Indexed
from leveret.core.log.journal import Journal, PageRequest
from leveret.core.log.ranges import Ranges, runs, without
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Changed, Track


class Log(Changed):
    def __init__(self, journal: Journal, track: Track, owner: str, lane: int = 0) -> None:
        self.journal = journal
        self.track = track
        self.id = secrets.randbits(60)
        self.owner = owner
        self.lane = lane
        self.end = 0
        self.durable_count = 0
        self.durable_bytes = 0
        self.expiring = False
        self.damage = ""
        self.chunk_bytes = chunk.CHUNK_BYTES
        self.keeps_arrivals = False  # If so, that time is stored in place of when an entry is due.
        self._delivered_end = 0
        self._stored_delivered_end = 0
        self._recovered_end = 0
        self._recovered_returns: dict[int, int] = {}
        self._settled = Ranges()
        self._changes: Changes | None = None
        self._sealed: Changes | None = None
        self._sealed_end = 0
        self._stored_end = 0
        self._drop: Ticket | None = None

    def recover(self, stored: StoredLog) -> None:
        state = stored.state
        self.id = state.id
        self.end = self._recovered_end = self._stored_end = state.end
        self.durable_count, self.durable_bytes = state.messages, state.body_bytes
        self.expiring = state.expiring
        self._delivered_end = self._stored_delivered_end = min(state.delivered_end, state.end)
        self._recovered_returns = {row.seq: row.times for row in stored.returned}
        for run in stored.settled:
            self._settled.add(run.start, run.end)

    # Changing it.

    def append(self, entry: Entry) -> None:
        changes = self._changes or self._begin_changes()
        if entry.seq != self.end:  # Numbers that were never logged count as settled.
            changes.removed_runs.append((self.end, entry.seq))
        self.end = entry.seq + 1
        entry.logged = True
        changes.appended.append(entry)
        self.journal.unwritten += entry.message.weight()
        if entry.durable:
            self.durable_count += 1
            self.durable_bytes += len(entry.message.body)

    def settle(self, entry: Entry) -> None:
        entry.logged = False
        (self._changes or self._begin_changes()).removed.append(entry.seq)
        if entry.durable:
            self.durable_count -= 1
            self.durable_bytes -= len(entry.message.body)

    def tie(self, entry: Entry) -> None:
        """Its removal is half of a move, and must never be stored before the other half."""
        if entry.durable and not entry.logged:
            (self._changes or self._begin_changes()).tied[entry.seq] = len(entry.message.body)

    def settle_run(self, start: int, end: int, durable_count: int, durable_bytes: int) -> None:
        if start < end:
            self._changes_to_removals().removed_runs.append((start, end))
            self.durable_count -= durable_count
            self.durable_bytes -= durable_bytes

    def record_return(self, entry: Entry) -> None:
        (self._changes or self._begin_changes()).returned.append(entry)

    def index(self, key: str, part: Indexed | None) -> None:
        self._changes_to_removals().index[key] = part

    def begin_deliveries(self) -> Ticket | None:
        """From its ticket until `end_deliveries`, a crash marks every entry as redelivered."""
        self._stored_delivered_end = NEVER
        if self.end == 0:
            return None
        self._changes_to_removals()
        return self.journal.removals.ticket() if self.durable_count else None

    def end_deliveries(self, undelivered: int) -> None:
        if self._stored_delivered_end == NEVER and self.end:
            self._stored_delivered_end = max(self._delivered_end, undelivered)
            self._changes_to_removals()

    def drop(self, track: Track) -> None:
        """`track` is the one on which its owner's definition goes."""
        if self.end:
            self._drop = track.drop_log(self.id)
            if any(len(changes.tied) > 0 for changes in self._unstored()):
                self.journal.entangle()

    def removal_ticket(self) -> Ticket | None:
        """Covers every entry that has been settled so far, but for the tied ones."""
        is_due = self.owner != "" and any(each.has_removals() for each in self._unstored())
        return self.journal.removals.ticket() if is_due else None

    def append_ticket(self) -> Ticket | None:
        """Covers every entry that has been appended so far."""
        if self._changes is not None and self._changes.appended:
            return self.track.latest()
        return self.track.sealed_ticket() if self._stored_end < self.end else None

    def _begin_changes(self) -> Changes:
        changes = self._changes = Changes()
        self.track.note(self)
        return changes

    def _changes_to_removals(self) -> Changes:
        """For a change to what `add_removals_to` stores."""
        changes = self._changes or self._begin_changes()
        changes.removal = None
        return changes

    def _unstored(self) -> list[Changes]:
        return [changes for changes in (self._sealed, self._changes) if changes is not None]

    # Reading it.

    def read(self, start: int, max_bytes: int, receive: Callable[[list[Entry], int], None]) -> None:
        """Later, `receive` gets the live entries from `start` on, and where to read next.

        If the stored data is damaged it gets none, and `damage` says why.
        """
        start = self._settled.run_around(start)[1]

        def deliver(chunks: list[Chunk]) -> None:
            if chunks:
                receive(self._live(self._unpack(chunks), start), chunks[-1].end)
            else:
                entries = self._in_memory(start, self.end, max_bytes)
                receive(self._live(entries, start), entries[-1].seq + 1 if entries else start)

        def fail(damage: str) -> None:
            self.damage = damage
            receive([], start)

        self.journal.request_page(PageRequest(self.id, start, max_bytes, deliver, fail))

    def read_now(self, start: int, end: int, max_bytes: int) -> list[Entry]:
        """Every entry in a range that has no gaps. Redis's commands cannot pause for a page."""
        unstored = self._in_memory(start, end, NEVER)
        end -= len(unstored)
        found: list[Entry] = []
        while start < end:
            chunks = self.journal.read_now(self.id, start, max_bytes)
            if not chunks or chunks[0].start > start:
                raise InternalError(f"entry {start} of log {self.id} is missing from the store")
            found += [entry for entry in self._unpack(chunks) if start <= entry.seq < end]
            start = chunks[-1].end
        return found + unstored

    def _unpack(self, chunks: list[Chunk]) -> list[Entry]:
        return [entry for each in chunks for entry in chunk.unpack(each.data, self.keeps_arrivals)]

    def _in_memory(self, start: int, end: int, max_bytes: int) -> list[Entry]:
        """Those that the store does not have yet."""
        found: list[Entry] = []
        for changes in self._unstored():
            appended = changes.appended
            for index in range(bisect_left(appended, start, key=_seq_of), len(appended)):
                entry = appended[index]
                if entry.seq >= end or max_bytes <= 0:
                    break
                if entry.logged:
                    found.append(entry)
                    max_bytes -= entry.message.weight()
        return found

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

    # Storing it.

    def add_changes_to(self, batch: Batch) -> None:
        changes, self._changes = self._changes, None
        if changes is None:
            return
        for key, part in changes.index.items():
            batch.definitions[key] = None if part is None else part.record()
        self._consolidate(changes)
        if self._drop is None:
            batch.logs.append(self._state(self.end, self.durable_count, self.durable_bytes))
            batch.chunks += chunk.pack(
                self.id, changes.appended, self.keeps_arrivals, self.chunk_bytes
            )
            batch.returned += [Returned(self.id, e.seq, e.returns) for e in changes.returned]
            batch.settled += [Settled(self.id, start, end) for start, end in changes.removed_runs]
        if self._sealed is None:
            self._sealed = changes
        else:
            self._sealed.absorb(changes)
        self._sealed_end = self.end

    def add_removals_to(self, batch: Batch, ticket: Ticket) -> None:
        """As if nothing had been appended, or moved elsewhere, since the last whole commit."""
        changes, end = self._changes, self._stored_end
        if changes is None or changes.removals_are_stored():
            return
        changes.held_up = True
        self._consolidate(changes)
        changes.removal = ticket
        if end == 0 or (self._drop is not None and self._drop.stored):
            return
        tied = sorted([seq for seq in changes.tied if seq < end])
        unstored = [len(entry.message.body) for entry in changes.appended if entry.durable]
        count = self.durable_count + len(tied) - len(unstored)
        size = self.durable_bytes + sum([changes.tied[seq] for seq in tied]) - sum(unstored)
        batch.logs.append(self._state(end, count, size))
        clipped = [(start, min(stop, end)) for start, stop in changes.removed_runs if start < end]
        batch.settled += [Settled(self.id, start, stop) for start, stop in without(clipped, tied)]
        batch.definitions.update({key: None for key, part in changes.index.items() if part is None})

    def adds_messages(self) -> bool:
        return self._drop is None and self._changes is not None and len(self._changes.appended) > 0

    def changes_stored(self) -> None:
        self._sealed, self._stored_end = None, self._sealed_end

    def changes_refused(self) -> bool:
        sealed, later = self._sealed, self._changes
        if sealed is None:
            return False
        if later is not None:
            sealed.absorb(later)
        sealed.held_up = True
        self._sealed, self._changes = None, sealed
        return later is None

    def _consolidate(self, changes: Changes) -> None:
        """Turn its removals into whole runs. What was removed before it was stored is not."""
        if changes.removed:
            changes.removal = None
        removed = changes.removed_runs + runs(changes.removed)
        for start, end in removed:
            self._settled.add(start, end)
        changes.removed = []
        changes.removed_runs = sorted({self._settled.run_around(start) for start, _ in removed})
        changes.returned = [entry for entry in changes.returned if entry.logged]
        changes.appended = [entry for entry in changes.appended if entry.logged]
        if changes.held_up:  # A purge does not visit its entries.
            changes.appended = [e for e in changes.appended if not self._settled.holds(e.seq)]

    def _state(self, end: int, count: int, size: int) -> LogState:
        return LogState(
            self.id, self.owner, self.lane, end, count, size, self._stored_delivered_end,
            self.expiring,
        )  # fmt: skip


def _seq_of(entry: Entry) -> int:
    return entry.seq
