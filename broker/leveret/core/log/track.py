"""One kind of a vhost's changes, from when they are made until they are stored."""

from collections.abc import Callable
from typing import Final

from leveret.core.log.batch import Batch, Record
from leveret.core.log.ticket import Ticket

_NOTHING: Final = Batch()  # It is only ever read.


class Changed:
    """Something with changes for the next batch."""

    __slots__ = ()

    def add_changes_to(self, batch: Batch) -> None:
        raise NotImplementedError

    def add_removals_to(self, batch: Batch, ticket: Ticket) -> None:
        """Only those changes that give space back and depend on no other, until they are stored."""

    def adds_messages(self) -> bool:
        return False

    def changes_stored(self) -> None:
        """The store has what it last added to a batch."""

    def changes_refused(self) -> bool:
        """The store had no room. Returns whether it must be noted again: definitions need not."""
        return False


class Track:
    """Its changes are stored in the order in which they were made, so its tickets are too."""

    def __init__(self, announce: Callable[[], None]) -> None:
        self.changed: list[Changed] = []
        self._announce = announce
        self._open = Batch()
        self._ticket: Ticket | None = None
        self._sealed = _NOTHING
        self._sealed_changed: list[Changed] = []
        self._owed: list[Ticket] = []  # Those of sealed and of refused batches.
        self._abandoned = False

    def define(self, key: str, record: Record | None) -> Ticket:
        """Store a definition, or with None remove it."""
        self._open.definitions[key] = record
        return self.ticket()

    def put(self, name: bytes, value: bytes | None) -> Ticket:
        """Store a field, or with None remove it."""
        self._open.fields[name] = value
        return self.ticket()

    def clear(self, prefix: bytes) -> Ticket:
        self._open.cleared.append(prefix)
        return self.ticket()

    def drop_log(self, log: int) -> Ticket:
        self._open.dropped.append(log)
        return self.ticket()

    def note(self, changed: Changed) -> Ticket:
        self.changed.append(changed)
        return self.ticket()

    def ticket(self) -> Ticket:
        """That of the changes which are being made now."""
        ticket = self._ticket
        if ticket is None:
            ticket = self._ticket = Ticket()
            ticket.lost = self._abandoned
            self._announce()
        return ticket

    def latest(self) -> Ticket | None:
        """That of the last change, unless it is stored."""
        return self._ticket or self.sealed_ticket()

    def sealed_ticket(self) -> Ticket | None:
        return self._owed[-1] if self._owed else None

    def ticket_for(self, key: str) -> Ticket | None:
        """That of the last change to one definition, unless it is stored."""
        if key in self._open.definitions:
            return self.latest()
        return self.sealed_ticket() if key in self._sealed.definitions else None

    def seal(self) -> Batch:
        batch = self._open
        if self._ticket is None and not self._owed:
            return _NOTHING
        for changed in self.changed:  # One of them may add its log to this list.
            changed.add_changes_to(batch)
        if self._ticket is not None:
            self._owed.append(self._ticket)
        self._sealed, self._sealed_changed = batch, self.changed
        self._open, self.changed, self._ticket = Batch(), [], None
        return batch

    def stored(self) -> list[Ticket]:
        """Returns the tickets that are now due."""
        for changed in self._sealed_changed:
            changed.changes_stored()
        owed = self._owed
        self._sealed, self._sealed_changed, self._owed = _NOTHING, [], []
        return owed

    def refused(self) -> None:
        """What was sealed joins the changes made since, which may cancel some of it."""
        self._open.definitions = self._sealed.definitions | self._open.definitions
        self._open.fields = self._sealed.fields | self._open.fields
        self._open.cleared += self._sealed.cleared
        self._open.dropped += self._sealed.dropped
        self.changed += [changed for changed in self._sealed_changed if changed.changes_refused()]
        self._sealed, self._sealed_changed = _NOTHING, []

    def abandon(self) -> list[Ticket]:
        """Returns the tickets that are lost."""
        self._abandoned = True
        return [*self._owed, self.ticket()]
