"""The latest events of a node, in blocks that hold no object for an event."""

from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from typing import Final

from leveret.core.base.actor import Actor
from leveret.core.base.text import to_text
from leveret.core.history.events import Event, Place, Step

BLOCK_EVENTS: Final = 1024
# In place of ids, for what befalls all the messages of a place.
EVERYONE: Final = b""


class EventBlock:
    def __init__(self, first: int, steps: list[Step], parts: list[bytes], marks: list[int]) -> None:
        """`marks` has an index and a time for each event whose time differs from the one before."""
        self.first = first
        self.steps = tuple(steps)
        # For each event its ids, and its notes if its step has any, each with a zero behind.
        self.data = b"\x00".join(parts) + b"\x00"
        self.has_sweeps = False
        self._indexes = array("H", marks[::2])
        self._times = array("q", marks[1::2])
        self.size = len(self.data) + 8 * len(steps) + 10 * len(self._times)

    def last_time(self) -> int:
        return self._times[-1]

    def events(self, is_wanted: Callable[[Step, bytes], bool]) -> list[Event]:
        found: list[Event] = []
        data, at = self.data, 0
        for index, step in enumerate(self.steps):
            start = at
            while data[at]:
                at += 1 + data[at]
            ids = data[start:at]
            at += 1
            notes: list[str] = []
            is_found = is_wanted(step, ids)
            for _ in range(step.notes):
                start, at = at + 1, at + 1 + data[at]
                if is_found:
                    notes.append(to_text(data[start:at]))
            at += 1 if step.notes else 0
            if is_found:
                time = self._times[bisect_right(self._indexes, index) - 1]
                found.append(Event(self.first + index, time, step, ids, notes))
        return found


class Ring:
    def __init__(self, limit: int) -> None:
        """It keeps about `limit` bytes. With 0 it is off."""
        self.limit = limit
        self.size = 0
        self.forgotten_until = 0  # A time.
        self._blocks: deque[EventBlock] = deque()
        self._scopes = 0
        # The block that is being filled.
        self._first = 0
        self._steps: list[Step] = []
        self._parts: list[bytes] = []
        self._marks: list[int] = []
        self._time = -1
        self._has_sweeps = False
        self._new_steps: dict[tuple[int, str, Place, str, Actor | None, str], Step] = {}

    def new_scope(self) -> int:
        self._scopes += 1
        return self._scopes

    def count(self) -> int:
        """Of all events so far."""
        return self._first + len(self._steps)

    def step(
        self, scope: int, kind: str, place: Place, detail: str, actor: Actor | None, consumer: str
    ) -> Step:
        """For an event that is added at once. It may be kept, and used for others."""
        key = (scope, kind, place, detail, actor, consumer)
        step = self._new_steps.get(key)
        if step is None:
            step = Step(scope, kind, place, detail, actor, consumer)
            if self.limit:
                self._new_steps[key] = step
        return step

    def add(self, step: Step, ids: bytes, now: int, notes: bytes = b"") -> None:
        if self.limit == 0:
            return
        if now != self._time:
            self._time = now
            self._marks += [len(self._steps), now]
        self._steps.append(step)
        self._parts.append(ids)
        if step.notes:
            self._parts.append(notes)
        if len(self._steps) == BLOCK_EVENTS:
            self._seal()

    def add_sweep(self, step: Step, now: int, notes: bytes) -> None:
        self._has_sweeps = True
        self.add(step, EVERYONE, now, notes)

    def blocks(self) -> list[EventBlock]:
        """Oldest first. None of them will change."""
        return [*self._blocks, self._open_block()] if self._steps else list(self._blocks)

    def _open_block(self) -> EventBlock:
        block = EventBlock(self._first, self._steps, self._parts, self._marks)
        block.has_sweeps = self._has_sweeps
        return block

    def _seal(self) -> None:
        block = self._open_block()
        block.size += sum([step.weight() for step in self._new_steps.values()])
        self._blocks.append(block)
        self.size += block.size
        while self.size > self.limit:
            oldest = self._blocks.popleft()
            self.size -= oldest.size
            self.forgotten_until = oldest.last_time()
        self._first += len(self._steps)
        self._steps, self._parts, self._marks, self._new_steps = [], [], [], {}
        self._time, self._has_sweeps = -1, False
