"""A Redis stream. An id is one integer: milliseconds above, and 64 bits of sequence below."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import groupby
from typing import Final

from leveret.core.base.message import Entry, bare_message
from leveret.core.keys import rows
from leveret.core.keys.database import Database, Key
from leveret.core.keys.groups import Group
from leveret.core.keys.idempotency import Idempotency
from leveret.core.keys.rows import ID_BYTES
from leveret.core.log.batch import Batch
from leveret.core.log.log import Log
from leveret.core.log.records import Records
from leveret.core.log.segments import Segment, SegmentedLog, whole

MAX_ID: Final = (1 << 128) - 1
# Small, since a segment is read whole for any one of its entries.
SEGMENT_BYTES: Final = 32 * 1024
RUN: Final = 100


def _end_of(segment: Segment) -> int:
    return segment.end


def id_of(entry: Entry) -> int:
    return int.from_bytes(entry.message.body[:ID_BYTES], "big")


def _ids_in(segment: Segment) -> tuple[Segment, list[bytes]]:
    return segment, [entry.message.body[:ID_BYTES] for entry in segment.resident]


class Stream(Key):
    def __init__(self, database: Database, name: bytes, key_id: int = 0) -> None:
        super().__init__(database, "stream", name, key_id)
        log = Log(database.keyspace.journal, database.track, rows.stream_owner(self.id))
        self.entries = SegmentedLog(log, database.keyspace.budget)
        self.groups: dict[bytes, Group] = {}
        self.last_number = 0  # Groups and members are stored under numbers.
        self.last_id = 0
        self.max_deleted_id = 0
        self.added = 0
        self._idempotency: Idempotency | None = None

    def store_contents(self, batch: Batch) -> bytes:
        tail = rows.stream_tail(self.last_id, self.max_deleted_id, self.added)
        return tail if self._idempotency is None else tail + self._idempotency.pack()

    def recover(self, tail: bytes, records: Records) -> None:
        last_id, max_deleted_id, self.added = rows.STREAM_TAIL.unpack_from(tail)
        if len(tail) > rows.STREAM_TAIL.size:
            self.idempotency().unpack(tail[rows.STREAM_TAIL.size :])
        self.last_id, self.max_deleted_id = rows.number_in(last_id), rows.number_in(max_deleted_id)
        self.entries.recover(records)
        self.length = sum([segment.length() for segment in self.entries.segments])

    def copy(self, database: Database, name: bytes) -> Key:
        entries = list(self.scan(0, MAX_ID))
        twin = Stream(database, name)
        for entry_id, fields in entries:
            twin.add(entry_id, fields)
        twin.last_id, twin.max_deleted_id = self.last_id, self.max_deleted_id
        twin.added = self.added
        for group in self.groups.values():
            group.copy_to(twin.add_group(group.name))
        if self._idempotency is not None:
            self._idempotency.copy_to(twin.idempotency())
        return twin

    def idempotency(self, to_change: bool = True) -> Idempotency:
        """A stream has none until it needs one."""
        known = self._idempotency or Idempotency(self)
        if to_change:
            self._idempotency = known
        return known

    def first_expiry(self) -> int:
        known = self._idempotency
        return self.expires if known is None else min(self.expires, known.first_expiry())

    def lapse(self, now: int, most: int) -> None:
        if self.expires <= now:
            super().lapse(now, most)
        else:
            self.idempotency().expire(now)

    def add_group(self, name: bytes, number: int = 0) -> Group:
        group = self.groups[name] = Group(self, name, number or self._number(), self._number)
        self.database.keyspace.with_groups.add(self)
        return group

    def _number(self) -> int:
        self.last_number += 1
        return self.last_number

    def add(self, new_id: int, fields: bytes) -> None:
        """`fields` are in whatever form the front end likes."""
        message = bare_message(new_id.to_bytes(ID_BYTES, "big") + fields)
        self.entries.append(message, 0, SEGMENT_BYTES)
        self.entries.segments[-1].newest = self.last_id = new_id
        self.length += 1
        self.added += 1

    def segments_within(self, low: int, high: int, reverse: bool) -> Iterator[Segment]:
        segments = self.entries.segments
        first = self.entries.index_of(low)
        last = min(self.entries.index_of(high), len(segments) - 1)
        for index in range(last, first - 1, -1) if reverse else range(first, last + 1):
            yield segments[index]

    def is_near_end(self, low: int) -> bool:
        return self.entries.index_of(low) >= len(self.entries.segments) - 2

    def scan(self, low: int, high: int, reverse: bool = False) -> Iterator[tuple[int, bytes]]:
        """Ids and fields, both bounds included. The stream must not change meanwhile."""
        segments = self.segments_within(low, high, reverse)
        for segment, entries in whole(self.database.keyspace.reading, segments):
            yield from self.pick(segment, entries, low, high, reverse)

    def pick(
        self, segment: Segment, entries: list[Entry], low: int, high: int, reverse: bool
    ) -> Iterator[tuple[int, bytes]]:
        within = range(bisect_left(entries, low, key=id_of), bisect_right(entries, high, key=id_of))
        for position in reversed(within) if reverse else within:
            entry = entries[position]
            if entry.seq not in segment.removed:
                yield id_of(entry), entry.message.body[ID_BYTES:]

    def look_up(self, ids: list[int]) -> Iterator[tuple[int, bytes | None]]:
        """Each id with its fields, if it is there."""
        segments, index_of = self.entries.segments, self.entries.index_of
        runs = [(index, list(run)) for index, run in groupby(ids, index_of)]
        needed = [segments[index] for index, _ in runs if index < len(segments)]
        pages = whole(self.database.keyspace.reading, needed)
        for index, run in runs:
            page = next(pages) if index < len(segments) else None
            for each in run:
                found = [] if page is None else list(self.pick(page[0], page[1], each, each, False))
                yield each, found[0][1] if found else None

    def places(self, high: int) -> Iterator[tuple[int, int]]:
        """The ids up to this one, each with its offset."""
        segments = self.segments_within(0, high, False)
        for segment, ids in self.database.keyspace.reading.each(segments, "ids", _ids_in):
            for offset in range(segment.first_kept(), segment.end):
                entry_id = rows.number_in(ids[offset - segment.start])
                if entry_id > high:
                    return
                if offset not in segment.removed:
                    yield entry_id, offset

    def edge_id(self, last: bool) -> int:
        for found, _ in self.scan(0, MAX_ID, last):
            return found
        return 0

    def offset_of(self, lowest: int) -> int:
        """Where in the log the entries with this id or a higher one begin."""
        index = self.entries.index_of(lowest)
        if lowest == 0 or index == len(self.entries.segments):
            return self.entries.end if lowest else 0
        segment = self.entries.segments[index]
        _, entries = next(whole(self.database.keyspace.reading, [segment]))
        return segment.start + bisect_left(entries, lowest, key=id_of)

    # Reading can raise, so a change takes what it needs to have read. Call `changed` after it.

    def remove(self, doomed: int, offset: int) -> None:
        self.entries.remove(self.entries.index_of(doomed), offset)
        self.length -= 1

    def trim(self, max_length: int, min_offset: int, limit: int) -> None:
        """Remove up to `limit` from the front, while there are too many or they are too old."""
        log, shortest = self.entries, max(0, self.length - limit)
        while self.length > shortest:
            segment = log.segments[0]
            left = self.length - segment.length()
            if left >= shortest and (left >= max_length or segment.end <= min_offset):
                log.drop_segment(0)
                self.length = left
            elif self.length > max_length or segment.first_kept() < min_offset:
                log.remove(0, segment.first_kept())
                self.length -= 1
            else:
                break

    def trim_roughly(self, max_length: int, min_offset: int, limit: int) -> None:
        """The same in whole runs, as Redis does. It spares a write for each entry that is added."""
        cut = max(self._offset_after(self.length - max_length), min_offset)
        cut, segments = min(cut, self._offset_after(limit)), self.entries.segments
        if segments and cut < segments[-1].end:
            segment = segments[bisect_right(segments, cut, key=_end_of)]
            is_of_large_ones = segment.size * RUN > SEGMENT_BYTES * (segment.end - segment.start)
            spared = cut % RUN
            # Redis's runs are often shorter, and programs count on a short stream staying short.
            if 0 < max_length < spared and self.entries.end > RUN:
                spared %= max_length
            cut = max(cut - spared, segment.start if is_of_large_ones else 0)
        self.trim(self.length, cut, limit)

    def _offset_after(self, count: int) -> int:
        """Of the entry that has so many before it."""
        for segment in self.entries.segments if count < self.length else ():
            if count >= segment.length():
                count -= segment.length()
                continue
            first = segment.first_kept()
            if count <= 0 or len(segment.removed) == first - segment.start:
                return first + max(0, count)
            return [seq for seq in range(first, segment.end) if seq not in segment.removed][count]
        return self.entries.end

    def destroy(self) -> None:
        super().destroy()
        self.database.keyspace.with_groups.discard(self)
        self.entries.drop(self.database.track)
        for group in self.groups.values():
            group.destroy()
        if self._idempotency is not None:
            self._idempotency.destroy()

    # What the groups still need.

    def read_by_all(self) -> int:
        return min([group.last_id for group in self.groups.values()], default=MAX_ID)

    def is_pending(self, entry_id: int) -> bool:
        return any(entry_id in group.pending for group in self.groups.values())

    def acknowledge_everywhere(self, entry_id: int) -> None:
        for group in self.groups.values():
            group.acknowledge(entry_id)

    # How far a group has read. After deletions it cannot always be known, and is then None.

    def lag_of(self, group: Group) -> int | None:
        first_id = self.edge_id(False)
        if self.length == 0 or max(group.last_id, self.max_deleted_id) < first_id:
            return self.length
        read = (
            group.entries_read
            if self._counts_on(group)
            else self._entries_up_to(group.last_id, first_id)
        )
        return None if read is None else self.added - read

    def advance(self, group: Group, to_id: int, first_id: int) -> None:
        if self._counts_on(group) and group.entries_read is not None and group.last_id >= first_id:
            group.entries_read += 1
        else:
            group.entries_read = self._entries_up_to(to_id, first_id)
        group.last_id = to_id

    def _counts_on(self, group: Group) -> bool:
        has_gaps = self.max_deleted_id != 0 and self.max_deleted_id >= group.last_id
        return group.entries_read is not None and not has_gaps

    def _entries_up_to(self, last: int, first_id: int) -> int | None:
        if 0 < last < self.max_deleted_id or last > self.last_id:
            return None
        if last == self.last_id:
            return self.added
        if self.max_deleted_id < first_id and last <= first_id:
            return self.added - self.length + (last == first_id)
        return None
