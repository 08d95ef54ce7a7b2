"""A time for which Redis's clients must hold back their commands, or those that write."""

from collections.abc import Callable
from typing import Final

from leveret.core.base.clock import Clock, Timer

# While a long script runs, commands wait. Once it is overdue, they are refused.
NO_LONG_SCRIPT: Final = 0
LONG_SCRIPT: Final = 1
OVERDUE_SCRIPT: Final = 2
BUSY_SECONDS: Final = 5  # After these it is overdue, as in Redis.


class Pause:
    def __init__(self, clock: Clock) -> None:
        self.is_on = False
        self.is_for_reads = False
        self.script = NO_LONG_SCRIPT
        self.waiters: dict[object, Callable[[], None]] = {}  # By client.
        self._until = 0
        self._timer = Timer(clock, self.end)

    def extend(self, until: int, *, is_for_reads: bool) -> None:
        """Of two pauses, the later end and the stricter kind hold."""
        self.is_on, self._until = True, max(self._until, until)
        self.is_for_reads |= is_for_reads
        self._timer.cancel()
        self._timer.fire_by(self._until)

    def end(self) -> None:
        self._timer.cancel()
        self.is_on, self.is_for_reads, self._until = False, False, 0
        self._wake()

    def note_script(self, script: int) -> None:
        if script != self.script:
            self.script = script
            self._wake()

    def _wake(self) -> None:
        waiters, self.waiters = self.waiters, {}
        for wake in waiters.values():
            wake()
