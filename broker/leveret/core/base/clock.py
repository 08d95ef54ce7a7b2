"""The broker's only source of time, in milliseconds since 1970. Tests can move it."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Final

from leveret.core.base.message import NEVER

TIMERS_PER_TURN: Final = 2000
# Its owner reads a system clock more often than this, so a longer gap means that nothing ran.
ABSENCE_MS: Final = 1000
# The pace of a clock that is ahead of the time of day.
SLOWED: Final = 0.99


class Clock:
    """Whoever owns the event loop sets `on_earlier`, and calls `run_due` at `next_due`."""

    def __init__(self, seconds: Callable[[], float], start: int) -> None:
        """`seconds` is a monotonic source, and `start` the present time of day."""
        self._seconds = seconds
        self._offset = start - int(seconds() * 1000)
        # What `now` last gave. That costs too much for each message, so it is called for each read.
        self.latest = start
        # The heap has only times and tickets, so a cancelled timer does not keep its owner alive.
        self._heap: list[tuple[int, int]] = []
        self._timers: dict[int, Timer] = {}
        self._tickets = 0
        self.on_earlier: Callable[[], None] = lambda: None
        # The time in which the broker did not run, as in a suspend. No client is to blame for it.
        self.absent = 0
        self.on_absence: Callable[[int], None] = lambda length: None

    def now(self) -> int:
        self.latest = int(self._seconds() * 1000) + self._offset
        return self.latest

    def running(self) -> int:
        """For measuring real time in which the broker ran. A test cannot move it."""
        return self.now() - self._offset - self.absent

    def jump_to(self, time: int) -> None:
        self._offset += max(0, time - self.now())
        self.now()

    def next_due(self) -> int:
        heap = self._heap
        while heap and heap[0][1] not in self._timers:
            heappop(heap)
        return heap[0][0] if heap else NEVER

    def run_due(self) -> None:
        """Timers that are set meanwhile wait for the next call."""
        now, last_ticket = self.now(), self._tickets
        for _ in range(TIMERS_PER_TURN):
            if self.next_due() > now or self._heap[0][1] > last_ticket:
                return
            timer = self._timers.pop(heappop(self._heap)[1])
            timer.due, timer.ticket = NEVER, 0
            timer.callback()

    def cancel_all(self) -> None:
        self._heap, self._timers = [], {}

    def add(self, timer: "Timer") -> None:
        self._tickets += 1
        timer.ticket = self._tickets
        self._timers[timer.ticket] = timer
        heappush(self._heap, (timer.due, timer.ticket))
        if self._heap[0][1] == timer.ticket:
            self.on_earlier()

    def remove(self, timer: "Timer") -> None:
        self._timers.pop(timer.ticket, None)
        timer.ticket = 0
        if len(self._heap) > 2 * len(self._timers):
            self._heap = [item for item in self._heap if item[1] in self._timers]
            heapify(self._heap)


class SystemClock(Clock):
    """Follows the time of day, but never backwards: it then runs slow until the two agree."""

    def __init__(
        self,
        turn: Callable[[], float],
        monotonic: Callable[[], float],
        time_of_day: Callable[[], float],
    ) -> None:
        """The other two are read only when `turn`, the loop's own time, has changed."""
        super().__init__(turn, 0)
        self._offset = 0
        self._monotonic = monotonic
        self._time_of_day = time_of_day
        self._turn = turn()
        self._exact = time_of_day()
        self._read_at = monotonic()
        self.latest = self._time = int(self._exact * 1000)

    def now(self) -> int:
        turn = self._seconds()
        if turn != self._turn:
            self._turn = turn
            self._read()
        self.latest = self._time + self._offset
        return self.latest

    def _read(self) -> None:
        time_of_day, read_at, before = self._time_of_day(), self._monotonic(), self._time
        self._exact = max(time_of_day, self._exact + (read_at - self._read_at) * SLOWED)
        self._read_at, self._time = read_at, int(self._exact * 1000)
        gap = self._time - before
        if gap > ABSENCE_MS:
            self.absent += gap
            self.on_absence(gap)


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
