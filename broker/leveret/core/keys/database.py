"""One numbered set of keys, and who watches them or waits for them."""

import secrets
from collections import OrderedDict
from functools import partial
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.base.scheduler import Task
from leveret.core.keys import rows
from leveret.core.keys.keyspace import Keyspace
from leveret.core.log.batch import Batch
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Changed

DATABASES: Final = 16


class Key(Changed):
    """What lists and streams share. The store knows a key by a random id, so renaming is cheap."""

    __slots__ = (
        "_is_noted", "_task", "database", "deleted", "expires", "id", "kind", "length", "name",
        "ordinal",
    )  # fmt: skip

    def __init__(self, database: "Database", kind: str, name: bytes, key_id: int) -> None:
        self.database = database
        self.kind = kind
        self.name = name
        self.id = key_id or secrets.randbits(60)
        self.length = 0
        self.expires = NEVER
        self.ordinal = 0
        self.deleted = False
        self._task: Task | None = None
        self._is_noted = False

    def expire_at(self, time: int) -> None:
        self.expires = time
        if self._task is not None:
            self._task.cancel()
        if time != NEVER:
            task = self._task = self._task or Task(self.database.scheduler, self._expire)
            task.start_by(time)

    def _expire(self) -> None:
        if self.database.keyspace.is_locked() and self._task is not None:
            self.database.keyspace.when_unlocked(self._task.soon)
        elif not self.deleted:
            self.database.get(self.name)

    def changed(self) -> None:
        """Its contents have changed, which a WATCH notices."""
        self.database.touch(self.name)
        self.save()

    def save(self) -> None:
        if not self._is_noted:
            self._is_noted = True
            self.database.track.note(self)
            self.database.note_unstored(self.name)

    def destroy(self) -> None:
        self.deleted = True
        if self._task is not None:
            self._task.close()
        self.database.track.put(rows.key_name(self.id), None)

    def store_contents(self, batch: Batch) -> bytes:
        """Returns what goes into the key's own field."""
        raise NotImplementedError

    def add_changes_to(self, batch: Batch) -> None:
        self._is_noted = False
        if not self.deleted:
            batch.fields[rows.key_name(self.id)] = rows.key_value(
                self.kind, self.database.number, self.expires, self.name, self.store_contents(batch)
            )


class Watch:
    def __init__(self) -> None:
        self.broken = False


class Waiter:
    def retry(self, name: bytes) -> bool:
        """The key may now have what it waits for. Returns False if no later waiter need try."""
        raise NotImplementedError


class Database:
    def __init__(self, number: int, keyspace: Keyspace) -> None:
        self.number = number
        self.keyspace = keyspace
        self.track = keyspace.journal.keys
        self.scheduler = keyspace.budget.scheduler
        self.clock = self.scheduler.clock
        self.keys: dict[bytes, Key] = {}
        self.watches: dict[bytes, dict[Watch, None]] = {}
        self.waiters: dict[bytes, OrderedDict[Waiter, None]] = {}
        # Keys that have changed while someone waits for them.
        self.stirred: OrderedDict[bytes, None] = OrderedDict()
        self._unstored: dict[Ticket, set[bytes]] = {}
        self._flushed: Ticket | None = None
        self._added = 0
        self._scanned: list[tuple[int, bytes]] = []
        self._task = Task(self.scheduler, self.serve_waiters)

    def get(self, name: bytes) -> Key | None:
        key = self.keys.get(name)
        if key is not None and key.expires != NEVER and key.expires <= self.keyspace.now():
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
        self.note_unstored(key.name)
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
        keys, self.keys, self._scanned = self.keys, {}, []
        for name in [*self.watches, *self.waiters]:
            if name in keys:
                self.touch(name)
        for key in keys.values():
            key.destroy()
        if keys:
            self._flushed = self.track.ticket()

    def note_unstored(self, name: bytes) -> None:
        ticket = self.track.ticket()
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
        if self._flushed is not None and not self._flushed.stored:
            return self.track.latest()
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
            self._task.soon()  # In case the change does not come from a command.

    def serve_waiters(self) -> None:
        """First come, first served. Call it between commands, and never inside a transaction."""
        while self.stirred:
            if self.keyspace.is_locked():
                self.keyspace.when_unlocked(self._task.soon)
                return
            self._serve(self.stirred.popitem(last=False)[0])
        self._task.cancel()

    def _serve(self, name: bytes) -> None:
        """A push usually satisfies the first, and then the other thousands are not looked at."""
        waiters = self.waiters.get(name)
        while waiters:
            first = next(iter(waiters))
            if not first.retry(name):
                return
            if first in waiters:
                break
        for waiter in list(waiters or ())[1:]:
            if not waiter.retry(name):
                return
