"""A store, with a committer for each scope that uses it."""

import asyncio
import logging
from collections.abc import Callable
from functools import partial

from leveret.core.log.journal import Journal
from leveret.store.committer import Committer
from leveret.store.store import Store

log = logging.getLogger("leveret")


class Storage:
    def __init__(self, store: Store, on_activity: Callable[[], None]) -> None:
        self.store = store
        self.on_health: Callable[[bool], None] = lambda failing: None
        self.on_fenced: Callable[[str], None] = lambda scope: None
        self._on_activity = on_activity
        self._committers: dict[str, Committer] = {}
        self._is_whole = True
        self._news = asyncio.Event()
        store.on_stuck_changed = self._note_stuck

    def journal(self, scope: str) -> Journal:
        # A vhost that is deleted and made again keeps its committer, and so the order of batches.
        if scope not in self._committers:
            self._committers[scope] = Committer(
                self.store, scope, self._report, partial(self._note_activity, scope), self._fenced
            )
        journal = self._committers[scope].journal
        journal.is_spent = False
        return journal

    def is_busy(self, scope: str | None = None) -> bool:
        return any(
            each.busy or each.journal.has_work or each.journal.failing
            for name, each in self._committers.items()
            if scope in (None, name)
        )

    async def caught_up(self) -> None:
        """Wait until every change so far is stored, or held up by a store that fails."""
        journals = [each.journal for each in self._committers.values()]
        for journal, ticket in [(each, ticket) for each in journals for ticket in each.pending()]:
            while ticket.is_pending() and not journal.failing:
                await self._next_news()

    async def paged_in(self) -> None:
        """Wait until no page is on its way, including those that arriving pages ask for."""
        while any(each.journal.pages_awaited for each in self._committers.values()):
            await self._next_news()

    async def finish(self, scope: str) -> None:
        if committer := self._committers.get(scope):
            await committer.stop()
            self.give_up(scope)

    def give_up(self, scope: str) -> None:
        """Like `abandon`, but at a stop, which must own up to what it has not stored."""
        if scope in self._committers and self._committers[scope].journal.pending():
            self._is_whole = False
            log.error("the last changes to %r could not be stored", scope or "users and parameters")
        self.abandon(scope)

    def abandon(self, scope: str) -> None:
        if committer := self._committers.pop(scope, None):
            committer.abandon()
            self._report()

    def scopes(self) -> list[str]:
        return list(self._committers)

    async def close(self) -> bool:
        """Returns whether everything was stored."""
        await asyncio.gather(*map(self.finish, self.scopes()))
        await self.store.close()
        return self._is_whole

    def _fenced(self, scope: str) -> None:
        self.on_fenced(scope)

    async def _next_news(self) -> None:
        self._news.clear()
        await self._news.wait()

    def _note_activity(self, scope: str) -> None:
        self._news.set()
        self._on_activity()
        if self._is_done_with(scope):  # Its committer is calling, and must not be ended meanwhile.
            asyncio.get_running_loop().call_soon(self._retire, scope)

    def _is_done_with(self, scope: str) -> bool:
        if not (committer := self._committers.get(scope)):
            return False
        journal = committer.journal
        return journal.is_spent and not (journal.pending() or journal.pages_awaited)

    def _retire(self, scope: str) -> None:
        if self._is_done_with(scope):
            self.abandon(scope)

    def _note_stuck(self) -> None:
        if self._committers:  # Until then the store is being opened, which may well be slow.
            if self.store.is_stuck:
                log.error("%s does not answer, so nothing is confirmed", self.store.backend.name)
            self._report()

    def _report(self) -> None:
        self._news.set()
        is_failing = any(each.journal.failing for each in self._committers.values())
        self.on_health(is_failing or self.store.is_stuck)
