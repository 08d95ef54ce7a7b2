"""Where the messages of entries wait that are out of their order: unacked, or returned."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Final

from leveret.core.base.message import OVERHEAD, Entry
from leveret.core.log.bundles import messages_in
from leveret.core.log.chunk import CHUNK_BYTES
from leveret.core.log.log import Log
from leveret.core.log.reader import Reader, Steps

ENTRIES_PER_FETCH: Final = 2000
READS_PER_FETCH: Final = 32


class Shelf:
    """That is their log, or for those that it never had, a spare one that no restart keeps."""

    def __init__(self, log: Log) -> None:
        self.log = log
        self.spare: Log | None = None
        self._reads = 0
        self._waiters: dict[Callable[[], None], None] = {}

    def put(self, entry: Entry) -> bool:
        """Hollow it out, unless the store is yet to take it."""
        if entry.logged and not self.log.is_stored(entry.seq):
            return False
        if not (entry.logged or entry.spare_seq >= 0 or self.log.is_dropped):
            spare = self.spare = self.spare or Log(self.log.journal, self.log.track, "")
            entry.spare_seq = spare.end
            spare.append(Entry(entry.message, spare.end, False))
        entry.hollow_out()
        return True

    def forget(self, entry: Entry) -> None:
        """It has left, and its own log did not have it."""
        if self.spare is not None and entry.spare_seq >= 0:
            self.spare.settle_run(entry.spare_seq, entry.spare_seq + 1, 0, 0)
            entry.spare_seq = -1

    def is_reading(self) -> bool:
        return self._reads > 0

    def fetch(
        self,
        hollow: list[Entry],
        max_bytes: int,
        on_filled: Callable[[Entry], None],
        done: Callable[[], None],
    ) -> None:
        """Fill the first few. If another fetch is under way, `done` only says when that is."""
        self._waiters[done] = None
        if self._reads:
            return
        wanted: dict[Log, dict[int, Entry]] = {}
        for entry in hollow:
            log, seq = self._place_of(entry)
            wanted.setdefault(log, {})[seq] = entry
            max_bytes -= entry.size
            if max_bytes <= 0:
                break
        for log, entries in wanted.items():
            for start, end in _spans(entries)[:READS_PER_FETCH]:
                self._reads += 1
                receive = partial(self._receive, log, entries, start, on_filled)
                log.read_range(start, end, receive, entries)

    def _receive(
        self,
        log: Log,
        wanted: dict[int, Entry],
        start: int,
        on_filled: Callable[[Entry], None],
        found: list[Entry],
    ) -> None:
        for copy in found:
            entry = wanted[copy.seq]
            if entry.is_hollow:
                entry.message, entry.is_hollow = copy.message, False
                on_filled(entry)
        first, is_found = wanted[start], len(found) > 0 and found[0].seq == start
        # Even one that is found may be hollow, since `on_filled` can let go of it again.
        if not is_found and first.is_hollow and (first.logged or first.spare_seq >= 0):
            self.log.damage = log.damage or f"message {start} of log {log.id} is missing"
        self._reads -= 1
        if self._reads == 0:
            waiters, self._waiters = self._waiters, {}
            for waiter in waiters:
                waiter()

    def show(self, entries: Iterable[Entry]) -> Steps:
        """Copies of them, with their messages."""
        page: dict[tuple[Log, int], Entry] = {}
        for entry in entries:
            if not entry.is_hollow:
                yield entry.with_message(entry.message)
                continue
            log, seq = self._place_of(entry)
            if (log, seq) not in page:
                reader = Reader(log, seq, log.end, CHUNK_BYTES)
                yield reader
                page = {(log, m.seq): m for each in reader.page() for m in messages_in(each, seq)}
            if (log, seq) in page:  # Or else it has left meanwhile.
                yield entry.with_message(page[log, seq].message)

    def _place_of(self, entry: Entry) -> tuple[Log, int]:
        if self.spare is not None and entry.spare_seq >= 0:
            return self.spare, entry.spare_seq
        return self.log, entry.seq


def _spans(wanted: dict[int, Entry]) -> list[tuple[int, int]]:
    """Those that are likely to share a chunk share a read. The most urgent span is first."""
    spans: list[tuple[int, int, int]] = []
    for seq, urgency in sorted([(seq, index) for index, seq in enumerate(wanted)]):
        start = seq
        if spans and (seq - spans[-1][2]) * (wanted[seq].size + OVERHEAD) < CHUNK_BYTES:
            earlier, start, _ = spans.pop()
            urgency = min(urgency, earlier)
        spans.append((urgency, start, seq + 1))
    return [(start, end) for _, start, end in sorted(spans)]
