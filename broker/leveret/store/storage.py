"""A store, with a committer for each scope that uses it."""

import asyncio
from collections.abc import Callable

from leveret.core.log.batch import Snapshot
from leveret.core.log.journal import Journal
from leveret.store.committer import Committer
from leveret.store.store import Store
from leveret.store.tables import Tables


class Storage:
    """Until it is opened with tables, it keeps nothing."""

    def __init__(self, on_activity: Callable[[], None]) -> None:
        self.store: Store | None = None
        self._on_activity = on_activity
        self._committers: dict[str, Committer] = {}
        self.on_health: Callable[[bool], None] = lambda failing: None
        self.on_fenced: Callable[[str], None] = lambda scope: None

    async def open(self, tables: Tables) -> dict[str, Snapshot]:
        self.store = Store(tables)
        return await self.store.open()

    def journal(self, scope: str) -> Journal:
        if self.store is None:
            return Journal()
        # A vhost that is deleted and made again keeps its committer, and so the order of batches.
        if scope not in self._committers:
            self._committers[scope] = Committer(
                self.store, scope, self._report, self._on_activity, self._fenced
            )
        return self._committers[scope].journal

    def is_busy(self, scope: str | None = None) -> bool:
        return any(
            each.busy or each.journal.has_work
            for name, each in self._committers.items()
            if scope in (None, name)
        )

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

    async def finish(self, scope: str) -> None:
        if committer := self._committers.get(scope):
            await committer.stop()
            self.abandon(scope)

    def abandon(self, scope: str) -> None:
        if committer := self._committers.pop(scope, None):
            committer.abandon()
            self._report()

    def abandon_all(self) -> None:
        for scope in list(self._committers):
            self.abandon(scope)

    async def close(self) -> None:
        for scope in list(self._committers):
            await self.finish(scope)
        if self.store:
            await self.store.close()
            self.store = None

    def _fenced(self, scope: str) -> None:
        self.on_fenced(scope)

    def _report(self) -> None:
        self.on_health(any(committer.journal.failing for committer in self._committers.values()))
