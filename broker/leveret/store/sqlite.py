"""The store in a folder: one SQLite connection, on a thread of its own."""

import asyncio
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from leveret.core.batch import Batch, Chunk, Snapshot
from leveret.core.errors import StartupError
from leveret.store.base import Damaged, Unavailable
from leveret.store.database import Database

FILE_NAME = "leveret.db"
# Space is given back once commits have paused for this long.
IDLE_SECONDS = 1.0

T = TypeVar("T")
log = logging.getLogger("leveret")


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._thread = ThreadPoolExecutor(1, "leveret-store")
        self._database = Database(self._path)
        self._commits = 0
        self._tidier: asyncio.Task[None] | None = None

    async def open(self) -> dict[str, Snapshot]:
        try:
            snapshots = await self._run(self._database.open)
        except (Unavailable, Damaged, OSError) as error:
            await self.close()
            state = (
                "is damaged, and has not been changed"
                if isinstance(error, Damaged)
                else "cannot be opened"
            )
            raise StartupError(f"{self._path} {state}: {error}") from None
        except StartupError:
            await self.close()
            raise
        self._tidy_soon()
        return snapshots

    async def commit(self, scope: str, batch: Batch) -> None:
        self._commits += 1
        self._tidy_soon()
        await self._run(self._database.commit, scope, batch)

    async def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        return await self._run(self._database.read, log, start, max_bytes)

    def read_now(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        return self._thread.submit(
            _translating_errors, self._database.read, log, start, max_bytes
        ).result()

    async def close(self) -> None:
        if self._tidier:
            self._tidier.cancel()
            await asyncio.gather(self._tidier, return_exceptions=True)
        await self._run(self._database.close)
        self._thread.shutdown()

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
                while await self._run(self._database.tidy, idle):
                    pass
            except (Unavailable, Damaged) as error:
                log.debug("cannot give space back yet: %s", error)

    async def _run(self, function: Callable[..., T], *arguments: object) -> T:
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(
            self._thread, lambda: _translating_errors(function, *arguments)
        )


def _translating_errors(function: Callable[..., T], *arguments: object) -> T:
    try:
        return function(*arguments)
    except sqlite3.Error as error:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        if code == sqlite3.SQLITE_BUSY:
            raise Unavailable("another broker is using this data folder") from None
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise Damaged(str(error)) from None
        raise Unavailable(f"{error} ({getattr(error, 'sqlite_errorname', 'no code')})") from None
