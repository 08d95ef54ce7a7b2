"""The ready messages of one priority, in order. What does not fit in memory waits in the log."""

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush, nsmallest
from itertools import chain, islice
from typing import Final

from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.log.budget import Budget
from leveret.core.log.log import Log
from leveret.core.log.reader import Reader, Steps

# What a lane may hold without borrowing from the budget.
OWN_BYTES: Final = 32 * 1024
LOAN_BYTES: Final = 256 * 1024
# With no consumer, a longer head would only sit in memory.
IDLE_BYTES: Final = 2 * 1024 * 1024
PAGE_BYTES: Final = 1024 * 1024


class Tally:
    __slots__ = ("body_bytes", "count", "durable_bytes", "durable_count")

    def __init__(self, count: int = 0, body_bytes: int = 0) -> None:
        self.count = count
        self.body_bytes = body_bytes
        self.durable_count = 0
        self.durable_bytes = 0

    def add(self, entry: Entry, sign: int) -> None:
        size = sign * len(entry.message.body)
        self.count += sign
        self.body_bytes += size
        if entry.durable:
            self.durable_count += sign
            self.durable_bytes += size


class Lane:
    """In order: returned entries, the head, and the paged ones, which have no Python objects.

    The newest paged entries are also kept in `_tail`. A consumer that catches up takes them from
    there, and the lane stops paging even though its publishers never pause.
    """

    def __init__(self, log: Log, budget: Budget, on_page: Callable[[], None]) -> None:
        self.log = log
        self.count = log.durable_count
        self.consumed = False
        self._budget = budget
        self._on_page = on_page
        self.next_seq = log.end
        self._returned: list[tuple[int, Entry]] = []
        self._head: deque[Entry] = deque()
        self._head_weight = 0
        self._allowance = OWN_BYTES
        self._loan = 0
        self._paged = Tally()
        self._paged.count = self._paged.durable_count = log.durable_count
        self._paged.body_bytes = self._paged.durable_bytes = log.durable_bytes
        self._paged_start = 0
        self._tail: list[Entry] = []
        self._tail_weight = 0
        self._reading = False
        if not self.count:
            self._discard_paged()

    def admit(self, message: Message, expires: int, durable: bool) -> Entry:
        """Number a message, and log it if it is durable. It is then pushed, or delivered."""
        entry = Entry(message, self.next_seq, durable, expires)
        self.next_seq += 1
        if durable:
            self.log.append(entry)
        return entry

    def push(self, entry: Entry) -> None:
        self.count += 1
        weight = entry.message.weight()
        if self._paged.count == 0 and self._has_room(weight):
            self._head.append(entry)
            self._head_weight += weight
        else:
            self._page_out(entry, weight)

    def put_back(self, entry: Entry, rank: int) -> None:
        self.count += 1
        heappush(self._returned, (rank, entry))

    def first_rank(self) -> int:
        return self._returned[0][0] if self._returned else NEVER

    def peek(self) -> Entry | None:
        """The oldest entry. If it is paged there is none yet, and `on_page` is called later."""
        if self._returned:
            return self._returned[0][1]
        if self._head_weight == 0:
            self._page_in()
        return self._head[0] if self._head_weight else None

    def pop(self) -> Entry:
        """Remove the entry that `peek` gave."""
        self.count -= 1
        if self._returned:
            return heappop(self._returned)[1]
        entry = self._head.popleft()
        self._head_weight -= entry.message.weight()
        if self._paged.count:
            if self._head_weight * 2 < min(self._allowance, IDLE_BYTES):
                self._page_in()
        elif self._head_weight == 0 and self._loan:
            self._repay()
        return entry

    def settle(self, entry: Entry) -> None:
        if entry.logged:
            self.log.settle(entry)

    def resident(self, limit: int) -> list[Entry]:
        """The entries that come before the paged ones."""
        returned = [entry for _, entry in nsmallest(limit, self._returned)]
        return returned + list(islice(self._head, limit - len(returned)))

    def paged(self) -> Tally:
        return self._paged

    def ranks(self, limit: int) -> list[int]:
        """Those of the returned entries, in order."""
        return [rank for rank, _ in nsmallest(limit, self._returned)]

    def preview(self, limit: int) -> Steps:
        """Its entries as they are now, however much later they are looked at."""
        resident: list[Entry | Reader] = list(self.resident(limit))
        if len(resident) == limit or self._paged.count == 0:
            return iter(resident)
        return chain(resident, Reader(self.log, self._paged_start, self.log.end).steps())

    def clear(self) -> None:
        if self.log.end:
            for entry in self.resident(self.count):
                self.settle(entry)
        self._returned.clear()
        self._head.clear()
        self.count = self._head_weight = 0
        if self._paged.count:
            self._discard_paged()
        self.log.damage = ""
        self._repay()

    def head_seq(self) -> int:
        """The number of the first entry that has never left."""
        if self._head_weight:
            return self._head[0].seq
        return self._paged_start if self._paged.count else self.next_seq

    def close(self) -> None:
        """Record how far deliveries really got."""
        self.log.end_deliveries(self.head_seq())

    def _has_room(self, weight: int) -> bool:
        missing = self._head_weight + weight - self._allowance
        if missing <= 0:
            return True
        if self._head_weight > IDLE_BYTES and not self.consumed:
            return False
        return self._borrow(max(missing, LOAN_BYTES))

    def _borrow(self, size: int) -> bool:
        if not self._budget.borrow(size):
            return False
        self._loan += size
        self._allowance += size
        return True

    def _repay(self) -> None:
        self._budget.repay(self._loan)
        self._allowance -= self._loan
        self._loan = 0

    def _page_out(self, entry: Entry, weight: int) -> None:
        if not entry.logged:
            self.log.append(entry)
        if self._paged.count == 0:
            self._paged_start = entry.seq
        self._paged.add(entry, 1)
        self._tail.append(entry)
        self._tail_weight += weight
        if not self.consumed or self._tail_weight > min(self._allowance, 4 * PAGE_BYTES):
            self._tail, self._tail_weight = [], 0

    def _page_in(self) -> None:
        if self._paged.count == len(self._tail):
            tail, self._tail, self._tail_weight = self._tail, [], 0
            self._extend_head(tail)
        elif not self._reading and not self.log.damage:
            self._reading = True
            if self._allowance < IDLE_BYTES:
                self._borrow(IDLE_BYTES)
            self.log.read(self._paged_start, min(PAGE_BYTES, self._allowance // 2), self._receive)

    def _receive(self, entries: list[Entry], end: int) -> None:
        self._reading = False
        # A purge may have overtaken the read, and the read may reach into the tail.
        wanted = [entry for entry in entries if entry.seq >= self._paged_start]
        kept = wanted[: self._paged.count - len(self._tail)]
        if not wanted:
            self._paged_start = max(self._paged_start, end)
        self._extend_head(kept)
        self._on_page()

    def _extend_head(self, entries: list[Entry]) -> None:
        for entry in entries:
            self._head.append(entry)
            self._head_weight += entry.message.weight()
            self._paged.add(entry, -1)
            self._paged_start = entry.seq + 1
        if entries and self._paged.count == 0:
            self._discard_paged()  # Transient entries from before a restart may be left.

    def _discard_paged(self) -> None:
        paged, self._paged = self._paged, Tally()
        self.log.settle_run(
            self._paged_start, self.log.end, paged.durable_count, paged.durable_bytes
        )
        self._paged_start = self.log.end
        self._tail, self._tail_weight = [], 0
