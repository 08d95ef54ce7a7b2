"""Runs a back end for the event loop."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from leveret.core.base.errors import StartupError
from leveret.core.log.batch import Batch, Chunk, Snapshot
from leveret.store.backend import Backend
from leveret.store.errors import Damaged, Unavailable
from leveret.store.thread import StoreThread
from leveret.store.usage import Usage

# Space is given back once commits have paused for this long.
IDLE_SECONDS = 1.0
READ_BYTES = 8 * 1024 * 1024
# A call that outlasts so many looks is stuck. Counting them leaves out time in which nothing ran.
LOOK_SECONDS = 1.0
STUCK_LOOKS = 5

T = TypeVar("T")
log = logging.getLogger("leveret")


class Store:
    """Everything runs in order: on one thread of its own, unless the back end never blocks."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._thread = StoreThread()
        self.is_short_of_space: Callable[[], bool] = lambda: False
        self.usage = Usage()
        self.is_stuck = False
        self.on_stuck_changed: Callable[[], None] = lambda: None
        self._commits = self._running = self._looks = 0
        self._watch: asyncio.TimerHandle | None = None
        self._tidier: asyncio.Task[None] | None = None

    async def open(self) -> dict[str, Snapshot]:
        """Returns the snapshots of the scopes that it now owns, or raises StartupError."""
        try:
            snapshots = await self.run(self.backend.open)
        except (Unavailable, Damaged, OSError) as error:
            state = (
                "is damaged, and has not been changed"
                if isinstance(error, Damaged)
                else "cannot be opened"
            )
            raise StartupError(f"{self.backend.name} {state}: {error}") from None
        self.tidy_soon()
        return snapshots

    async def commit(self, scope: str, batch: Batch) -> None:
        self._commits += 1
        self.tidy_soon()
        await self.run(self.backend.commit, scope, batch)

    async def read(self, wanted: list[tuple[int, int, int]]) -> list[list[Chunk] | Damaged]:
        """Pages for the first few of these logs, starts and sizes."""
        return await self.run(self._read, wanted)

    def _read(self, wanted: list[tuple[int, int, int]]) -> list[list[Chunk] | Damaged]:
        pages: list[list[Chunk] | Damaged] = []
        size = 0
        for each in wanted:
            try:
                chunks = self._call(self.backend.read, *each)
            except Damaged as damage:
                pages.append(damage)
                continue
            pages.append(chunks)
            size += sum(chunk.size() for chunk in chunks)
            if size >= READ_BYTES:
                break
        return pages

    def is_working(self) -> bool:
        """Whether its thread is."""
        return self._running > 0

    async def close(self) -> None:
        if self._tidier:
            self._tidier.cancel()
            await asyncio.gather(self._tidier, return_exceptions=True)
        await self.run(self.backend.close)
        self._thread.stop()
        if self._watch:
            self._watch.cancel()

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        call = partial(self._call, function, *arguments)
        if not self.backend.blocks:
            await asyncio.sleep(0)
            return call()
        self._running += 1
        loop = asyncio.get_running_loop()
        self._watch = self._watch or loop.call_later(LOOK_SECONDS, self._look)
        running = self._thread.run(loop, call)
        try:
            return await running
        finally:
            self._running -= 1
            # One that is no longer awaited may still hold the thread.
            if not running.cancelled():
                self._looks = 0
                self._set_stuck(False)

    def _look(self) -> None:
        self._watch = None
        self._looks = self._looks + 1 if self._running else 0
        self._set_stuck(self._looks >= STUCK_LOOKS)
        if self._running:
            self._watch = asyncio.get_running_loop().call_later(LOOK_SECONDS, self._look)
        if self.is_stuck:
            self.backend.end_overdue_call()

    def _set_stuck(self, is_stuck: bool) -> None:
        if is_stuck != self.is_stuck:
            self.is_stuck = is_stuck
            self.on_stuck_changed()

    def _call(self, function: Callable[..., T], *arguments: object) -> T:
        try:
            return function(*arguments)
        except Exception as error:
            raise self.backend.translate(error) from None

    def tidy_soon(self) -> None:
        if self._tidier is None or self._tidier.done():
            self._tidier = asyncio.create_task(self._tidy())

    async def _tidy(self) -> None:
        """Runs in small steps between commits, until none has come and nothing is left to do."""
        seen = -1
        while seen != self._commits:
            seen = self._commits
            await asyncio.sleep(IDLE_SECONDS)
            await self.tidy(idle=seen == self._commits or self.is_short_of_space())

    async def tidy(self, *, idle: bool) -> None:
        try:
            while await self.run(self.backend.tidy, idle):
                pass
        except (Unavailable, Damaged) as error:
            log.debug("cannot give space back yet: %s", error)
