"""What all the Redis keys of a vhost share: the log of their blocks, their times, and a lock."""

import secrets
from collections.abc import Callable
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.base.scheduler import Task
from leveret.core.keys.expiries import Expiries, Perishable
from leveret.core.keys.notifications import Notifier
from leveret.core.keys.pause import Pause
from leveret.core.keys.pubsub import PubSub
from leveret.core.keys.rows import LISTS_OWNER
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal
from leveret.core.log.log import Log
from leveret.core.log.pages import Cold, Reading
from leveret.core.log.records import Records

# Small, since a chunk is read whole for any one of its blocks.
CHUNK_BYTES: Final = 32 * 1024


class Keyspace:
    def __init__(self, journal: Journal, budget: Budget, pubsub: PubSub) -> None:
        self.journal = journal
        self.budget = budget
        self.notifier = Notifier(pubsub)
        self.expiries = Expiries()
        self.with_groups: set[Perishable] = set()  # Streams that have had any, for the totals.
        self.pause = Pause(budget.scheduler.clock)
        self.scripts: object = None  # The front end's, once there are any.
        self.reading = Reading()  # That of the command which is running.
        self.changes = 0  # It goes up when a key first differs from what was last sealed.
        self.is_destroyed = False
        self.log = self._new_log()  # Each start begins a new one.
        self._locked_by: object = None
        self._stopped_at = 0
        self._expiring = Task(budget.scheduler, self._expire)
        # Keys that are made together then lie together in the store, and share its pages.
        self._last_id = secrets.randbits(59)
        self._waiters: list[Callable[[], None]] = []

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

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

    # Time.

    def now(self) -> int:
        return self._stopped_at or self.budget.scheduler.clock.now()

    def latest(self) -> int:
        """The same as of the last read from a socket, which costs far less."""
        return self._stopped_at or self.budget.scheduler.clock.latest

    def stop_time(self) -> None:
        """No key expires in the middle of a script, or while a transaction waits."""
        self._stopped_at = self.now()

    def restart_time(self) -> None:
        if self._locked_by is None:
            self._stopped_at = 0

    def schedule(self, key: Perishable) -> None:
        if key.due != NEVER:
            self.expiries.add(key)
            self._expiring.start_by(key.due)

    def _expire(self) -> None:
        if self.is_locked():
            self.when_unlocked(self._expiring.soon)
            return
        now = self.now()
        for _ in range(self.budget.scheduler.share):
            if self.expiries.next_due() > now:
                break
            self.expiries.expire_next(now)
        self._expiring.start_by(self.expiries.next_due())

    # The lock. A transaction or a script takes it if it has to wait when it is half done.

    def enter(self, client: object, reading: Reading) -> None:
        """Before any use of a key."""
        if self._locked_by is not None and self._locked_by is not client:
            raise Cold(self.when_unlocked)
        self.reading = reading

    def is_locked(self) -> bool:
        return self._locked_by is not None

    def when_unlocked(self, callback: Callable[[], None]) -> None:
        self._waiters.append(callback)

    def lock(self, client: object, has_changed: bool) -> None:
        """If it has changed anything, nothing is stored meanwhile."""
        self.stop_time()
        self._locked_by = client
        if has_changed:
            self.journal.hold(True)

    def unlock(self) -> None:
        if self._locked_by is not None:
            self._locked_by = None
            self.restart_time()
            self.journal.hold(False)
            waiters, self._waiters = self._waiters, []
            for waiter in waiters:
                waiter()
