"""Keeps the loop awake for a moment while clients answer at once.

Putting a core to sleep and waking it again takes longer than a message's whole way through the
broker. After any pause the loop sleeps as usual, so a quiet or moderate load costs nothing.
"""

import asyncio
from collections.abc import Callable
from time import perf_counter
from typing import Final

POLL_SECONDS: Final = 0.0001


class Poller:
    def __init__(self, store_is_busy: Callable[[], bool]) -> None:
        """A busy store has a thread that needs the core and the GIL more."""
        self._store_is_busy = store_is_busy
        self._call_soon = asyncio.get_running_loop().call_soon
        self._last_activity = 0.0
        self._polling = False

    def note_activity(self) -> None:
        before, self._last_activity = self._last_activity, perf_counter()
        if not self._polling and self._last_activity - before < POLL_SECONDS:
            self._poll()

    def _poll(self) -> None:
        is_recent = perf_counter() - self._last_activity < POLL_SECONDS
        self._polling = is_recent and not self._store_is_busy()
        if self._polling:
            self._call_soon(self._poll)
