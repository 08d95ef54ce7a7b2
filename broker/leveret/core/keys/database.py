"""One numbered set of keys, and who watches them or waits for them."""

import secrets
from collections import OrderedDict
from functools import partial
from typing import Final

from leveret.core.base.clock import Clock, Timer
from leveret.core.base.message import NEVER
from leveret.core.log.batch import Batch, Record, definition_key
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal
from leveret.core.log.log import Log
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Changed

DATABASES: Final = 16


class Key(Changed):
    """What lists and streams share. The store knows a key by a random id, so renaming is cheap."""

    def __init__(self, database: "Database", kind: str, name: bytes, uid: str) -> None:
        self.database = database
        self.journal = database.journal
        self.kind = kind
        self.name = name
        self.uid = uid or secrets.token_hex(8)
        self.record_key = definition_key("key", self.uid)
        self.log = Log(self.journal, self.journal.keys, self.record_key)
        self.length = 0
        self.expires = NEVER
        self.ordinal = 0
        self.deleted = False
        self._timer: Timer | None = None
        self._noted = False

    def expire_at(self, time: int) -> None:
        self.expires = time
        timer = self._timer = self._timer or Timer(self.database.clock, self._expire)
        timer.cancel()
        timer.fire_by(time)

    def _expire(self) -> None:
        self.database.delete(self)

    def changed(self) -> None:
        """Its contents have changed, which a WATCH notices."""
        self.database.touch(self.name)
        self.save()

    def save(self) -> None:
        if not self._noted:
            self._noted = True
            self.journal.keys.note(self)
            self.database.note_unstored(self.name)

    def destroy(self) -> None:
        self.deleted = True
        if self._timer is not None:
            self._timer.cancel()
        self.save()

    def record(self) -> Record:
        return {
            "database": self.database.number,
            "name": self.name.hex(),
            "kind": self.kind,
            "expires": self.expires,
        }

    def add_changes_to(self, batch: Batch) -> None:
        self._noted = False
        batch.definitions[self.record_key] = None if self.deleted else self.record()


class Watch:
    def __init__(self) -> None:
        self.broken = False


class Waiter:
    def retry(self, name: bytes) -> bool:
        """The key may now have what it waits for. Returns False if no later waiter need try."""
        raise NotImplementedError


class Database:
    def __init__(self, number: int, clock: Clock, journal: Journal, budget: Budget) -> None:
        self.number = number
        self.clock = clock
        self.journal = journal
        self.budget = budget
        self.keys: dict[bytes, Key] = {}
        self.watches: dict[bytes, dict[Watch, None]] = {}
        self.waiters: dict[bytes, dict[Waiter, None]] = {}
        # Keys that have changed while someone waits for them.
        self.stirred: OrderedDict[bytes, None] = OrderedDict()
        self._unstored: dict[Ticket, set[bytes]] = {}
        self._added = 0
        self._scanned: list[tuple[int, bytes]] = []
        self._timer = Timer(clock, self.serve_waiters)

    def get(self, name: bytes) -> Key | None:
        key = self.keys.get(name)
        if key is not None and key.expires != NEVER and key.expires <= self.clock.now():
            self.delete(key)
            return None
        return key

    def add(self, key: Key) -> None:
        self._added += 1
        key.ordinal = self._added
        self.keys[key.name] = key

    def delete(self, key: Key) -> None:
        del self.keys[key.name]
        self.touch(key.name)
        key.destroy()

    def rename(self, key: Key, name: bytes) -> None:
        replaced = self.keys.get(name)
        if replaced is not None:
            self.delete(replaced)
        del self.keys[key.name]
        self.touch(key.name)
        key.save()
        key.name = name
        self.note_unstored(name)
        self.add(key)
        key.changed()

    def flush(self) -> None:
        for key in list(self.keys.values()):
            self.delete(key)

    def note_unstored(self, name: bytes) -> None:
        ticket = self.journal.keys.ticket()
        names = self._unstored.get(ticket)
        if names is None:
            self._unstored[ticket] = {name}
            ticket.when_done(partial(self._forget, ticket))
        else:
            names.add(name)

    def _forget(self, ticket: Ticket) -> None:
        if ticket.stored:
            del self._unstored[ticket]

    def ticket_for(self, name: bytes) -> Ticket | None:
        """That of the last change to this key, or of its deletion, unless it is stored."""
        last: Ticket | None = None
        for ticket, names in self._unstored.items():
            if name in names:
                last = ticket
        return last

    def scan_order(self, fresh: bool) -> list[tuple[int, bytes]]:
        """Names by their ordinals. One scan's list serves any scan that began before it."""
        if fresh or not self._scanned:
            self._scanned = [(key.ordinal, name) for name, key in self.keys.items()]
        return self._scanned

    def touch(self, name: bytes) -> None:
        if self.watches and name in self.watches:
            for watch in self.watches[name]:
                watch.broken = True
        if self.waiters:
            self.stir(name)

    def stir(self, name: bytes) -> None:
        if name in self.waiters:
            self.stirred[name] = None
            self._timer.fire_by(0)  # In case the change does not come from a command.

    def serve_waiters(self) -> None:
        """First come, first served. Call it between commands, and never inside a transaction."""
        while self.stirred:
            name, _ = self.stirred.popitem(last=False)
            for waiter in list(self.waiters.get(name, ())):
                if not waiter.retry(name):
                    break
        self._timer.cancel()
