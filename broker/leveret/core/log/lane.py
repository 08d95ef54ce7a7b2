"""Messages in line, such as a queue's of one priority. What memory cannot hold is in the log."""

from collections import deque
from collections.abc import Callable
from heapq import heapify, heappop, heappush, nsmallest
from itertools import chain, islice
from typing import Final

from leveret.core.base.message import NEVER, OVERHEAD, Entry, Message
from leveret.core.log.budget import LARGEST_PAGE_BYTES, Budget, Prefetcher
from leveret.core.log.log import Log
from leveret.core.log.reader import Reader, Steps
from leveret.core.log.shelf import ENTRIES_PER_FETCH, Shelf

# With no consumer, a longer head would only sit in memory.
IDLE_BYTES: Final = 2 * 1024 * 1024


class Tally:
    __slots__ = ("body_bytes", "count", "durable_bytes", "durable_count")

    def __init__(self, count: int = 0, body_bytes: int = 0) -> None:
        self.count = count
        self.body_bytes = body_bytes
        self.durable_count = 0
        self.durable_bytes = 0

    def add(self, entry: Entry, sign: int) -> None:
        size = sign * entry.size
        self.count += sign
        self.body_bytes += size
        if entry.durable:
            self.durable_count += sign
            self.durable_bytes += size


class Lane(Prefetcher):
    """In order: returned entries, the head, and the paged ones, which have no Python objects.

    The newest paged entries are also kept in `_tail`. A consumer that catches up takes them from
    there, and the lane stops paging even though its publishers never pause.

    The head can always be paged out: those of it that the log lacks are the newest of all.
    """

    def __init__(self, log: Log, budget: Budget, on_page: Callable[[], None]) -> None:
        super().__init__(budget)
        self.log = log
        self.count = log.durable_count
        self.consumed = False
        self.next_seq = log.end
        self._on_page = on_page
        self._shelf: Shelf | None = None
        self._returned: list[tuple[int, Entry]] = []
        self._whole_returned: dict[Entry, None] = {}  # Those that are not hollow.
        self._head: deque[Entry] = deque()
        self._head_weight = 0
        self._is_head_logged = True
        self._paged = Tally()
        self._paged.count = self._paged.durable_count = log.durable_count
        self._paged.body_bytes = self._paged.durable_bytes = log.durable_bytes
        self._paged_start = 0
        self._paged_due = 0  # When the first paged entry is due, or 0 if that is not known.
        self._tail: list[Entry] = []
        self._tail_weight = 0
        self._reading_from = -1
        if not self.count:
            self._discard_paged()

    def shelf(self) -> Shelf:
        shelf = self._shelf = self._shelf or Shelf(self.log)
        return shelf

    def logs(self) -> list[Log]:
        spare = None if self._shelf is None else self._shelf.spare
        return [self.log] if spare is None else [self.log, spare]

    # Coming in.

    def admit(self, message: Message, expires: int, durable: bool) -> Entry:
        """Number a message, and log it if it is durable. It is then pushed, or delivered."""
        entry = Entry(message, self.next_seq, durable, expires)
        self.next_seq += 1
        if durable:
            if not self._is_head_logged:
                self._log_head()
            self.log.append(entry)
        return entry

    def push(self, entry: Entry) -> None:
        self.count += 1
        if self.consumed:
            self.budget.kept_waiting += 1
        weight = entry.message.weight()
        if self._paged.count == 0 and self._has_room(weight):
            self._head.append(entry)
            self._head_weight += weight
            self._is_head_logged = entry.logged
            self.budget.charge(self, weight)
        else:
            self._page_out(entry, weight)

    def _has_room(self, weight: int) -> bool:
        most = self.budget.limit if self.consumed else IDLE_BYTES
        return self._head_weight + weight <= most and self.budget.has_room_for(weight)

    def put_back(self, entry: Entry, rank: int) -> None:
        self.count += 1
        heappush(self._returned, (rank, entry))
        if not entry.is_hollow:
            self._keep_returned(entry)

    def _keep_returned(self, entry: Entry) -> None:
        self._whole_returned[entry] = None
        self.budget.charge(self, entry.message.weight())

    # Going out.

    def first_rank(self) -> int:
        return self._returned[0][0] if self._returned else NEVER

    def first(self) -> Entry | None:
        """The oldest entry, unless it is paged. It may be hollow."""
        if self._returned:
            return self._returned[0][1]
        return self._head[0] if self._head_weight else None

    def first_due(self) -> int:
        """That of the oldest entry, without reading it. 0 if that is not known."""
        if not self.log.expiring:
            return NEVER
        entry = self.first()
        return self._paged_due if entry is None else entry.due

    def peek(self) -> Entry | None:
        """The oldest entry. If it is paged there is none yet, and `on_page` is called later."""
        if self._returned:
            entry = self._returned[0][1]
            if not entry.is_hollow:
                return entry
            top = [] if self.shelf().is_reading() else self._returned[:ENTRIES_PER_FETCH]
            self.fill([each for _, each in sorted(top)], self._on_page)
            return None
        if self._head_weight == 0:
            self._page_in()
        return self._head[0] if self._head_weight else None

    def pop(self) -> Entry:
        """Remove the entry that `peek` gave."""
        self.count -= 1
        self.is_fresh = True
        if self._returned:
            entry = heappop(self._returned)[1]
            self._release_returned(entry)
            return entry
        entry = self._head.popleft()
        weight = entry.message.weight()
        self._head_weight -= weight
        self.budget.refund(self, weight)
        if self._paged.count and self._head_weight * 4 < self.page_bytes:
            self._page_in()
        return entry

    def _release_returned(self, entry: Entry) -> None:
        del self._whole_returned[entry]
        self.budget.refund(self, entry.message.weight())

    def settle(self, entry: Entry) -> None:
        if entry.logged:
            self.log.settle(entry)
        elif self._shelf is not None:
            self._shelf.forget(entry)

    def clear(self) -> None:
        if self.log.end or self._shelf is not None:
            for entry in chain([each for _, each in self._returned], self._head):
                self.settle(entry)
        self._returned, self._whole_returned = [], {}
        self._head.clear()
        self.count = self._head_weight = 0
        if self._paged.count:
            self._discard_paged()
        self.log.damage = ""
        self.budget.refund(self, self.held)

    # Going out of turn.

    def still_held(self, copies: list[Entry]) -> list[Entry]:
        """Those of some entries that `preview` once gave which are here now."""
        resident: set[int] = set()
        if copies and not self.is_paged(min([copy.seq for copy in copies])):
            resident = {entry.seq for entry in chain(self.returned_entries(), self._head)}
        return [copy for copy in copies if copy.seq in resident or self._has_paged(copy.seq)]

    def _has_paged(self, seq: int) -> bool:
        return self.is_paged(seq) and seq < self.log.end and not self.log.is_settled(seq)

    def remove(self, copies: list[Entry]) -> list[Entry]:
        """They must be `still_held`. Returns the entries themselves, in any order."""
        paged = [copy for copy in copies if self.is_paged(copy.seq)]
        wanted = {copy.seq: copy for copy in copies if not self.is_paged(copy.seq)}
        for copy in paged:
            self.remove_paged(copy)
        if not wanted:
            return paged
        returned = [entry for entry in self.returned_entries() if entry.seq in wanted]
        for entry in returned:
            if entry.is_hollow:
                entry.message, entry.is_hollow = wanted[entry.seq].message, False
                self._keep_returned(entry)
        self.remove_returned(returned)
        head = [entry for entry in self._head if entry.seq in wanted]
        self.remove_from_head(head)
        return paged + returned + head

    def returned_entries(self) -> list[Entry]:
        return [entry for _, entry in self._returned]

    def head_entries(self) -> deque[Entry]:
        return self._head

    def remove_returned(self, doomed: list[Entry]) -> None:
        """None of them may be hollow."""
        for entry in doomed:
            self._release_returned(entry)
        self.count -= len(doomed)
        gone = set(doomed)
        self._returned = [pair for pair in self._returned if pair[1] not in gone]
        heapify(self._returned)

    def remove_from_head(self, doomed: list[Entry]) -> None:
        for entry in doomed:
            if entry.logged:  # The rest of the head may yet be paged out, and read again.
                self.log.strike_out(entry)
            self._head_weight -= entry.message.weight()
            self.budget.refund(self, entry.message.weight())
        self.count -= len(doomed)
        gone = set(doomed)
        self._head = deque([entry for entry in self._head if entry not in gone])

    def paged_start(self) -> int:
        return self._paged_start

    def is_paged(self, seq: int) -> bool:
        return self._paged.count > 0 and seq >= self._paged_start

    def remove_paged(self, copy: Entry) -> None:
        self.count -= 1
        self._paged_due = 0
        self._drop_tail()
        self._paged.add(copy, -1)
        self.log.strike_out(copy)
        if self._paged.count == 0:
            self._discard_paged()

    # Looking at it.

    def resident(self, limit: int) -> list[Entry]:
        """The entries that come before the paged ones. Some may be hollow."""
        returned = [entry for _, entry in nsmallest(limit, self._returned)]
        return returned + list(islice(self._head, limit - len(returned)))

    def paged(self) -> Tally:
        return self._paged

    def ranks(self, limit: int) -> list[int]:
        """Those of the returned entries, in order."""
        return [rank for rank, _ in nsmallest(limit, self._returned)]

    def preview(self, limit: int, page_bytes: int = LARGEST_PAGE_BYTES >> 2) -> Steps:
        """Its entries as they are now, however much later they are looked at."""
        resident = self.resident(limit)
        steps = self.shelf().show(resident)
        if len(resident) == limit or self._paged.count == 0:
            return steps
        return chain(steps, Reader(self.log, self._paged_start, self.log.end, page_bytes).steps())

    def head_seq(self) -> int:
        """The number of the first entry that has never left."""
        if self._head_weight:
            return self._head[0].seq
        return self._paged_start if self._paged.count else self.next_seq

    def close(self) -> None:
        """Record how far deliveries really got."""
        self.log.end_deliveries(self.head_seq())

    # Paging.

    def give_way(self) -> None:
        for entry in list(self._whole_returned):
            weight = entry.message.weight()
            if self.shelf().put(entry):
                del self._whole_returned[entry]
                self.budget.refund(self, weight)
        self._drop_tail()
        if self._head_weight:
            self._log_head()
            for entry in self._head:
                self._paged.add(entry, 1)
            self._paged_start, self._paged_due = self._head[0].seq, self._head[0].due
            self._head.clear()
            self.budget.refund(self, self._head_weight)
            self._head_weight = 0
            self.note_wasted_page()

    def _log_head(self) -> None:
        lacking: list[Entry] = []
        for entry in reversed(self._head):
            if entry.logged:
                break
            lacking.append(entry)
        for entry in reversed(lacking):
            self.log.append(entry)
        self._is_head_logged = True

    def _page_out(self, entry: Entry, weight: int) -> None:
        if not entry.logged:
            if not self._is_head_logged:
                self._log_head()
            self.log.append(entry)
        if self._paged.count == 0:
            self._paged_start, self._paged_due = entry.seq, entry.due
        self._paged.add(entry, 1)
        if self.consumed and self._is_tail_of_use() and self.budget.has_room_for(weight):
            self._tail.append(entry)
            self._tail_weight += weight
            self.budget.charge(self, weight)
        elif self._tail_weight:
            self._drop_tail()

    def _is_tail_of_use(self) -> bool:
        """A long one is, if all that is paged could be in memory once others have given way."""
        paged_weight = self._paged.body_bytes + self._paged.count * OVERHEAD
        return self._tail_weight < LARGEST_PAGE_BYTES or paged_weight <= self.budget.limit

    def _drop_tail(self) -> None:
        self.budget.refund(self, self._tail_weight)
        self._tail, self._tail_weight = [], 0

    def _page_in(self) -> None:
        if self._paged.count == len(self._tail):
            tail = self._tail
            self._drop_tail()
            self._extend_head(tail)
        elif self._reading_from < 0 and not self.log.damage:
            self._reading_from = self._paged_start
            self.log.read(self._paged_start, NEVER, self.next_page_bytes(), self._receive)

    def _receive(self, entries: list[Entry], end: int) -> None:
        start, self._reading_from = self._reading_from, -1
        # Meanwhile the head may have been paged out, or a purge may have overtaken the read.
        if start <= self._paged_start and self._paged.count:
            wanted = [entry for entry in entries if entry.seq >= self._paged_start]
            if not wanted:
                self._paged_start = max(self._paged_start, end)
            self._extend_head(wanted[: self._paged.count - len(self._tail)])
        self._on_page()

    def _extend_head(self, entries: list[Entry]) -> None:
        if not entries:
            return
        weight = 0
        for entry in entries:
            self._head.append(entry)
            weight += entry.message.weight()
            self._paged.add(entry, -1)
        self._paged_start, self._paged_due = entries[-1].seq + 1, 0
        self._head_weight += weight
        self.is_fresh = True
        self.budget.charge(self, weight)
        if self._paged.count == 0:
            self._discard_paged()  # Transient entries from before a restart may be left.

    def _discard_paged(self) -> None:
        paged, self._paged = self._paged, Tally()
        self.log.settle_run(
            self._paged_start, self.log.end, paged.durable_count, paged.durable_bytes
        )
        self._paged_start = self.log.end
        self._drop_tail()

    def fill(self, returned: list[Entry], done: Callable[[], None]) -> None:
        """Read the messages of the first few that are hollow."""
        if not self.log.damage:
            hollow = [entry for entry in returned if entry.is_hollow]
            self.shelf().fetch(hollow, self.next_page_bytes(), self._on_filled, done)

    def _on_filled(self, entry: Entry) -> None:
        if entry.logged or entry.spare_seq >= 0:  # Or else it has been purged.
            self.is_fresh = True
            self._keep_returned(entry)
