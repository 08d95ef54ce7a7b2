"""The event loop, and the timer on it that drives the broker's clock."""

import asyncio
import sys
import time
from collections.abc import Callable

from leveret.core.base.clock import ABSENCE_MS, Clock, SystemClock
from leveret.core.base.message import NEVER

# A test that patches `time` replaces module attributes, but does not look inside a tuple.
_REAL = (time.time, time.monotonic, getattr(time, "clock_gettime", lambda _: 0.0))
_LINUX_REALTIME_COARSE = 5
_LONGEST_SLEEP_SECONDS = 3600
# The loop's timers may stand still in a suspend, so only a look at the clock reveals one.
_LOOK_SECONDS = ABSENCE_MS / 4000


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


def _time_of_day() -> float:
    fine = _REAL[0]()
    # time-machine patches the functions themselves, but leaves this clock alone.
    coarse = _REAL[2](_LINUX_REALTIME_COARSE) if sys.platform == "linux" else fine
    return fine if abs(fine - coarse) < 1 else coarse


class ClockDriver:
    def __init__(self, after_timers: Callable[[], None], made_up: Clock | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._after_timers = after_timers
        self._handle: asyncio.Handle | None = None
        self._next_look = None if made_up else self._loop.call_later(_LOOK_SECONDS, self._look)
        self.clock = made_up or SystemClock(self._loop.time, _REAL[1], _time_of_day)
        self.clock.on_earlier = self.rearm

    def rearm(self) -> None:
        if self._handle:
            self._handle.cancel()
        due = self.clock.next_due()
        if due != NEVER:
            seconds = min(max(0, due - self.clock.now()) / 1000, _LONGEST_SLEEP_SECONDS)
            self._handle = self._loop.call_later(seconds, self._fire)

    def stop(self) -> None:
        self.clock.on_earlier = lambda: None
        for handle in (self._handle, self._next_look):
            if handle:
                handle.cancel()

    def _look(self) -> None:
        self._next_look = self._loop.call_later(_LOOK_SECONDS, self._look)
        self.clock.now()  # Even with no timer set, or the gap would count as an absence.
        self.rearm()

    def _fire(self) -> None:
        try:
            self.clock.run_due()
        finally:
            self.rearm()
        self._after_timers()
