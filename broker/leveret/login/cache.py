"""RabbitMQ's cache: remembers for a while what another back end has said, across connections."""

import asyncio
import hmac
import secrets
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from leveret.config.logins import CacheSettings
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.core.base.text import to_bytes
from leveret.login.backend import Authority, Credentials, Denied

MAX_ENTRIES = 100_000


class _Entry(NamedTuple):
    until: int
    answer: Any  # An identity, a bool, or the text of a refused login.


class Cache(Authority):
    def __init__(self, backend: Authority, settings: CacheSettings, clock: Clock) -> None:
        self._backend = backend
        self._settings = settings
        self._clock = clock
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()  # The oldest first.
        self._underway: dict[Hashable, asyncio.Task[Any]] = {}
        self._salt = secrets.token_bytes(16)

    async def authenticate(self, credentials: Credentials) -> Identity:
        return await self._log_in(self._backend.authenticate, credentials)

    async def authorize(self, credentials: Credentials) -> Identity:
        return await self._log_in(self._backend.authorize, credentials)

    def decide(self, identity: Identity, question: Question) -> bool | Awaitable[bool]:
        key = replace(identity, secret=self._digest(identity.secret)), question
        if entry := self._entry(key):
            return bool(entry.answer)
        answer = self._underway.get(key) or self._backend.decide(identity, question)
        return answer if isinstance(answer, bool) else self._shared(key, lambda: answer)

    async def renew(self, identity: Identity, secret: str) -> Identity:
        return await self._backend.renew(identity, secret)

    def clear(self) -> None:
        self._entries.clear()

    async def _log_in(
        self, call: Callable[[Credentials], Awaitable[Identity]], credentials: Credentials
    ) -> Identity:
        async def ask() -> Identity | str:
            try:
                return await call(credentials)
            except Denied as refusal:
                return str(refusal)

        key = call, replace(credentials, password=self._digest(credentials.password))
        entry = self._entry(key)
        answer: Identity | str = entry.answer if entry else await self._shared(key, ask)
        if isinstance(answer, str):
            raise Denied(answer)
        return answer

    def _digest(self, secret: str | None) -> str | None:
        return secret and hmac.digest(self._salt, to_bytes(secret), "sha256").hex()

    def _entry(self, key: Hashable) -> _Entry | None:
        entry = self._entries.get(key)
        return entry if entry and self._clock.now() < entry.until else None

    def _shared(self, key: Hashable, ask: Callable[[], Awaitable[Any]]) -> Awaitable[Any]:
        """A crowd that logs in at once is one question."""
        if key not in self._underway:
            task = self._underway[key] = asyncio.ensure_future(ask())
            task.add_done_callback(partial(self._keep, key))
        return asyncio.shield(self._underway[key])

    def _keep(self, key: Hashable, task: asyncio.Future[Any]) -> None:
        del self._underway[key]
        if task.cancelled() or task.exception():
            return
        answer, entries, now = task.result(), self._entries, self._clock.now()
        entries.pop(key, None)
        while entries and (len(entries) >= MAX_ENTRIES or next(iter(entries.values())).until < now):
            entries.popitem(last=False)
        if answer is True or isinstance(answer, Identity) or self._settings.keeps_refusals:
            entries[key] = _Entry(now + self._settings.lifetime, answer)
