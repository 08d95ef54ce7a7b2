"""The keys that a provider publishes, fetched when one is missing and then kept fresh."""

import asyncio
import logging
from typing import Any

from leveret.config.oauth2 import Provider
from leveret.core.base.clock import Clock, Timer
from leveret.login.backend import Unanswered
from leveret.login.oauth2.fetch import context_for, fetch_json
from leveret.login.oauth2.keys import SigningKey, from_jwk

REFRESH_MS = 300_000  # So long may a withdrawn key go on working.
RETRY_MS = 30_000
# Anyone can make up a key's id. After a burst, fetches are spaced, and logins wait for the next.
BURST = 5
GAP_SECONDS = 1.0
MAX_KEYS = 1000

log = logging.getLogger("leveret")


class PublishedKeys:
    def __init__(self, provider: Provider, clock: Clock) -> None:
        """Raises StartupError."""
        self.keys: dict[str | None, SigningKey] = {}
        self._provider = provider
        self._clock = clock
        self._context = context_for(provider)
        self._source = f"{provider.family}.{'jwks_uri' if provider.jwks_uri else 'issuer'}"
        self._discovered = ""
        self._timer = Timer(clock, self._refresh)
        # Each gives the reason why it has failed, if it has.
        self._underway: asyncio.Task[str | None] | None = None
        self._next: asyncio.Task[str | None] | None = None
        self._free_at = float("-inf")
        self._is_failing = False

    async def look_for(self, key_id: str | None) -> None:
        """Raises Unanswered. A fetch that has already begun may be older than the key."""
        if key_id not in self.keys and self._underway:
            await _outcome(self._underway)
        if key_id not in self.keys:
            self._refresh()
            assert self._next is not None
            await _outcome(self._next)

    async def close(self) -> None:
        self._timer.cancel()
        tasks = [task for task in (self._underway, self._next) if task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _refresh(self) -> None:
        self._next = self._next or asyncio.create_task(self._fetch_in_turn())

    async def _fetch_in_turn(self) -> str | None:
        if self._underway:
            await asyncio.wait([self._underway])
        now = asyncio.get_running_loop().time()
        self._free_at = max(self._free_at + GAP_SECONDS, now - (BURST - 1) * GAP_SECONDS)
        await asyncio.sleep(max(0, self._free_at - now))
        self._underway, self._next = self._next, None
        failure = None
        try:
            self.keys = await self._fetch()
        except Unanswered as error:
            failure, self._discovered = f"{self._source}: {error}", ""
        finally:
            self._underway = None
        if failure and self.keys and not self._is_failing:
            log.warning("the oauth2 back end goes on with the keys that it has: %s", failure)
        self._is_failing = failure is not None
        self._timer.cancel()
        self._timer.fire_by(self._clock.now() + (RETRY_MS if failure else REFRESH_MS))
        return failure

    async def _fetch(self) -> dict[str | None, SigningKey]:
        provider = self._provider
        if not (provider.jwks_uri or self._discovered):
            self._discovered = await self._get(provider.discovery_url(), "jwks_uri", str)
        found = await self._get(provider.jwks_uri or self._discovered, "keys", list)
        if len(found) > MAX_KEYS:
            raise Unanswered(f"it has more than {MAX_KEYS} keys")
        return {
            jwk.get("kid"): key
            for jwk in found
            if (key := from_jwk(jwk))
            and jwk.get("use") != "enc"
            and isinstance(jwk.get("kid"), str | None)
        }

    async def _get(self, url: str, member: str, kind: type) -> Any:
        status, answer = await fetch_json(url, self._context)
        if status not in (200, 201):
            raise Unanswered(f"status {status} when asked for '{member}'")
        if not isinstance(answer.get(member), kind):
            raise Unanswered(f"its answer is not JSON with '{member}'")
        return answer[member]


async def _outcome(fetch: asyncio.Task[str | None]) -> None:
    if failure := await asyncio.shield(fetch):
        raise Unanswered(failure)
