"""The event loop, and the timer on it that drives the broker's clock."""

import asyncio
import sys
import time
from collections.abc import Callable

from leveret.core.base.clock import Clock
from leveret.core.base.message import NEVER

# A test that patches `time` replaces module attributes, but does not look inside a tuple.
_REAL = (time.time, time.monotonic)
_LONGEST_SLEEP_SECONDS = 3600


def new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class ClockDriver:
    def __init__(self, after_timers: Callable[[], None]) -> None:
        self._loop = asyncio.get_running_loop()
        self._after_timers = after_timers
        self._handle: asyncio.Handle | None = None
        self.clock = Clock(self._loop.time, int(_REAL[0]() * 1000))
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
        if self._handle:
            self._handle.cancel()

    def _fire(self) -> None:
        try:
            self.clock.run_due()
        finally:
            self.rearm()
        self._after_timers()
