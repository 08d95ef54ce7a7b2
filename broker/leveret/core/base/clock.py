"""The broker's only source of time, in milliseconds since 1970. Tests can move it."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Final

from leveret.core.base.message import NEVER

TIMERS_PER_TURN: Final = 2000


class Clock:
    """Whoever owns the event loop sets `on_earlier`, and calls `run_due` at `next_due`."""

    def __init__(self, seconds: Callable[[], float], start: int) -> None:
        """`seconds` is a monotonic source, and `start` the present time of day."""
        self._seconds = seconds
        self._offset = start - int(seconds() * 1000)
        self._heap: list[tuple[int, int, Timer]] = []
        self._tickets = 0
        self._stale = 0
        self.on_earlier: Callable[[], None] = lambda: None

    def now(self) -> int:
        return int(self._seconds() * 1000) + self._offset

    def jump_to(self, time: int) -> None:
        self._offset += max(0, time - self.now())

    def next_due(self) -> int:
        heap = self._heap
        while heap and heap[0][2].ticket != heap[0][1]:
            heappop(heap)
            self._stale -= 1
        return heap[0][0] if heap else NEVER

    def run_due(self) -> None:
        """Timers that are set meanwhile wait for the next call."""
        now, last_ticket = self.now(), self._tickets
        for _ in range(TIMERS_PER_TURN):
            if self.next_due() > now or self._heap[0][1] > last_ticket:
                return
            timer = heappop(self._heap)[2]
            timer.due, timer.ticket = NEVER, 0
            timer.callback()

    def cancel_all(self) -> None:
        self._heap, self._stale = [], 0

    def add(self, timer: "Timer") -> None:
        self._tickets += 1
        timer.ticket = self._tickets
        heappush(self._heap, (timer.due, timer.ticket, timer))
        if self._heap[0][2] is timer:
            self.on_earlier()

    def remove(self, timer: "Timer") -> None:
        timer.ticket = 0
        self._stale += 1
        if self._stale * 2 > len(self._heap):
            self._heap = [item for item in self._heap if item[2].ticket == item[1]]
            heapify(self._heap)
            self._stale = 0


class Timer:
    """One reusable wake-up call, for something quick. Its owner checks what is really due."""

    __slots__ = ("callback", "clock", "due", "ticket")

    def __init__(self, clock: Clock, callback: Callable[[], None]) -> None:
        self.clock = clock
        self.callback = callback
        self.due = NEVER
        self.ticket = 0

    def fire_by(self, due: int) -> None:
        if due < self.due:
            self.cancel()
            self.due = due
            self.clock.add(self)

    def cancel(self) -> None:
        if self.ticket:
            self.due = NEVER
            self.clock.remove(self)
