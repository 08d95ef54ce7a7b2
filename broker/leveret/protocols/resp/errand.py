"""A command that waits for the store, or for a transaction that does."""

from collections.abc import Callable
from typing import Final

from leveret.core.base.scheduler import Scheduler, Task
from leveret.core.log.pages import Cold, Reading

PATIENCE_SECONDS: Final = 30


class Errand:
    def __init__(
        self, scheduler: Scheduler, cold: Cold, reading: Reading, retry: Callable[[], None]
    ) -> None:
        """`retry` is called once, unless it is cancelled."""
        self._reading = reading
        self._retry: Callable[[], None] | None = retry
        self._task = Task(scheduler, self._give_up)
        self._clock = clock = scheduler.clock
        self._due = clock.now() - clock.absent + PATIENCE_SECONDS * 1000
        self._task.start_by(self._due + clock.absent)
        cold.when_over(self._finish)

    def cancel(self) -> None:
        self._retry = None
        self._task.cancel()

    def _give_up(self) -> None:
        if self._clock.now() < self._due + self._clock.absent:  # The store did not run either.
            self._task.start_by(self._due + self._clock.absent)
        else:
            self._reading.failure = f"no answer in {PATIENCE_SECONDS} s"
            self._finish()

    def _finish(self) -> None:
        retry = self._retry
        self.cancel()
        if retry is not None:
            retry()
