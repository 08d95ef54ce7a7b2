"""Long work goes in slices, which share one allowance for each turn of the loop."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Final

from leveret.core.base.clock import Clock, Timer

# In steps. One is about the work of dead-lettering a message.
ALLOWANCE: Final = 500


class Scheduler:
    """Tasks take turns. The more of them wait, the less each does, so a newcomer is soon served."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.share = ALLOWANCE  # How many steps anyone may take before asking for another turn.
        self._line: deque[Task] = deque()
        self._timer = Timer(clock, self._take_turn)

    def is_busy(self) -> bool:
        return len(self._line) > 0

    def add(self, task: "Task") -> None:
        self._line.append(task)
        self.share = min(self.share, self._fair_share())
        if not self._timer.ticket:
            self._timer.fire_by(self.clock.now())  # Behind every timer that is due.

    def _fair_share(self) -> int:
        return max(1, ALLOWANCE // max(1, len(self._line)))

    def _take_turn(self) -> None:
        try:
            for _ in range(min(len(self._line), ALLOWANCE)):
                task = self._line.popleft()
                if task.is_waiting:
                    task.is_waiting = False
                    task.callback()
        finally:
            self.share = self._fair_share()
            if self._line:
                self._timer.fire_by(self.clock.now())


class Task:
    """Its callback takes at most the scheduler's `share` of steps, and says `soon` for more."""

    __slots__ = ("_timer", "callback", "is_waiting", "scheduler")

    def __init__(self, scheduler: Scheduler, callback: Callable[[], None]) -> None:
        self.scheduler = scheduler
        self.callback = callback
        self.is_waiting = False
        self._timer: Timer | None = None

    def soon(self) -> None:
        if not self.is_waiting:
            self.is_waiting = True
            self.scheduler.add(self)

    def start_by(self, time: int) -> None:
        timer = self._timer = self._timer or Timer(self.scheduler.clock, self.soon)
        timer.fire_by(time)

    def cancel(self) -> None:
        self.is_waiting = False
        if self._timer is not None:
            self._timer.cancel()

    def close(self) -> None:
        """For good. Its owner is then in no cycle, and is freed without the collector."""
        self.cancel()
        self.callback, self._timer = _nothing, None


def _nothing() -> None:
    pass


class Chores:
    """Jobs that are done one after another. Each is an iterator that yields after every step."""

    def __init__(self, scheduler: Scheduler) -> None:
        self._jobs: deque[Iterator[None]] = deque()
        self._task = Task(scheduler, self._go_on)
        self._is_working = False

    def add(self, job: Iterator[None]) -> None:
        """A short one is done before this returns, unless it must wait for another."""
        self._jobs.append(job)
        if len(self._jobs) == 1:
            self._work(ALLOWANCE)

    def finish(self) -> None:
        while self._jobs:
            for _ in self._jobs.popleft():
                pass

    def _go_on(self) -> None:
        self._work(self._task.scheduler.share)

    def _work(self, steps: int) -> None:
        if self._is_working:
            return
        self._is_working = True
        try:
            while self._jobs and steps >= 0:
                if next(self._jobs[0], self) is self:
                    self._jobs.popleft()
                else:
                    steps -= 1
        finally:
            self._is_working = False
            if self._jobs:
                self._task.soon()
