"""What the broker needs of a store. A scope is a vhost's name, or the node's own."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from leveret.core.base.errors import StartupError
from leveret.core.log.batch import Batch, Chunk, Snapshot
from leveret.store.errors import Damaged, Unavailable
from leveret.store.tables import Tables

# Space is given back once commits have paused for this long.
IDLE_SECONDS = 1.0
READ_NOW_SECONDS = 3

T = TypeVar("T")
log = logging.getLogger("leveret")


class Store:
    """Runs everything on one thread of its own, and so in order."""

    def __init__(self, tables: Tables) -> None:
        self._tables = tables
        self._thread = ThreadPoolExecutor(1, "leveret-store")
        self._commits = 0
        self._tidier: asyncio.Task[None] | None = None

    async def open(self) -> dict[str, Snapshot]:
        """Returns the snapshots of the scopes that it now owns, or raises StartupError."""
        try:
            snapshots = await self.run(self._tables.open)
        except (Unavailable, Damaged, OSError) as error:
            state = (
                "is damaged, and has not been changed"
                if isinstance(error, Damaged)
                else "cannot be opened"
            )
            raise StartupError(f"{self._tables.name} {state}: {error}") from None
        self._tidy_soon()
        return snapshots

    async def commit(self, scope: str, batch: Batch) -> None:
        """Atomic, in order, and on disk when it returns."""
        self._commits += 1
        self._tidy_soon()
        await self.run(self._tables.commit, scope, batch)

    async def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        """Chunks from the one that reaches `start`, until they add up to `max_bytes`."""
        return await self.run(self._tables.read, log, start, max_bytes)

    def read_now(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        """The same, blocking the event loop."""
        reading = self._thread.submit(self._call, lambda: self._tables.read(log, start, max_bytes))
        try:
            return reading.result(READ_NOW_SECONDS)
        except TimeoutError:
            raise Unavailable(f"no answer in {READ_NOW_SECONDS} s") from None

    async def close(self) -> None:
        if self._tidier:
            self._tidier.cancel()
            await asyncio.gather(self._tidier, return_exceptions=True)
        await self.run(self._tables.close)
        self._thread.shutdown()

    async def run(self, function: Callable[..., T], *arguments: object) -> T:
        def call() -> T:
            return self._call(lambda: function(*arguments))

        return await asyncio.get_running_loop().run_in_executor(self._thread, call)

    def _call(self, function: Callable[[], T]) -> T:
        try:
            return function()
        except Exception as error:
            raise self._tables.translate(error) from None

    def _tidy_soon(self) -> None:
        if self._tidier is None or self._tidier.done():
            self._tidier = asyncio.create_task(self._tidy())

    async def _tidy(self) -> None:
        """Runs in small steps between commits, until none has come and nothing is left to do."""
        seen = -1
        while seen != self._commits:
            seen = self._commits
            await asyncio.sleep(IDLE_SECONDS)
            idle = seen == self._commits
            try:
                while await self.run(self._tables.tidy, idle):
                    pass
            except (Unavailable, Damaged) as error:
                log.debug("cannot give space back yet: %s", error)
