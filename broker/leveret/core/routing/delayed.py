"""The messages that an `x-delayed-message` exchange holds back. One timer serves them all."""

from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush, nsmallest
from typing import Final

from leveret.core.base.clock import Clock, Timer
from leveret.core.base.exits import DELETED, MOVED, PURGED
from leveret.core.base.message import Entry, Message
from leveret.core.log.budget import Budget
from leveret.core.log.log import Log
from leveret.core.log.ranges import runs
from leveret.core.log.reader import Reader, Steps
from leveret.core.log.ticket import Ticket
from leveret.core.routing.destination import Destination
from leveret.core.routing.observer import Observer

MAX_DELAY: Final = 2**32 - 1
SLICE: Final = 500
RESIDENT_BYTES: Final = 8 * 1024 * 1024
PAGE_BYTES: Final = 1024 * 1024
# Messages come due in any order, and each brings its whole chunk back from the disk.
CHUNK_BYTES: Final = 2048


def _slot(entry: Entry) -> int:
    """Its due time, its sequence number and its rough size, in one integer that sorts by them."""
    return entry.due << 54 | entry.seq << 6 | entry.message.weight().bit_length()


def _due_of(slot: int) -> int:
    return slot >> 54


def _seq_of(slot: int) -> int:
    return slot >> 6 & (1 << 48) - 1


def _size_of(slot: int) -> int:
    return 1 << (slot & 63)


def delay_of(message: Message) -> int:
    """The `x-delay` header in milliseconds, or 0 if the message is to be routed at once."""
    value = message.properties.headers().get("x-delay")
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= 10:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return 0
    return int(value) if 0 < value <= MAX_DELAY else 0


class DelayedMessages(Destination):
    """The schedule costs one integer for each message. Bodies beyond a budget wait in the log."""

    def __init__(
        self,
        log: Log,
        clock: Clock,
        budget: Budget,
        observer: Observer | None,
        release: Callable[[Message], bool],
    ) -> None:
        """`release` routes a message, and says whether it had anywhere to go."""
        super().__init__("delay", "", "", log.owner != "")
        self.log = log
        log.chunk_bytes = CHUNK_BYTES
        self.count = log.durable_count
        self._clock = clock
        self._budget = budget
        self._observer = observer
        self._release = release
        self._next_seq = log.end
        self._schedule: list[int] = []
        self._resident: dict[int, Entry] = {}
        self._borrowed = 0
        self._ahead: dict[int, Entry] = {}
        self._reads = 0
        self._recovered_end = log.end
        self._timer = Timer(clock, self._release_due)
        if log.end:
            self._reads = 1
            log.read(0, PAGE_BYTES, self._recover_page)

    def put(self, message: Message) -> Ticket | None:
        # The plugin that this replaces keeps a delayed message whatever its delivery mode.
        due = self._clock.now() + delay_of(message)
        entry = Entry(message, self._next_seq, self.durable, due)
        self._next_seq += 1
        self.count += 1
        resident = self._keep(entry)
        if entry.durable or not resident:
            self.log.append(entry)
        heappush(self._schedule, _slot(entry))
        self._timer.fire_by(due)
        if self._observer is not None:
            self._observer.entered(self, entry)
        return self.log.track.ticket() if entry.durable else None

    def preview(self, limit: int) -> Steps:
        """Those that are due first."""
        for slot in nsmallest(limit, self._schedule):
            seq = _seq_of(slot)
            entry = self._resident.get(seq)
            if entry is None:
                yield from Reader(self.log, seq, seq + 1, 1).steps()
            else:
                yield entry

    def clear(self, reason: str = PURGED) -> None:
        if self._observer is not None:
            self._observer.emptied(self, self.count, reason)
        self._timer.cancel()
        self._budget.repay(self._borrowed)
        self.count = self._borrowed = self._recovered_end = 0
        self._schedule, self._resident, self._ahead = [], {}, {}
        self.log.settle_run(0, self.log.end, self.log.durable_count, self.log.durable_bytes)

    def destroy(self) -> None:
        self.deleted = True
        self.clear(DELETED)
        self.log.drop(self.log.journal.topology)

    def _keep(self, entry: Entry) -> bool:
        weight = entry.message.weight()
        if self._borrowed + weight > RESIDENT_BYTES or not self._budget.borrow(weight):
            return False
        self._borrowed += weight
        self._resident[entry.seq] = entry
        return True

    def _take(self, seq: int) -> Entry | None:
        entry = self._resident.pop(seq, None)
        if entry is None:
            return self._ahead.pop(seq, None)
        self._borrowed -= entry.message.weight()
        self._budget.repay(entry.message.weight())
        return entry

    def _recover_page(self, entries: list[Entry], end: int) -> None:
        if self.deleted or self.log.damage:
            return
        for entry in entries:
            if entry.seq < self._recovered_end:
                heappush(self._schedule, _slot(entry))
        if end < self._recovered_end and len(self._schedule) < self.count:
            self.log.read(end, PAGE_BYTES, self._recover_page)
        else:
            self._reads = 0
            self._release_due()

    def _release_due(self) -> None:
        for _ in range(SLICE):
            if self._reads or self.log.damage or not self._schedule:
                return
            due, seq = _due_of(self._schedule[0]), _seq_of(self._schedule[0])
            if due > self._clock.now():
                self._timer.fire_by(due)
                return
            entry = self._take(seq)
            if entry is None:
                self._read_ahead()
                return
            heappop(self._schedule)
            self.count -= 1
            if entry.logged:
                self.log.settle(entry)
            if self._observer is not None:
                self._observer.left(self, entry, MOVED)
            # A negative delay tells the consumer what it was, and the exchange not to wait again.
            if self._release(entry.message.with_header("x-delay", -delay_of(entry.message))):
                self.log.tie(entry)
        self._timer.fire_by(0)

    def _read_ahead(self) -> None:
        """Ask the log for the next few that are due, with one read for each run of neighbours."""
        slots: list[int] = []
        room = PAGE_BYTES
        while self._schedule and room > 0 and len(slots) < SLICE:
            slots.append(heappop(self._schedule))
            room -= _size_of(slots[-1])
        for slot in slots:
            heappush(self._schedule, slot)
        sizes = {_seq_of(slot): _size_of(slot) for slot in slots}
        self._ahead = {seq: entry for seq, entry in self._ahead.items() if seq in sizes}
        missing = [seq for seq in sizes if seq not in self._ahead and seq not in self._resident]
        for start, end in runs(missing):
            self._reads += 1
            size = sum([sizes[seq] for seq in range(start, end)])
            self.log.read(start, size, partial(self._receive, end))

    def _receive(self, wanted_end: int, entries: list[Entry], end: int) -> None:
        self._ahead.update({entry.seq: entry for entry in entries if entry.seq < wanted_end})
        self._reads -= 1
        self._release_due()
