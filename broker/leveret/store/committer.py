"""Carries one journal's batches to the store, and its pages back."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from leveret.core.log.batch import Batch, Chunk
from leveret.core.log.journal import Commit, Journal, PageRequest
from leveret.store.errors import Damaged, Fenced, Full, Unavailable
from leveret.store.store import Store

RETRY_SECONDS = 0.5
CROWD = 4
QUIET_SECONDS = 0.00005
GATHER_SECONDS = 0.001
_REAL_TIME = (time.perf_counter,)  # A test that freezes time does not look inside a tuple.

log = logging.getLogger("leveret")


class GivenUp(Exception):
    """Nothing more can be stored."""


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
        self._retry: asyncio.TimerHandle | None = None
        self.busy = False
        self.journal = Journal(self)
        self._task = asyncio.create_task(self._commit_forever())
        self._task.add_done_callback(self._report_crash)

    def wake(self) -> None:
        self._work.set()

    async def stop(self) -> bool:
        """Store what is left. Returns whether the store took it."""
        self._stopping = True
        self._work.set()
        await asyncio.wait([self._task])
        return not self.journal.pending()

    def abandon(self) -> None:
        self._task.cancel()
        if self._retry:
            self._retry.cancel()
        self.journal.abandon()

    async def _commit_forever(self) -> None:
        """Confirm only what is stored. Arrivals during one commit share the next."""
        journal, crowded = self.journal, False
        with suppress(GivenUp):
            while not self._stopping:
                await self._work.wait()
                self._work.clear()
                self.busy = True
                if crowded:
                    await self._gather()
                crowded = self._store.backend.blocks and self._waiting() >= CROWD
                if not journal.is_held:
                    await self._round()
                await self._serve()
                self.busy = False
                self._on_activity()
            await self._finish()

    async def _round(self) -> None:
        """While the store is full, all changes are tried twice a second, and ways out at once."""
        if self._retry is None:
            if await self._commit(self.journal.seal()):
                self._set_failing(False)
                return
            self._retry = asyncio.get_running_loop().call_later(RETRY_SECONDS, self._try_again)
        for commit in self.journal.ways_out():
            await self._commit(commit)

    def _try_again(self) -> None:
        self._retry = None
        self._work.set()

    async def _finish(self) -> None:
        while self.journal.is_held:
            if not await self._serve():
                raise GivenUp
        while self.journal.pending() and await self._commit(self.journal.seal()):
            pass
        if self.journal.pending():
            for commit in self.journal.ways_out():
                await self._commit(commit)
            await self._store.tidy(idle=True)  # What those freed may make room for the rest.
            await self._commit(self.journal.seal())

    def _report_crash(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and task.exception():
            log.critical("nothing more can be stored or confirmed", exc_info=task.exception())
            self._set_failing(True)

    def _waiting(self) -> int:
        return sum(ticket.waiting() for ticket in self.journal.pending())

    async def _gather(self) -> None:
        """Those whom the last commit answered are about to write again: let them share this one."""
        (now,), waiting = _REAL_TIME, 0
        started = last_arrival = now()
        while now() < min(last_arrival + QUIET_SECONDS, started + GATHER_SECONDS):
            await asyncio.sleep(0)
            if waiting != (waiting := self._waiting()):
                last_arrival = now()

    async def _commit(self, commit: Commit) -> bool:
        """Returns False if the store has no room for it."""
        for batch in commit.batches:
            # An empty one finds out whether a store that was full has its reserve back.
            is_needed = self.journal.failing or not batch.is_empty()
            if is_needed and not await self._store_batch(batch):
                commit.refused()
                return False
        commit.stored()
        return True

    async def _store_batch(self, batch: Batch) -> bool:
        """One that may or may not have been stored is tried again, unchanged, until it is."""
        is_in_doubt = False
        while True:
            try:
                await self._measured_commit(batch)
                return True
            except Fenced:
                self._on_fenced(self._scope)
                raise GivenUp from None
            except (Unavailable, Damaged) as error:
                if not self.journal.failing:
                    log.error("cannot write to the store, so nothing more is confirmed: %s", error)
                self._set_failing(True)
                if isinstance(error, Full) and not is_in_doubt:
                    return False
            if self._stopping:
                raise GivenUp
            is_in_doubt = self._store.backend.leaves_doubt
            await self._serve_until(asyncio.get_running_loop().time() + RETRY_SECONDS)
            self._on_activity()

    async def _measured_commit(self, batch: Batch) -> None:
        """The time is as a client feels it, with the wait behind other vhosts."""
        (now,), usage = _REAL_TIME, self._store.usage
        started = now()
        await self._store.commit(self._scope, batch)
        usage.commits.add(now() - started)
        usage.commits_of_definitions += bool(batch.definitions)
        usage.bytes_written += batch.size()

    async def _measured_read(self, wave: list[PageRequest]) -> list[list[Chunk] | Damaged]:
        (now,), usage = _REAL_TIME, self._store.usage
        started = now()
        pages = await self._store.read([(r.log, r.start, r.max_bytes) for r in wave])
        usage.reads.add(now() - started)
        usage.bytes_read += sum(
            chunk.size() for page in pages if not isinstance(page, Damaged) for chunk in page
        )
        return pages

    def _set_failing(self, failing: bool) -> None:
        if self.journal.failing != failing:
            self.journal.failing = failing
            self._on_health()

    async def _serve_until(self, time: float) -> None:
        """Consumers go on while a commit waits to be tried again."""
        loop = asyncio.get_running_loop()
        while loop.time() < time and await self._serve():
            self._on_activity()
        await asyncio.sleep(time - loop.time())

    async def _serve(self) -> bool:
        """Returns whether there were pages to read, and they could be."""
        journal = self.journal
        wave = [] if self._stopping and not journal.is_held else journal.take_wave()
        if not wave:
            return False
        try:
            pages = await self._measured_read(wave)
        except Unavailable as error:
            log.error("cannot read from the store, and will try again: %s", error)
            asyncio.get_running_loop().call_later(RETRY_SECONDS, self._ask_again, wave)
            journal.pages_awaited -= len(wave)
            return False
        journal.put_back(wave[len(pages) :])
        for request, page in zip(wave, pages, strict=False):
            if isinstance(page, Damaged):
                log.error("the store is damaged: %s", page)
                _call(request.fail, str(page))
            else:
                _call(request.deliver, page)
            journal.pages_awaited -= 1
        return True

    def _ask_again(self, wave: list[PageRequest]) -> None:
        for request in wave:
            self.journal.request_page(request)


def _call(callback: Callable[..., None], *arguments: object) -> None:
    """One faulty callback must not stop every later commit."""
    try:
        callback(*arguments)
    except Exception:
        log.exception("internal error after a commit")
