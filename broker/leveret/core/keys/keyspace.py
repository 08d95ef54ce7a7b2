"""What all the Redis keys of a vhost share: the log of their blocks, and one lock."""

from collections.abc import Callable
from typing import Final

from leveret.core.keys.rows import LISTS_OWNER
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal
from leveret.core.log.log import Log
from leveret.core.log.pages import Cold, Reading
from leveret.core.log.records import Records

# Small, since a chunk is read whole for any one of its blocks.
CHUNK_BYTES: Final = 32 * 1024


class Keyspace:
    def __init__(self, journal: Journal, budget: Budget) -> None:
        self.journal = journal
        self.budget = budget
        self.reading = Reading()  # That of the command which is running.
        self.is_destroyed = False
        self.log = self._new_log()  # Each start begins a new one.
        self._locked_by: object = None
        self._locked_at = 0
        self._waiters: list[Callable[[], None]] = []

    def _new_log(self) -> Log:
        log = Log(self.journal, self.journal.keys, LISTS_OWNER)
        log.chunk_bytes = CHUNK_BYTES
        return log

    def recover_logs(self, records: Records) -> dict[int, Log]:
        logs: dict[int, Log] = {}
        for stored in records.logs_of(LISTS_OWNER):
            log = logs[stored.state.id] = self._new_log()
            log.recover(stored)
            self.drop_if_used_up(log)
        return logs

    def drop_if_used_up(self, log: Log) -> None:
        if log.durable_count == 0 and log is not self.log:
            log.drop(self.journal.keys)

    def destroy(self) -> None:
        self.is_destroyed = True
        self.log.drop(self.journal.keys)
        self.unlock()

    # The lock. A transaction takes it if it has to wait for a page when it is half done.

    def enter(self, client: object, reading: Reading) -> None:
        """Before any use of a key."""
        if self._locked_by is not None and self._locked_by is not client:
            raise Cold(self.when_unlocked)
        self.reading = reading

    def now(self) -> int:
        """No key expires while a transaction waits."""
        return self.budget.scheduler.clock.now() if self._locked_by is None else self._locked_at

    def is_locked(self) -> bool:
        return self._locked_by is not None

    def when_unlocked(self, callback: Callable[[], None]) -> None:
        self._waiters.append(callback)

    def lock(self, client: object) -> None:
        if self._locked_by is None:
            self._locked_at = self.budget.scheduler.clock.now()
        self._locked_by = client
        self.journal.hold(True)

    def unlock(self) -> None:
        if self._locked_by is not None:
            self._locked_by = None
            self.journal.hold(False)
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                waiter()
