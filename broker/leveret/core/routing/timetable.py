"""Messages in the order in which they are due, however many, in bounded memory.

The latest arrivals are a heap in memory. When that grows too large it is sorted into a *run*, which
is a lane like a queue's. The next message is then the earliest head of the heap and the runs.
"""

from collections.abc import Callable
from functools import partial
from heapq import heappop, heappush, heapreplace, nsmallest
from typing import Final

from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.base.scheduler import Task
from leveret.core.log.batch import StoredLog
from leveret.core.log.budget import Budget, Tenant
from leveret.core.log.journal import Journal
from leveret.core.log.lane import Lane
from leveret.core.log.log import Log
from leveret.core.log.reader import Steps

ARRIVALS: Final = 0  # The lane of a log that is not sorted. Those of runs count up from 1.
HEAP_BYTES: Final = 4 * 1024 * 1024
PAGE_BYTES: Final = 1024 * 1024
# Small, since all the runs are read at once.
RUN_CHUNK_BYTES: Final = 32 * 1024


class Timetable(Tenant):
    def __init__(
        self, journal: Journal, budget: Budget, owner: str, release: Callable[[Entry], bool]
    ) -> None:
        """`release` says whether the message lives on."""
        super().__init__()
        self.logs: dict[Log, None] = {}
        self._last_run = ARRIVALS
        self.on_loaded: list[Callable[[], None]] = []
        self._journal = journal
        self._budget = budget
        self._owner = owner
        self._release = release
        self._task = Task(budget.scheduler, self._release_due)
        self._arrivals = self._new_log(ARRIVALS)
        self._arrived = self._run_count = 0
        self._heap: list[tuple[int, int, Entry]] = []
        # Each with a time before which it has nothing, and its number.
        self._runs: list[tuple[int, int, Lane]] = []
        self._latest_run: Lane | None = None
        self._latest_due = 0
        self._unloaded: list[Log] = []

    def add(self, message: Message, due: int) -> Entry:
        entry = Entry(message, self._arrived, self._owner != "", due)
        if entry.durable:
            self._arrivals.append(entry)
        self._keep(entry)
        self._task.start_by(due)
        return entry

    def _keep(self, entry: Entry) -> None:
        self._arrived += 1
        heappush(self._heap, (entry.due, self._arrived, entry))
        self._budget.charge(self, entry.message.weight())
        if self.held > HEAP_BYTES:
            self._sort_into_run()

    def give_way(self) -> None:
        if self.held > self._budget.limit >> 10:  # A run costs memory too.
            self._sort_into_run()

    def _sort_into_run(self) -> None:
        entries, self._heap = [entry for _, _, entry in sorted(self._heap)], []
        self._budget.refund(self, self.held)
        if not entries:
            return
        run = self._latest_run
        if run is None or run.count == 0 or self._latest_due > entries[0].due:
            run = self._add_run(self._new_log(self._last_run + 1), entries[0].due)
        self._latest_run, self._latest_due = run, entries[-1].due
        for entry in entries:
            run.push(run.admit(entry.message, entry.due, entry.durable))
            if entry.logged:
                self._arrivals.settle(entry)
                self._arrivals.tie(entry)

    def _add_run(self, log: Log, due: int) -> Lane:
        log.expiring, log.chunk_bytes = True, RUN_CHUNK_BYTES
        run = Lane(log, self._budget, self._task.soon)
        self._run_count += 1
        heappush(self._runs, (due, self._run_count, run))
        self._last_run = max(self._last_run, log.lane)
        return run

    def _new_log(self, lane: int) -> Log:
        log = Log(self._journal, self._journal.messages, self._owner, lane)
        self.logs[log] = None
        return log

    def _retire(self, log: Log) -> None:
        """It is dropped only once its removals, which may be tied, are stored."""
        log.track.ticket().when_done(partial(self._drop, log))

    def _drop(self, log: Log) -> None:
        if self.logs.pop(log, self) is None:
            log.drop(log.track)

    # Releasing.

    def _release_due(self) -> None:
        if self._unloaded:
            return
        for _ in range(self._task.scheduler.share):
            run_due = self._runs[0][0] if self._runs else NEVER
            due = min(run_due, self._heap[0][0] if self._heap else NEVER)
            if due > self._task.scheduler.clock.now():
                self._task.start_by(due)
                return
            if due < run_due:
                entry = heappop(self._heap)[2]
                self._budget.refund(self, entry.message.weight())
                self._pass_on(entry, self._arrivals)
            elif not self._advance_first_run():
                return
        self._task.soon()

    def _advance_first_run(self) -> bool:
        """Returns False if it must wait for a page."""
        due, number, run = self._runs[0]
        entry = run.peek()
        if entry is None:
            if run.log.damage:
                heappop(self._runs)
                run.give_way()
                self._latest_run = None
            return run.log.damage != ""
        if entry.due > due:
            heapreplace(self._runs, (entry.due, number, run))
            return True
        run.pop()
        if run.count:
            heapreplace(self._runs, (max(due, run.first_due()), number, run))
        else:
            heappop(self._runs)
            self._retire(run.log)
        self._pass_on(entry, run.log)
        return True

    def _pass_on(self, entry: Entry, log: Log) -> None:
        if entry.logged:
            log.settle(entry)
        if self._release(entry):
            log.tie(entry)

    def clear(self) -> None:
        self._task.cancel()
        self._budget.refund(self, self.held)
        for _, _, run in self._runs:
            run.clear()
        self._heap, self._runs, self._unloaded, self._latest_run = [], [], [], None
        for log in list(self.logs):
            log.settle_run(0, log.end, log.durable_count, log.durable_bytes)
            if log is not self._arrivals:
                self._retire(log)
        self._finish_loading()

    def previews(self, limit: int) -> list[Steps]:
        """Each is in order. Of two messages that are due together, the earlier list's is first."""
        runs = sorted([(number, run) for _, number, run in self._runs])
        heap: Steps = iter([entry for _, _, entry in nsmallest(limit, self._heap)])
        return [*[run.preview(limit, RUN_CHUNK_BYTES) for _, run in runs], heap]

    # After a start. Nothing is added to such a timetable.

    def recover(self, stored_logs: list[StoredLog]) -> int:
        """Returns how many messages there are."""
        for stored in sorted(stored_logs, key=lambda stored: stored.state.lane):
            log = self._new_log(stored.state.lane)
            log.recover(stored)
            if log.durable_count == 0:
                self._drop(log)
            elif log.lane == ARRIVALS:
                self._unloaded.append(log)
            else:
                self._add_run(log, 0)
        self._load(0)
        return sum([log.durable_count for log in self.logs])

    def is_loading(self) -> bool:
        return len(self._unloaded) > 0

    def _load(self, start: int) -> None:
        if self._unloaded:
            log = self._arrivals = self._unloaded[-1]
            log.read(start, log.end, PAGE_BYTES, self._receive)
        else:
            self._finish_loading()

    def _receive(self, entries: list[Entry], end: int) -> None:
        if not self._unloaded:
            return
        for entry in entries:
            self._keep(entry)
        log = self._arrivals
        if end >= log.end or log.damage:
            self._unloaded.pop()
            end = 0
            if self._unloaded:
                self._sort_into_run()
                if not log.damage:
                    self._retire(log)
        if self._journal.is_behind():
            log.track.ticket().when_done(partial(self._load, end))
        else:
            self._load(end)

    def _finish_loading(self) -> None:
        if self._heap or self._runs:
            self._task.soon()
        waiters, self.on_loaded = self.on_loaded, []
        for waiter in waiters:
            waiter()
