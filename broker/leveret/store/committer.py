"""Carries one journal's batches to the store, and its pages back."""

import asyncio
import logging
import time
from collections.abc import Callable

from leveret.core.base.errors import InternalError
from leveret.core.log.batch import Batch, Chunk
from leveret.core.log.journal import Journal, PageRequest
from leveret.store.errors import Damaged, Fenced, Unavailable
from leveret.store.store import Store

RETRY_SECONDS = 0.5
CROWD = 4
QUIET_SECONDS = 0.00005
GATHER_SECONDS = 0.001
_REAL_TIME = (time.perf_counter,)  # A test that freezes time does not look inside a tuple.

log = logging.getLogger("leveret")


class Committer:
    def __init__(
        self,
        store: Store,
        scope: str,
        on_health: Callable[[], None],
        on_activity: Callable[[], None],
        on_fenced: Callable[[str], None],
    ) -> None:
        self._store = store
        self._scope = scope
        self._on_health = on_health
        self._on_activity = on_activity
        self._on_fenced = on_fenced
        self._work = asyncio.Event()
        self._stopping = False
        self._in_flight: list[Chunk] = []
        self.busy = False
        self.journal = Journal(self)
        self._task = asyncio.create_task(self._commit_forever())
        self._task.add_done_callback(self._report_crash)

    def wake(self) -> None:
        self._work.set()

    def read_now(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        for chunk in self._in_flight:
            if chunk.log == log and chunk.start <= start < chunk.end:
                return [chunk]
        try:
            return self._store.read_now(log, start, max_bytes)
        except (Unavailable, Damaged) as error:
            raise InternalError(f"cannot read from the store: {error}") from None

    def is_reading(self) -> bool:
        return self.journal.pages_awaited > 0

    async def stop(self) -> None:
        """Store what is left, if the store will take it."""
        self._stopping = True
        self._work.set()
        await asyncio.wait([self._task])

    def abandon(self) -> None:
        """Whoever waits for a commit is never told that it happened."""
        self._task.cancel()

    async def _commit_forever(self) -> None:
        """Confirm only what is stored. Arrivals during one commit share the next."""
        journal, crowded = self.journal, False
        while journal.has_work or not self._stopping:
            await self._work.wait()
            self._work.clear()
            self.busy = True
            if crowded:
                await self._gather()
            batch, waiters = journal.seal()
            requests, self._in_flight = journal.take_page_requests(), batch.chunks
            if not await self._commit(batch, requests):
                return
            self._in_flight.clear()
            journal.mark_committed()
            crowded = len(waiters) >= CROWD
            for waiter in waiters:
                _call(waiter)
            await self._serve(requests)
            self.busy = False
            self._on_activity()

    def _report_crash(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            log.critical("nothing more can be stored or confirmed", exc_info=task.exception())
            self._set_failing(True)

    async def _gather(self) -> None:
        """Those whom the last commit answered are about to write again: let them share this one."""
        (now,), waiting = _REAL_TIME, 0
        started = last_arrival = now()
        while now() < min(last_arrival + QUIET_SECONDS, started + GATHER_SECONDS):
            await asyncio.sleep(0)
            if waiting != (waiting := self.journal.waiting()):
                last_arrival = now()

    async def _commit(self, batch: Batch, requests: list[PageRequest]) -> bool:
        """Try until it is stored. Meanwhile publishers are blocked, and consumers are served."""
        while not batch.is_empty():
            try:
                await self._store.commit(self._scope, batch)
                break
            except Fenced:
                self._on_fenced(self._scope)
                return False
            except (Unavailable, Damaged) as error:
                if not self.journal.failing or self._stopping:
                    log.error("cannot write to the store, so nothing more is confirmed: %s", error)
                if self._stopping:
                    return False
                self._set_failing(True)
            await asyncio.sleep(RETRY_SECONDS)
            await self._serve(requests + self.journal.take_page_requests())
            requests.clear()
        self._set_failing(False)
        return True

    def _set_failing(self, failing: bool) -> None:
        if self.journal.failing != failing:
            self.journal.failing = failing
            self._on_health()

    async def _serve(self, requests: list[PageRequest]) -> None:
        if requests and not self._stopping:
            await asyncio.gather(*map(self._read, requests))

    async def _read(self, request: PageRequest) -> None:
        try:
            chunks = await self._store.read(request.log, request.start, request.max_bytes)
        except Unavailable as error:
            log.error("cannot read from the store, and will try again: %s", error)
            loop = asyncio.get_running_loop()
            loop.call_later(RETRY_SECONDS, self.journal.request_page, request)
        except Damaged as error:
            log.error("the store is damaged: %s", error)
            _call(request.fail, str(error))
        else:
            _call(request.deliver, chunks)
        self.journal.pages_awaited -= 1


def _call(callback: Callable[..., None], *arguments: object) -> None:
    """One faulty callback must not stop every later commit."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("internal error after a commit")
