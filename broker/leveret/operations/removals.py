"""Moves, replays or deletes chosen messages. The others stay put, and can be consumed."""

import asyncio
from contextlib import suppress

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.exits import MOVED, PURGED
from leveret.core.base.message import Entry, Message, build_address
from leveret.core.base.text import counted
from leveret.core.events.resources import messages_handled
from leveret.core.history.events import REMOVED
from leveret.core.log.ticket import Ticket
from leveret.core.queues.deadletter import revived
from leveret.core.queues.queue import Queue
from leveret.core.queues.work import WorkQueue
from leveret.core.session import Session
from leveret.operations.entities import Json
from leveret.operations.jobs import COUNT, END, GONE, PAUSED, SLICE, Job
from leveret.operations.selection import Selection, last_death
from leveret.operations.vacancies import Vacancies
from leveret.operations.waiting import stored

FULL = "full"
BATCH_BYTES = 4 * 1024 * 1024
# Taking a batch out costs a look at all that the queue has in memory, so there are few batches.
BATCHES = 50


class Removal(Job):
    def __init__(
        self, session: Session, name: str, selection: Selection, count: int | None, dry_run: bool
    ) -> None:
        source = session.readable_queue(name)
        if not isinstance(source, WorkQueue):
            raise PreconditionFailed(f"messages cannot be taken out of the stream {source.label}")
        source.touch()
        steps = source.preview(source.ready)
        super().__init__(session.vhost, source, steps, source.ready, selection)
        self.source = source
        self.actor = session.actor
        self.done = 0
        self.dry_run = dry_run
        self.ticket: Ticket | None = None
        self._count = count
        self._logged = 0
        self._batch: list[Entry] = []
        self._batch_bytes = 0
        self._batch_size = max(SLICE, (source.ready - source.paged().count) // BATCHES)

    def found(self, entry: Entry) -> None:
        self._batch.append(entry)
        self._batch_bytes += entry.message.weight()

    def has_enough(self) -> bool:
        is_large = len(self._batch) >= self._batch_size or self._batch_bytes >= BATCH_BYTES
        return is_large or self.done + len(self._batch) == self._count

    async def act(self, *, is_pausing: bool) -> None:
        if not (is_pausing or self.has_enough()):
            return
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        journal, source = self.vhost.journal, self.source
        while batch and not (source.deleted or self.vhost.closing):
            now = self.vhost.commons.clock.now()
            batch = self.remove([e for e in source.backlog.still_held(batch) if e.due > now])
            source.tend()
            if journal.is_behind() and self.ticket is not None:
                await stored([self.ticket])
            elif batch:
                await asyncio.sleep(0)
        if batch:
            self.stopped = GONE
        elif self.done == self._count and self.stopped == PAUSED:
            self.stopped = COUNT
        if is_pausing:
            self._log()
            await stored([self.ticket])

    def _log(self) -> None:
        count, self._logged = self.done - self._logged, self.done
        if count and not self.dry_run:
            deed = self.describe(f"{counted(count, 'message')} from queue {self.source.name!r}")
            messages_handled(self.vhost.events, self.vhost.name, deed, self.actor)

    def describe(self, messages: str) -> str:
        raise NotImplementedError

    def remove(self, copies: list[Entry]) -> list[Entry]:
        """Returns those that it wants to be given again."""
        raise NotImplementedError

    def report(self) -> Json:
        left = max(0, self.source.ready - self.done * self.dry_run)
        counts = {"left": left, "unacked": self.source.unacked, "dry_run": self.dry_run}
        return counts | super().report()


class Deletion(Removal):
    def remove(self, copies: list[Entry]) -> list[Entry]:
        self.done += len(copies)
        if copies and not self.dry_run:
            for entry in self.source.take_out(copies):
                self.vhost.history.note(REMOVED, self.source.place, entry.ids, "", self.actor)
                self.source.ack(entry, PURGED)
            self.ticket = self.source.removal_ticket() or self.ticket
        return []

    def describe(self, messages: str) -> str:
        return f"deleted {messages}"

    def report(self) -> Json:
        return {"deleted": self.done} | super().report()


class Move(Removal):
    """Each message joins one queue and then leaves the other, in the same commit."""

    def __init__(
        self,
        session: Session,
        name: str,
        destination: str | None,
        selection: Selection,
        count: int | None,
        dry_run: bool,
    ) -> None:
        """Without a destination, dead letters return to where they last died."""
        self._target = None if destination is None else session.vhost.queue(destination)
        if name == destination:
            raise PreconditionFailed("the source and the destination are the same queue")
        super().__init__(session, name, selection, count, dry_run)
        session.require("write", "exchange", "")
        self._room = Vacancies()

    def remove(self, copies: list[Entry]) -> list[Entry]:
        room, chosen, ways = self._room, [], []
        rest: list[Entry] = []
        for index, copy in enumerate(copies):
            way = (self._target, copy.message) if self._target else self._way_home(copy.message)
            if isinstance(way, str):
                room.skip(way)
            elif not self.dry_run and room.must_wait(way[0], copy.size):
                rest = copies[index:]
                break
            elif room.claim(way[0], copy.size):
                chosen.append(copy)
                ways.append(way)
        self.done += len(chosen)
        if chosen and not self.dry_run:
            for entry, (target, message) in zip(self.source.take_out(chosen), ways, strict=True):
                self._hand_on(entry, target, message)
            room.note_all_put()
        return rest

    def _hand_on(self, entry: Entry, target: Queue, message: Message) -> None:
        source, detail = self.source, f"to queue {target.name!r}"
        self.vhost.history.note(MOVED, source.place, entry.ids, detail, self.actor)
        self.ticket = target.put(revived(message)) or self.ticket
        source.ack(entry, MOVED)
        source.tie(entry)
        if entry.durable:
            self.ticket = self.vhost.journal.messages.ticket()

    def _way_home(self, message: Message) -> tuple[Queue, Message] | str:
        """With the address that it had then. Or else why it has none."""
        match last_death(message):
            case {"queue": str(name), "exchange": str(exchange), "routing-keys": [str(key), *_]}:
                if name == self.source.name:
                    return "it died in this very queue"
                if name not in self.vhost.queues:
                    return f"queue '{name:.255}', in which it died, no longer exists"
                with suppress(ValueError):  # A publisher's own header may hold any text.
                    address = build_address(exchange, key)
                    return self.vhost.queues[name], message.changed(address, message.properties)
        return "it is no dead letter"

    def describe(self, messages: str) -> str:
        target = self._target
        return f"moved {messages} to queue {target.name!r}" if target else f"replayed {messages}"

    def report(self) -> Json:
        report = {"moved": self.done} | self._room.report() | super().report()
        if self.stopped == END and self._target and self._target.deleted:
            return report | {"stopped": GONE}
        return report | {"stopped": FULL} if self.stopped == END and self._room.full else report
