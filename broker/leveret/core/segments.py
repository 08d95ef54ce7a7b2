"""An append-only sequence of messages that is read from anywhere and trimmed from the front."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Final

from leveret.core.batch import Batch, Record
from leveret.core.journal import Changed, definition_key
from leveret.core.log import Log
from leveret.core.message import Entry, Message

MAX_SEGMENT_BYTES: Final = 4 * 1024 * 1024
RECENT_BYTES: Final = 1024 * 1024
PAGE_BYTES: Final = 256 * 1024
_BLOCK: Final = 256


class Segment(Changed):
    """The unit of retention, and the index for finding a time."""

    def __init__(self, log: int, start: int) -> None:
        self.log = log
        self.start = start
        self.end = start
        self.newest = 0
        self.size = 0
        self.body_bytes = 0
        self.noted = False
        self.dropped = False

    def add_changes_to(self, batch: Batch) -> None:
        self.noted = False
        record: Record = {
            "log": self.log, "start": self.start, "end": self.end, "newest": self.newest,
            "size": self.size, "body_bytes": self.body_bytes,
        }  # fmt: skip
        key = definition_key("segment", str(self.log), str(self.start))
        batch.definitions[key] = None if self.dropped else record


class SegmentedLog:
    def __init__(self, log: Log) -> None:
        self.log = log
        self.end = log.end
        self.size = 0
        self.body_bytes = log.durable_bytes
        self.segments: list[Segment] = []
        self._recent: list[Entry] = []
        self._recent_weight = 0

    def recover(self, records: list[Record]) -> None:
        for record in sorted(records, key=lambda record: record["start"]):
            segment = Segment(self.log.id, record["start"])
            segment.end, segment.newest = record["end"], record["newest"]
            segment.size, segment.body_bytes = record["size"], record["body_bytes"]
            self.segments.append(segment)
            self.size += segment.size

    def start(self) -> int:
        return self.segments[0].start if self.segments else self.end

    def append(self, message: Message, now: int, segment_bytes: int) -> None:
        if not self.segments or self.segments[-1].size >= min(segment_bytes, MAX_SEGMENT_BYTES):
            self.segments.append(Segment(self.log.id, self.end))
        entry = Entry(message, self.end, now, True)
        size = len(message.address.encoded) + len(message.properties.raw) + len(message.body)
        segment = self.segments[-1]
        self.end = segment.end = entry.seq + 1
        segment.newest = now
        segment.size += size
        segment.body_bytes += len(message.body)
        self.size += size
        self.body_bytes += len(message.body)
        self._recent.append(entry)
        self._recent_weight += message.weight()
        if self.log.journal.enabled:
            self.log.append(entry)
            self._note(segment)
            if self._recent_weight > 2 * RECENT_BYTES:
                self._forget(len(self._recent) // 2 + 1)

    def drop_oldest_segment(self) -> None:
        segment = self.segments.pop(0)
        self.size -= segment.size
        self.body_bytes -= segment.body_bytes
        self._forget(max(0, segment.end - (self.end - len(self._recent))))
        if self.log.journal.enabled:
            count = segment.end - segment.start
            self.log.settle_run(segment.start, segment.end, count, segment.body_bytes)
            segment.dropped = True
            self._note(segment)

    def drop(self) -> None:
        self.log.drop()
        while self.segments:
            self.drop_oldest_segment()

    def offset_before(self, time: int) -> int:
        """An offset at or shortly before the first entry that is no older than `time`."""
        index = bisect_left(self.segments, time, key=lambda segment: segment.newest)
        return self.segments[index].start if index < len(self.segments) else self.end

    def in_memory(self, start: int, end: int) -> list[Entry]:
        """Some entries from `start` on, or none if they have to be read."""
        index = start - (self.end - len(self._recent))
        return self._recent[index : index + min(end - start, _BLOCK)] if index >= 0 else []

    def read(self, start: int, receive: Callable[[list[Entry], int], None]) -> None:
        self.log.read(start, PAGE_BYTES, receive)

    def _forget(self, count: int) -> None:
        self._recent_weight -= sum([entry.message.weight() for entry in self._recent[:count]])
        del self._recent[:count]

    def _note(self, segment: Segment) -> None:
        if not segment.noted:
            segment.noted = True
            self.log.journal.note(segment)
