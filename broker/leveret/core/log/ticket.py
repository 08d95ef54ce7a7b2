"""The one way to ask whether a change is stored yet."""

import logging
from collections.abc import Callable

log = logging.getLogger("leveret")


class Ticket:
    """Stands for a commit. A change returns the one that it needs, or None if it needs none."""

    __slots__ = ("_waiters", "lost", "stored")

    def __init__(self) -> None:
        self.stored = False
        self.lost = False  # This node has given the vhost up, and will never make the commit.
        self._waiters: list[Callable[[], None]] = []

    def is_pending(self) -> bool:
        return not (self.stored or self.lost)

    def waiting(self) -> int:
        return len(self._waiters)

    def when_done(self, callback: Callable[[], None]) -> None:
        """Call back once it is stored or lost, which may be at once."""
        if self.is_pending():
            self._waiters.append(callback)
        else:
            callback()

    def resolve(self, stored: bool) -> None:
        self.stored, self.lost = stored, not stored
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            try:
                waiter()
            except Exception:  # One faulty waiter must not keep the others waiting.
                log.exception("internal error after a commit")
