"""The latest events of a node, in blocks of bytes that are used again and again.

Objects or heap memory for events would scatter the messages' own, which costs more than the
events do. A block has text, and then records of three 16-bit numbers:

- A step among the block's own, or `_TIME` for a record that is no event.
- The size of its ids, or of the time, in the text. With 0 they are as before.
- The same for its notes.
"""

import struct
from collections import deque
from collections.abc import Callable
from io import BytesIO
from mmap import mmap
from typing import Final

from mypy_extensions import i64

from leveret.core.base.actor import Actor
from leveret.core.base.text import split_short_strings
from leveret.core.history.events import Event, Place, Step

BLOCK_BYTES: Final = 64 * 1024
LARGEST_EVENT: Final = 4096
MAX_NEW_STEPS: Final = 256  # For one block, since they are counted only when it is full.
# In place of ids, for what befalls all the messages of a place.
EVERYONE: Final = b"\x0a\xffeveryone\xff"
_TIME: Final = 0xFFFF
_RECORD: Final = struct.Struct(">HHH")
_RECORD_SIZE: Final = 6
_ZEROS: Final = bytes(BLOCK_BYTES)


class EventBlock:
    def __init__(
        self, data: mmap | bytes, text_end: int, end: int, first: int, steps: list[Step]
    ) -> None:
        self.data = data  # Empty once it has been forgotten.
        self.first = first
        self.weight = BLOCK_BYTES + 8 * len(steps)
        self.last_time = 0
        self._text_end = text_end
        self._end = end
        self._steps = steps

    def mentions(self, ids: bytes) -> bool:
        """It may say yes wrongly."""
        return self.data.find(ids, 0, self._text_end) >= 0

    def events(self, is_wanted: Callable[[Step, bytes], bool]) -> list[Event]:
        found: list[Event] = []
        text, ids, notes = self.data[: self._text_end], b"", b""
        number, time, at = self.first, 0, 0
        for index, ids_size, notes_size in _RECORD.iter_unpack(
            self.data[self._text_end : self._end]
        ):
            start, middle = at, at + ids_size
            at = middle + notes_size
            if index == _TIME:
                time = int.from_bytes(text[start:middle], "big")
                continue
            ids, notes = text[start:middle] or ids, text[middle:at] or notes
            step = self._steps[index]
            if is_wanted(step, ids):
                shown = split_short_strings(notes) if step.has_notes else []
                found.append(Event(number, time, step, ids, shown))
            number += 1
        return found


class Ring:
    def __init__(self, limit: int) -> None:
        """It keeps about `limit` bytes. With 0 it is off."""
        self.limit = limit
        self.size = 0
        self.count = 0  # Of all events so far.
        self.forgotten_until = 0  # A time.
        self._blocks: deque[EventBlock] = deque()
        self._spare: mmap | None = None
        self._scopes = 0
        # The block that is being filled.
        self._text = BytesIO()
        self._write: Callable[[bytes], object] = self._text.write
        self._text_end: i64 = 0
        self._records = bytearray(BLOCK_BYTES)
        self._records_end: i64 = 0
        self._first = 0
        self._steps: list[Step] = []
        self._new_steps: dict[tuple[int, str, Place, str, Actor | None, str], Step] = {}
        self._ids = self._notes = b""
        self._time = -1

    def new_scope(self) -> int:
        self._scopes += 1
        return self._scopes

    def step(
        self, scope: int, kind: str, place: Place, detail: str, actor: Actor | None, consumer: str
    ) -> Step:
        """For an event that is added at once. It may be kept, and used for others."""
        key = (scope, kind, place, detail, actor, consumer)
        step = self._new_steps.get(key)
        if step is None:
            step = Step(scope, kind, place, detail, actor, consumer)
            if len(self._new_steps) == MAX_NEW_STEPS:
                self._seal()
            if self.limit:
                self._new_steps[key] = step
        return step

    def add(self, step: Step, ids: bytes, now: int, notes: bytes | None = None) -> None:
        if self.limit == 0:
            return
        if now != self._time:
            self._time = now
            self._record(_TIME, self._add_text(now.to_bytes(8, "big")), 0)
        ids_size: i64 = 0
        notes_size: i64 = 0
        if ids is not self._ids:
            self._ids, ids_size = ids, self._add_text(ids)
        if notes is not None and notes is not self._notes:
            self._notes, notes_size = notes, self._add_text(notes)
        if step.block != self._first:
            step.block, step.index = self._first, len(self._steps)
            self._steps.append(step)
        self._record(step.index, ids_size, notes_size)
        self.count += 1
        if self._text_end + self._records_end > BLOCK_BYTES - LARGEST_EVENT:
            self._seal()

    def _add_text(self, text: bytes) -> i64:
        size: i64 = len(text)
        self._write(text)
        self._text_end += size
        return size

    def _record(self, index: i64, ids_size: i64, notes_size: i64) -> None:
        """Compiled, this beats a call into struct. Most of its bytes can stay zero."""
        records, at = self._records, self._records_end
        if index | ids_size | notes_size > 255:
            records[at], records[at + 2], records[at + 4] = (
                index >> 8,
                ids_size >> 8,
                notes_size >> 8,
            )
        records[at + 1], records[at + 3] = index & 255, ids_size & 255
        if notes_size:
            records[at + 5] = notes_size & 255
        self._records_end = at + _RECORD_SIZE

    def blocks(self) -> list[EventBlock]:
        """Oldest first. They do not change, except by being forgotten."""
        data = self._text.getvalue()[: self._text_end] + bytes(self._records[: self._records_end])
        return [
            *self._blocks,
            EventBlock(data, self._text_end, len(data), self._first, self._steps),
        ]

    def _seal(self) -> None:
        data, self._spare = self._spare or mmap(-1, BLOCK_BYTES), None
        middle, end = self._text_end, self._text_end + self._records_end
        with self._text.getbuffer() as text:
            data[:middle] = text[:middle]
        data[middle:end] = memoryview(self._records)[: self._records_end]
        block = EventBlock(data, middle, end, self._first, self._steps)
        block.weight += sum([step.weight() for step in self._new_steps.values()])
        block.last_time = self._time
        self._blocks.append(block)
        self.size += block.weight
        while self.size > self.limit:
            self._forget(self._blocks.popleft())
        self._text.seek(0)
        self._records[: self._records_end] = memoryview(_ZEROS)[: self._records_end]
        self._first, self._steps, self._new_steps = self.count, [], {}
        self._text_end = self._records_end = 0
        self._ids, self._notes, self._time = b"", b"", -1

    def _forget(self, block: EventBlock) -> None:
        self.size -= block.weight
        self.forgotten_until = block.last_time
        if isinstance(block.data, mmap):
            self._spare = block.data
        block.data = b""
