"""A store, with a committer for each scope that uses it."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from leveret.core.batch import Snapshot
from leveret.core.journal import Journal
from leveret.store.base import Store
from leveret.store.committer import Committer
from leveret.store.sqlite import SqliteStore


class Storage:
    """Without a folder it keeps nothing."""

    def __init__(self, folder: Path | None, on_activity: Callable[[], None]) -> None:
        self._folder = folder
        self._on_activity = on_activity
        self._store: Store | None = None
        self._committers: dict[str, Committer] = {}
        self.on_health: Callable[[bool], None] = lambda failing: None

    async def open(self) -> dict[str, Snapshot]:
        if self._folder is None:
            return {}
        store = SqliteStore(self._folder)
        snapshots = await store.open()
        self._store = store
        return snapshots

    def journal(self, scope: str) -> Journal:
        if self._store is None:
            return Journal()
        # A vhost that is deleted and made again keeps its committer, and so the order of batches.
        if scope not in self._committers:
            self._committers[scope] = Committer(self._store, scope, self._report, self._on_activity)
        return self._committers[scope].journal

    def is_busy(self) -> bool:
        return any(each.busy or each.journal.has_work for each in self._committers.values())

    async def stored(self) -> None:
        for committer in list(self._committers.values()):
            if committer.busy or committer.journal.has_work:
                done = asyncio.Event()
                committer.journal.after_commit(done.set)
                await done.wait()

    async def paged_in(self) -> None:
        """Wait until no page is on its way, including those that arriving pages ask for."""
        while any(committer.is_reading() for committer in self._committers.values()):
            await self.stored()

    async def close(self, *, keep_changes: bool = True) -> None:
        for committer in self._committers.values():
            await committer.stop(keep_changes=keep_changes)
        self._committers = {}
        if self._store:
            await self._store.close()
            self._store = None

    def _report(self) -> None:
        self.on_health(any(committer.journal.failing for committer in self._committers.values()))
