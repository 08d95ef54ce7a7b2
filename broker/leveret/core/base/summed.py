"""Lines of the log that a client could repeat without end, summed so that they cannot flood it."""

import logging
from typing import Final

from leveret.core.base.clock import Clock, Timer

PERIOD_SECONDS: Final = 60
MAX_LINES: Final = 20  # Different ones, in a period.

log: Final = logging.getLogger("leveret")


class SummedLog:
    """A line is written at once. Its repeats are counted, and written when the period is over."""

    def __init__(self, clock: Clock, subject: str) -> None:
        """`subject` names what is counted, as in "refused Redis commands"."""
        self._clock = clock
        self._subject = subject
        self._repeats: dict[str, int] = {}
        self._others = 0
        self._timer = Timer(clock, self.flush)

    def warn(self, line: str) -> None:
        if line in self._repeats:
            self._repeats[line] += 1
        elif len(self._repeats) == MAX_LINES:
            self._others += 1
        else:
            self._repeats[line] = 0
            self._timer.fire_by(self._clock.now() + PERIOD_SECONDS * 1000)
            log.warning("%s", line)

    def flush(self) -> None:
        self._timer.cancel()
        for line, count in self._repeats.items():
            if count:
                log.warning("%s (%d more within %d s)", line, count, PERIOD_SECONDS)
        if self._others:
            log.warning("%d other %s within %d s", self._others, self._subject, PERIOD_SECONDS)
        self._repeats, self._others = {}, 0
