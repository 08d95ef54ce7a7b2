"""Wakes each key when its time, or that of one of its fields, has come."""

from heapq import heapify, heappop, heappush
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.log.track import Changed

FIELDS_PER_STEP: Final = 16


class Perishable(Changed):
    __slots__ = ("due", "queued_for")

    def __init__(self) -> None:
        self.due = NEVER
        self.queued_for = NEVER

    def lapse(self, now: int, most: int) -> None:
        """Let go of what has expired: all of it, or at most so many of its fields."""
        raise NotImplementedError


class Expiries:
    """A time that is put off, as a heartbeat's is, costs nothing until the old one comes."""

    def __init__(self) -> None:
        self._heap: list[tuple[int, int, Perishable]] = []
        self._serial = 0
        self._stale = 0

    def next_due(self) -> int:
        return self._heap[0][0] if self._heap else NEVER

    def add(self, key: Perishable) -> None:
        if key.due < key.queued_for:
            self.remove(key)
            key.queued_for = key.due
            self._serial += 1
            heappush(self._heap, (key.due, self._serial, key))

    def remove(self, key: Perishable) -> None:
        if key.queued_for != NEVER:
            key.queued_for = NEVER
            self._stale += 1
            if self._stale * 2 > len(self._heap):
                self._heap = [item for item in self._heap if item[0] == item[2].queued_for]
                heapify(self._heap)
                self._stale = 0

    def expire_next(self, now: int) -> None:
        time, _, key = heappop(self._heap)
        if time != key.queued_for:
            self._stale -= 1
            return
        key.queued_for = NEVER
        if key.due <= now:
            key.lapse(now, FIELDS_PER_STEP)
        self.add(key)
