"""A Redis stream. An id is one integer: milliseconds above, and 64 bits of sequence below."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Final

from leveret.core.base.message import Entry, bare_message
from leveret.core.keys.database import Database, Key
from leveret.core.keys.groups import Group
from leveret.core.log.batch import Record
from leveret.core.log.log import Log
from leveret.core.log.segments import SegmentedLog

MAX_ID: Final = (1 << 128) - 1
ID_BYTES: Final = 16
# Small, since a segment is read whole for any one of its entries.
SEGMENT_BYTES: Final = 32 * 1024


def id_of(entry: Entry) -> int:
    return int.from_bytes(entry.message.body[:ID_BYTES], "big")


class Stream(Key):
    def __init__(self, database: Database, name: bytes, uid: str = "") -> None:
        super().__init__(database, "stream", name, uid)
        self.entries = SegmentedLog(Log(self.journal, self.record_key, 0), database.budget)
        self.groups: dict[bytes, Group] = {}
        self.last_id = 0
        self.max_deleted_id = 0
        self.added = 0

    def record(self) -> Record:
        return super().record() | {
            "last_id": self.last_id,
            "max_deleted_id": self.max_deleted_id,
            "added": self.added,
        }

    def recover(self, record: Record, log: Log, segments: list[Record]) -> None:
        self.last_id, self.max_deleted_id = record["last_id"], record["max_deleted_id"]
        self.added = record["added"]
        self.entries = SegmentedLog(log, self.database.budget)
        self.entries.recover(segments)
        self.length = sum([segment.length() for segment in self.entries.segments])

    def add(self, new_id: int, fields: bytes) -> None:
        """`fields` are in whatever form the front end likes."""
        message = bare_message(new_id.to_bytes(ID_BYTES, "big") + fields)
        self.entries.append(message, 0, SEGMENT_BYTES).newest = self.last_id = new_id
        self.length += 1
        self.added += 1
        self.changed()

    def scan(self, low: int, high: int, reverse: bool = False) -> Iterator[tuple[int, bytes]]:
        """Ids and fields, both bounds included. The stream must not change meanwhile."""
        segments = self.entries.segments
        first = self.entries.index_of(low)
        last = min(self.entries.index_of(high), len(segments) - 1)
        for index in range(last, first - 1, -1) if reverse else range(first, last + 1):
            segment = segments[index]
            entries = self.entries.entries_now(segment)
            within = range(
                bisect_left(entries, low, key=id_of), bisect_right(entries, high, key=id_of)
            )
            for position in reversed(within) if reverse else within:
                entry = entries[position]
                if entry.seq not in segment.removed:
                    yield id_of(entry), entry.message.body[ID_BYTES:]

    def fields_of(self, wanted: int) -> bytes | None:
        for _, fields in self.scan(wanted, wanted):
            return fields
        return None

    def edge_id(self, last: bool) -> int:
        for found, _ in self.scan(0, MAX_ID, last):
            return found
        return 0

    def remove(self, doomed: int) -> bool:
        if self.fields_of(doomed) is None:
            return False
        index = self.entries.index_of(doomed)
        entries = self.entries.entries_now(self.entries.segments[index])
        self.entries.remove(index, entries[bisect_left(entries, doomed, key=id_of)].seq)
        self.length -= 1
        self.max_deleted_id = max(self.max_deleted_id, doomed)
        self.changed()
        return True

    def trim(self, max_length: int, min_id: int, limit: int) -> int:
        """Remove up to `limit` from the front, while there are too many or they are too old."""
        before, log = self.length, self.entries
        shortest = max(0, before - limit)
        while self.length > shortest and (self.length > max_length or min_id):
            segment = log.segments[0]
            left = self.length - segment.length()
            if left >= shortest and (left >= max_length or segment.newest < min_id):
                log.drop_segment(0)
                self.length = left
                continue
            seq = segment.first_kept()
            if (
                self.length <= max_length
                and id_of(log.entries_now(segment)[seq - segment.start]) >= min_id
            ):
                break
            log.remove(0, seq)
            self.length -= 1
        if self.length != before:
            self.changed()
        return before - self.length

    def destroy(self) -> None:
        super().destroy()
        self.entries.drop()
        for group in self.groups.values():
            group.destroy()

    # How far a group has read. After deletions it cannot always be known, and is then None.

    def lag_of(self, group: Group) -> int | None:
        first_id = self.edge_id(False)
        if self.length == 0 or max(group.last_id, self.max_deleted_id) < first_id:
            return self.length
        read = group.entries_read if self._counts_on(group) else self._entries_up_to(group.last_id)
        return None if read is None else self.added - read

    def advance(self, group: Group, to_id: int, first_id: int) -> None:
        if self._counts_on(group) and group.entries_read is not None and group.last_id >= first_id:
            group.entries_read += 1
        else:
            group.entries_read = self._entries_up_to(to_id)
        group.last_id = to_id

    def _counts_on(self, group: Group) -> bool:
        has_gaps = self.max_deleted_id != 0 and self.max_deleted_id >= group.last_id
        return group.entries_read is not None and not has_gaps

    def _entries_up_to(self, last: int) -> int | None:
        if 0 < last < self.max_deleted_id or last > self.last_id:
            return None
        if last == self.last_id:
            return self.added
        first_id = self.edge_id(False)
        if self.max_deleted_id < first_id and last <= first_id:
            return self.added - self.length + (last == first_id)
        return None
