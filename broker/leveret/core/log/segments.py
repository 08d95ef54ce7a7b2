"""An append-only sequence of messages that is read from anywhere. Both kinds of stream use it."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable
from typing import Final

from leveret.core.base.message import Entry, Message
from leveret.core.log.batch import Record, definition_key
from leveret.core.log.budget import Budget, Page
from leveret.core.log.log import Log
from leveret.core.log.records import Records
from leveret.core.log.track import Track

MAX_SEGMENT_BYTES: Final = 1024 * 1024
MAX_SEGMENT_ENTRIES: Final = 2048
PAGE_BYTES: Final = 256 * 1024
_BLOCK: Final = 256


class Segment(Page):
    """The unit of retention and of caching, and the index for finding a time."""

    def __init__(self, log: int, start: int) -> None:
        self.log = log
        self.key = definition_key("segment", str(log), str(start))
        self.start = start
        self.end = start
        self.newest = 0  # The time of its last entry, or in a Redis stream its id.
        self.size = 0
        self.body_bytes = 0
        self.removed: set[int] = set()
        self.resident: list[Entry] = []  # Its last entries, or all of them.
        self.weight = 0
        self._first_kept = start

    def evict(self) -> None:
        self.resident, self.weight = [], 0

    def record(self) -> Record:
        return {
            "log": self.log, "start": self.start, "end": self.end, "newest": self.newest,
            "size": self.size, "body_bytes": self.body_bytes, "removed": sorted(self.removed),
        }  # fmt: skip

    def first_kept(self) -> int:
        while self._first_kept in self.removed:
            self._first_kept += 1
        return self._first_kept

    def length(self) -> int:
        return self.end - self.start - len(self.removed)


class SegmentedLog:
    def __init__(self, log: Log, budget: Budget) -> None:
        self.log = log
        log.keeps_arrivals = True
        self.end = 0
        self.size = 0
        self.body_bytes = 0
        self.segments: list[Segment] = []
        self._budget = budget

    def recover(self, records: Records) -> None:
        for stored in records.logs_of(self.log.owner):
            self.log.recover(stored)
        self.end, self.body_bytes = self.log.end, self.log.durable_bytes
        found = [record for _, record in records.under("segment", str(self.log.id))]
        for record in sorted(found, key=lambda record: record["start"]):
            segment = Segment(self.log.id, record["start"])
            segment.end, segment.newest = record["end"], record["newest"]
            segment.size, segment.body_bytes = record["size"], record["body_bytes"]
            segment.removed = set(record["removed"])
            self.segments.append(segment)
            self.size += segment.size

    def start(self) -> int:
        return self.segments[0].start if self.segments else self.end

    def append(self, message: Message, now: int, segment_bytes: int) -> Entry:
        segment = self._segment_with_room(min(segment_bytes, MAX_SEGMENT_BYTES))
        entry = Entry(message, self.end, True)
        entry.arrived = now
        size = len(message.address.encoded) + len(message.properties.raw) + len(message.body)
        self.end = segment.end = entry.seq + 1
        segment.newest = now
        segment.size += size
        segment.body_bytes += len(message.body)
        self.size += size
        self.body_bytes += len(message.body)
        segment.resident.append(entry)
        segment.weight += message.weight()
        self.log.append(entry)
        self.log.index(segment.key, segment)
        self._budget.cache(segment, segment.weight)
        return entry

    def _segment_with_room(self, segment_bytes: int) -> Segment:
        if self.segments:
            last = self.segments[-1]
            if (
                last.end == self.end
                and last.size < segment_bytes
                and last.end - last.start < MAX_SEGMENT_ENTRIES
            ):
                return last
        self.segments.append(Segment(self.log.id, self.end))
        return self.segments[-1]

    def remove(self, index: int, seq: int) -> None:
        """Remove one entry. Its space comes back with the last of its segment."""
        segment = self.segments[index]
        segment.removed.add(seq)
        if segment.length() == 0:
            self.drop_segment(index)
        else:
            self.log.index(segment.key, segment)

    def drop_segment(self, index: int) -> None:
        segment = self.segments.pop(index)
        self.size -= segment.size
        self.body_bytes -= segment.body_bytes
        self._budget.uncache(segment)
        count = segment.end - segment.start
        self.log.settle_run(segment.start, segment.end, count, segment.body_bytes)
        self.log.index(segment.key, None)

    def clear(self) -> None:
        while self.segments:
            self.drop_segment(len(self.segments) - 1)

    def drop(self, track: Track) -> None:
        self.log.drop(track)
        self.clear()

    def index_of(self, newest: int) -> int:
        """That of the first segment that reaches this time or id."""
        return bisect_left(self.segments, newest, key=lambda segment: segment.newest)

    def offset_before(self, time: int) -> int:
        """An offset at or shortly before the first entry that is no older than `time`."""
        index = self.index_of(time)
        return self.segments[index].start if index < len(self.segments) else self.end

    def in_memory(self, start: int, end: int) -> list[Entry]:
        """Some entries from `start` on, or none if they have to be read."""
        position = bisect_right(self.segments, start, key=lambda segment: segment.end)
        if position == len(self.segments):
            return []
        segment = self.segments[position]
        index = start - (segment.end - len(segment.resident))
        return segment.resident[index : index + min(end - start, _BLOCK)] if index >= 0 else []

    def read(self, start: int, receive: Callable[[list[Entry], int], None]) -> None:
        self.log.read(start, PAGE_BYTES, receive)

    def entries_now(self, segment: Segment) -> list[Entry]:
        """All of a segment, removed entries too. It may wait for the disk."""
        first_resident = segment.end - len(segment.resident)
        if first_resident > segment.start:
            segment.resident = (
                self.log.read_now(segment.start, first_resident, segment.size) + segment.resident
            )
            segment.weight = sum([entry.message.weight() for entry in segment.resident])
            self._budget.cache(segment, segment.weight)
        return segment.resident
