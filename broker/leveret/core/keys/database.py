"""One numbered set of keys, and who watches them or waits for them."""

from collections import OrderedDict
from functools import partial
from typing import Final

from leveret.core.base.message import NEVER
from leveret.core.base.scheduler import Task
from leveret.core.keys import rows
from leveret.core.keys.census import KeyCensus
from leveret.core.keys.expiries import Perishable
from leveret.core.keys.keyspace import Keyspace
from leveret.core.keys.notifications import EXPIRED, GENERIC, NEW, OF_KIND
from leveret.core.keys.rota import Rota
from leveret.core.log.batch import Batch
from leveret.core.log.ticket import Ticket

DATABASES: Final = 16
UNCOUNTED: Final = -1


class Key(Perishable):
    """What all types share. The store knows a key by an id, so renaming is cheap."""

    __slots__ = (
        "_has_field", "_is_noted", "counted", "database", "deleted", "expires", "id", "kind",
        "length", "name",
    )  # fmt: skip

    def __init__(self, database: "Database", kind: str, name: bytes, key_id: int) -> None:
        """Only one that is recovered has an id yet."""
        super().__init__()
        self.database = database
        self.kind = kind
        self.name = name
        self.id = key_id or database.keyspace.new_id()
        self.length = 0  # In items, entries or members, or for a string in bytes.
        self.counted = UNCOUNTED  # The length that its database's census knows.
        self.expires = NEVER
        self.deleted = False
        self._has_field = key_id != 0
        self._is_noted = False

    def expire_at(self, time: int) -> None:
        if self.counted != UNCOUNTED:
            self.database.census.count_time(self.expires, -1)
            self.database.census.count_time(time, 1)
        self.expires = time
        self.due = self.first_expiry()
        self.database.keyspace.schedule(self)

    def first_expiry(self) -> int:
        return self.expires

    def lapse(self, now: int, most: int) -> None:
        self.database.remove(self)
        self.database.announce(EXPIRED, "expired", self.name)

    def copy(self, database: "Database", name: bytes) -> "Key":
        """One with the same contents, for the caller to add. It may have to read, and so raise."""
        raise NotImplementedError

    def changed(self, event: str = "") -> None:
        """Its contents have changed, which a WATCH notices."""
        self.database.touch(self.name)
        self.save()
        if event:
            self.announce(event)

    def finish_change(self, event: str) -> None:
        """For a type that does not exist when it is empty."""
        if self.length:
            self.changed(event)
        else:
            self.announce(event)
            self.database.delete(self)

    def announce(self, event: str) -> None:
        if self.database.keyspace.notifier.letters:
            self.database.announce(OF_KIND[self.kind], event, self.name)

    def save(self) -> None:
        if self.counted != self.length and self.counted != UNCOUNTED:
            self.database.census.of_kind[self.kind].length += self.length - self.counted
            self.counted = self.length
        if not self._is_noted:
            self._is_noted = True
            self.database.track.note(self)
            self.database.note_unstored(self.name)

    def destroy(self) -> None:
        self.deleted, self.due, self.counted = True, NEVER, UNCOUNTED
        self.database.keyspace.expiries.remove(self)
        if self._has_field:
            self.database.track.put(rows.key_name(self.id), None)

    def store_contents(self, batch: Batch) -> bytes:
        """Returns what goes into the key's own field."""
        raise NotImplementedError

    def add_changes_to(self, batch: Batch) -> None:
        self._is_noted = False
        if not self.deleted:
            self._has_field = True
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
        self.census = KeyCensus()
        self.watches: dict[bytes, dict[Watch, None]] = {}
        self.waiters: dict[bytes, OrderedDict[Waiter, None]] = {}
        # Keys that have changed while someone waits for them.
        self.stirred: OrderedDict[bytes, None] = OrderedDict()
        self._unstored: dict[Ticket, set[bytes]] = {}
        self._flushed: Ticket | None = None
        self._rota: Rota | None = None
        self._task = Task(self.scheduler, self.serve_waiters)

    def get(self, name: bytes) -> Key | None:
        key = self.keys.get(name)
        if key is not None and key.due != NEVER and key.due <= (now := self.keyspace.now()):
            key.lapse(now, key.length)
            return None if key.deleted else key
        return key

    def rota(self) -> Rota:
        rota = self._rota = self._rota or Rota(self.keys)
        return rota

    def announce(self, letter: str, event: str, name: bytes) -> None:
        notifier = self.keyspace.notifier
        if notifier.letters and letter in notifier.letters:
            notifier.tell(self.number, event, name)

    def add(self, key: Key, is_new: bool = True) -> None:
        """Its name must be free. It is not new if it takes the place of another."""
        key.database, key.counted, self.keys[key.name] = self, key.length, key
        self.census.count(key.kind, key.counted, key.expires, 1)
        if self._rota is not None:
            self._rota.add(key.name)
        if is_new:
            self.announce(NEW, "new", key.name)

    def delete(self, key: Key) -> None:
        self.remove(key)
        self.announce(GENERIC, "del", key.name)

    def remove(self, key: Key) -> None:
        """With no notification."""
        self._take_out(key)
        key.destroy()

    def _take_out(self, key: Key) -> None:
        del self.keys[key.name]
        self.census.count(key.kind, key.counted, key.expires, -1)
        if self._rota is not None:
            self._rota.remove(key.name)
        self.touch(key.name)
        self.note_unstored(key.name)

    def adopt(self, key: Key, name: bytes) -> None:
        """From under another name, or from another database. The name must be free."""
        key.database._take_out(key)
        key.name = name
        self.add(key)
        self.note_unstored(name)
        key.changed()

    def swap(self, other: "Database") -> None:
        """Whoever watches or waits stays with the number."""
        self.keys, other.keys = other.keys, self.keys
        self.census, other.census = other.census, self.census
        for database in (self, other):
            database._rota, database._flushed = None, self.track.ticket()
            for key in database.keys.values():
                key.database = database
                key.save()
            for name in [*database.watches, *database.waiters]:
                if name in self.keys or name in other.keys:
                    database.touch(name)

    def flush(self) -> None:
        keys, self.keys, self.census, self._rota = self.keys, {}, KeyCensus(), None
        for name in [*self.watches, *self.waiters]:
            if name in keys:
                self.touch(name)
        for key in keys.values():
            key.destroy()
        if keys:
            self._flushed = self.track.ticket()

    def note_unstored(self, name: bytes) -> None:
        self.keyspace.changes += 1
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
