"""Lines of the log that a client could repeat without end, summed so that they cannot flood it."""

import logging
from typing import Final

from leveret.core.base.clock import Clock, Timer

PERIOD_SECONDS: Final = 60
MAX_LINES: Final = 20  # Different ones from one source, in a period.
FULL_SHARES: Final = 10  # All sources together get as many lines as this many could.
MAX_LENGTH: Final = 1000

log: Final = logging.getLogger("leveret")


class _Written:
    def __init__(self, line: str, level: int) -> None:
        self.line = line
        self.level = level
        self.repeats = 0


class SummedLog:
    """A line is written at once. Its repeats are counted, and written when the period is over."""

    def __init__(
        self, clock: Clock, subject: str, max_lines: int = MAX_LINES, logger: logging.Logger = log
    ) -> None:
        """`subject` names what is counted, as in "refused Redis commands"."""
        self._clock = clock
        self._subject = subject
        self._max_lines = max_lines
        self._log = logger
        self._written: list[_Written] = []
        self._by_gist: dict[tuple[str, str | None], _Written] = {}
        self._by_source: dict[str, int] = {}
        self._others = 0
        self._others_level = logging.NOTSET  # The highest among them.
        self._timer = Timer(clock, self.flush)

    def warn(self, line: str) -> None:
        self.write(logging.WARNING, line, "", line)

    def write(self, level: int, line: str, source: str, gist: str | None) -> None:
        """Lines from one source that have the same gist are repeats. Without one, none is."""
        source, gist = source[:MAX_LENGTH], None if gist is None else gist[:MAX_LENGTH]
        earlier, count = self._by_gist.get((source, gist)), self._by_source.get(source, 0)
        if earlier is not None and gist is not None:
            earlier.repeats += 1
        elif count == self._max_lines or len(self._written) == self._max_lines * FULL_SHARES:
            self._others += 1
            self._others_level = max(self._others_level, level)
        else:
            line = line if len(line) <= MAX_LENGTH else f"{line[:MAX_LENGTH]}..."
            written = self._by_gist[source, gist] = _Written(line, level)
            self._written.append(written)
            self._by_source[source] = count + 1
            self._timer.fire_by(self._clock.now() + PERIOD_SECONDS * 1000)
            self._log.log(level, "%s", line)

    def flush(self) -> None:
        self._timer.cancel()
        for each in self._written:
            if each.repeats:
                self._log.log(
                    each.level, "%s (%d more within %d s)", each.line, each.repeats, PERIOD_SECONDS
                )
        if self._others:
            self._log.log(
                self._others_level,
                "%d other %s within %d s",
                self._others,
                self._subject,
                PERIOD_SECONDS,
            )
        self._written, self._by_gist, self._by_source, self._others = [], {}, {}, 0
        self._others_level = logging.NOTSET
