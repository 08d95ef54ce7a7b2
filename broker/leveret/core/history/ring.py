"""The latest events of a node, in blocks of bytes that are used again and again.

Objects or heap memory for events would scatter the messages' own, which costs more than the
events do. A block is a series of these:

- Short strings, none of them empty: the ids of the events that follow.
- A zero, two bytes for a step among the block's own, and that step's notes: an event.
- A zero, two bytes of 255, and eight bytes: the time of the events that follow.
"""

from collections import deque
from collections.abc import Callable
from io import BytesIO
from mmap import mmap
from typing import Final

from leveret.core.base.actor import Actor
from leveret.core.base.text import to_text
from leveret.core.history.events import Event, Place, Step

BLOCK_BYTES: Final = 64 * 1024
LARGEST_EVENT: Final = 4096
MAX_NEW_STEPS: Final = 256  # For one block, since they are counted only when it is full.
# In place of ids, for what befalls all the messages of a place.
EVERYONE: Final = b"\x0a\xffeveryone\xff"
_TIME: Final = b"\x00\xff\xff"


class EventBlock:
    def __init__(self, data: mmap | bytes, length: int, first: int, steps: list[Step]) -> None:
        self.data = data
        self.length = length  # 0 once it has been forgotten.
        self.first = first
        self.steps = steps
        self.weight = BLOCK_BYTES + 8 * len(steps)
        self.last_time = 0

    def mentions(self, ids: bytes) -> bool:
        """It may say yes wrongly."""
        return self.data.find(ids, 0, self.length) >= 0

    def events(self, is_wanted: Callable[[Step, bytes], bool]) -> list[Event]:
        found: list[Event] = []
        data, ids, number, time, at = self.data[: self.length], b"", self.first, 0, 0
        while at < len(data):
            start = at
            while data[at]:
                at += 1 + data[at]
            ids = data[start:at] or ids
            index = data[at + 1] << 8 | data[at + 2]
            at += 3
            if index >= len(self.steps):
                time = int.from_bytes(data[at : at + 8], "big")
                at += 8
                continue
            step = self.steps[index]
            notes: list[str] = []
            for _ in range(step.notes):
                start, at = at + 1, at + 1 + data[at]
                notes.append(to_text(data[start:at]))
            if is_wanted(step, ids):
                found.append(Event(number, time, step, ids, notes))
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
        self._buffer = BytesIO()
        self._write: Callable[[bytes], object] = self._buffer.write
        self._length = 0
        self._first = 0
        self._steps: list[Step] = []
        self._new_steps: dict[tuple[int, str, Place, str, Actor | None, str], Step] = {}
        self._ids = b""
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
            self._put(_TIME + now.to_bytes(8, "big"))
        if ids is not self._ids:
            self._ids = ids
            self._put(ids)
        if step.block != self._first:
            step.block, step.code = self._first, len(self._steps).to_bytes(3, "big")
            self._steps.append(step)
        self._put(step.code)
        if notes is not None:
            self._put(notes)
        self.count += 1
        if self._length > BLOCK_BYTES - LARGEST_EVENT:
            self._seal()

    def _put(self, data: bytes) -> None:
        self._write(data)
        self._length += len(data)

    def blocks(self) -> list[EventBlock]:
        """Oldest first. They do not change, except by being forgotten."""
        latest = EventBlock(self._buffer.getvalue(), self._length, self._first, self._steps)
        return [*self._blocks, latest]

    def _seal(self) -> None:
        data, self._spare = self._spare or mmap(-1, BLOCK_BYTES), None
        with self._buffer.getbuffer() as filled:
            data[: self._length] = filled[: self._length]
        block = EventBlock(data, self._length, self._first, self._steps)
        block.weight += sum([step.weight() for step in self._new_steps.values()])
        block.last_time = self._time
        self._blocks.append(block)
        self.size += block.weight
        while self.size > self.limit:
            self._forget(self._blocks.popleft())
        self._buffer.seek(0)
        self._first, self._steps, self._new_steps = self.count, [], {}
        self._length, self._ids, self._time = 0, b"", -1

    def _forget(self, block: EventBlock) -> None:
        self.size -= block.weight
        self.forgotten_until = block.last_time
        if isinstance(block.data, mmap):
            self._spare = block.data
        block.data, block.length = b"", 0
