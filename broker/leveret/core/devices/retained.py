"""The last retained message of each topic in a vhost."""

from collections.abc import Iterator
from heapq import heapify, heappop, heappush
from typing import Final

from leveret.core.base.errors import Refused
from leveret.core.base.message import NEVER, Message
from leveret.core.base.properties import NO_TTL
from leveret.core.base.scheduler import Task
from leveret.core.commons import Commons
from leveret.core.devices.records import RETAINED, packed, unpacked
from leveret.core.devices.tree import KeyTree
from leveret.core.log.batch import definition_key
from leveret.core.log.journal import Journal
from leveret.core.log.records import Records
from leveret.core.log.ticket import Ticket

MAX_BYTES: Final = 256 * 1024 * 1024
_LEVEL_BYTES: Final = 200  # About what a twig of the tree takes.


class Kept:
    __slots__ = ("due", "message", "time")

    def __init__(self, message: Message, time: int) -> None:
        self.message = message
        self.time = time
        ttl = message.properties.ttl
        self.due = NEVER if ttl == NO_TTL else time + ttl


def _weight(message: Message) -> int:
    return message.weight() + _LEVEL_BYTES * (message.address.key.count(".") + 1)


class Retained:
    def __init__(self, journal: Journal, commons: Commons) -> None:
        self.by_key: dict[str, Kept] = {}
        self.size = 0
        self.limit = MAX_BYTES
        self._journal = journal
        self._commons = commons
        self._clock = commons.clock
        self._tree: KeyTree[Kept] = KeyTree()
        self._dues: list[tuple[int, str]] = []
        self._task = Task(commons.scheduler, self._expire)

    def recover(self, records: Records) -> None:
        for _, record in records.of(RETAINED):
            self._add(Kept(unpacked(record), record["time"]))

    def require_room_for(self, message: Message) -> None:
        old = self.by_key.get(message.address.key)
        growth = _weight(message) - (0 if old is None else _weight(old.message))
        if growth <= 0 or not message.body:
            return
        if not self._commons.can_pin(growth):
            raise Refused("retained messages and wills have filled their share of the memory")
        if self.size + growth > self.limit:
            raise Refused(f"the vhost's retained messages are at their limit of {self.limit} bytes")

    def keep(self, message: Message) -> Ticket | None:
        """One without a body only removes the last."""
        key = message.address.key
        self._remove(key)
        if not message.body:
            return self._journal.messages.ticket_for(definition_key(RETAINED, key))
        kept = Kept(message, self._clock.now())
        self._add(kept)
        self._journal.unwritten += message.weight()
        record = packed(message) | {"time": kept.time}
        return self._journal.messages.define(definition_key(RETAINED, key), record)

    def matching(self, key: str) -> Iterator[Kept | None]:
        """It yields None for a step that finds nothing."""
        for kept in self._tree.under_filter(key):
            yield kept if kept is not None and kept.due > self._clock.latest else None

    def clear(self) -> None:
        for key in list(self.by_key):
            self._remove(key)
        self._dues.clear()
        self._task.cancel()

    def _add(self, kept: Kept) -> None:
        key = kept.message.address.key
        self.by_key[key] = kept
        self._tree.put(key, kept)
        self.size += _weight(kept.message)
        if kept.due == NEVER:
            return
        heappush(self._dues, (kept.due, key))
        self._task.start_by(kept.due)
        if len(self._dues) > 2 * len(self.by_key) + 100:  # Most are of replaced messages.
            self._dues = [(v.due, k) for k, v in self.by_key.items() if v.due != NEVER]
            heapify(self._dues)

    def _remove(self, key: str) -> None:
        kept = self.by_key.pop(key, None)
        if kept is not None:
            self._tree.remove(key)
            self.size -= _weight(kept.message)
            self._journal.messages.define(definition_key(RETAINED, key), None)

    def _expire(self) -> None:
        now = self._clock.now()
        for _ in range(self._task.scheduler.share):
            if not self._dues or self._dues[0][0] > now:
                break
            due, key = heappop(self._dues)
            if key in self.by_key and self.by_key[key].due == due:
                self._remove(key)
        if self._dues:
            self._task.start_by(self._dues[0][0])
