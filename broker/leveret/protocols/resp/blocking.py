"""A command that waits for one of its keys."""

from collections import OrderedDict
from collections.abc import Callable

from leveret.core.base.clock import Timer
from leveret.core.base.message import NEVER
from leveret.core.keys.database import Database, Waiter

# Given the key that may have changed, it returns the reply, or None to go on waiting.
Attempt = Callable[[bytes], object]


class Blocked(Waiter):
    def __init__(
        self,
        database: Database,
        names: list[bytes],
        timeout: int,
        attempt: Attempt,
        finish: Callable[[object], None],
    ) -> None:
        """`finish` gets the reply, or None at the timeout."""
        self._database = database
        self.names = list(dict.fromkeys(names))
        self._attempt = attempt
        self._finish = finish
        self._timer = Timer(database.clock, self.give_up)
        if timeout != NEVER:
            self._timer.fire_by(database.clock.now() + timeout + 1)
        for name in self.names:
            database.waiters.setdefault(name, OrderedDict())[self] = None

    def retry(self, name: bytes) -> bool:
        existed = name in self._database.keys
        reply = self._attempt(name) if self.names else None
        if reply is not None:
            self.cancel()
            self._finish(reply)
        # Once a key is used up, those further back need not look.
        return reply is None or not existed or name in self._database.keys

    def cancel(self) -> None:
        self._timer.cancel()
        names, self.names = self.names, []
        for name in names:
            waiters = self._database.waiters[name]
            del waiters[self]
            if not waiters:
                del self._database.waiters[name]

    def give_up(self, reply: object = None) -> None:
        self.cancel()
        self._finish(reply)
