"""Keeps connections for the next question, and turns to another server when one fails."""

import asyncio
import logging
import ssl
from collections import deque
from collections.abc import Awaitable, Callable
from typing import TypeVar

from leveret.config.ldap import LdapSettings
from leveret.core.base.clock import Clock, Timer
from leveret.core.base.errors import StartupError
from leveret.login.backend import Unanswered
from leveret.login.ldap.connection import DirectoryConnection, ServerFailed
from leveret.net.tls import client_context

T = TypeVar("T")

# For one step, unless it is configured. A client's handshake must outlast a hung server.
SECONDS_ALONE, SECONDS_AMONG_SEVERAL = 8, 4
SHUNNED_MS = 60_000  # For so long, a server that has failed is tried last.

log = logging.getLogger("leveret.connection")


class DirectoryPool:
    def __init__(self, settings: LdapSettings, clock: Clock) -> None:
        """Raises StartupError."""
        self._settings = settings
        self._clock = clock
        self._tls = _context(settings)
        usual = SECONDS_AMONG_SEVERAL if len(settings.servers) > 1 else SECONDS_ALONE
        self.seconds = settings.timeout / 1000 if settings.timeout else usual
        self._places = asyncio.Semaphore(settings.pool_size)
        self._busy: set[DirectoryConnection] = set()
        # By whether they are anonymous. Each has the time at which it ends, the earliest first.
        self._idle: dict[bool, deque[tuple[int, DirectoryConnection]]] = {
            True: deque(),
            False: deque(),
        }
        self._sweeper = Timer(clock, self._sweep)
        self._shunned_until = dict.fromkeys(settings.servers, 0)
        self._is_closed = False

    async def run(
        self, work: Callable[[DirectoryConnection], Awaitable[T]], is_anonymous: bool
    ) -> T:
        """`work` may be begun several times. Unless it is anonymous, it must begin with a bind."""
        async with self._places:
            if used := self._take_idle(is_anonymous):
                began = self._clock.now()
                try:
                    return await self._attempt(used, work, is_anonymous)
                except ServerFailed as failure:
                    # A quick failure may only mean that the connection had grown stale.
                    if self._clock.now() - began > self.seconds * 500:
                        self._shun(used.host, failure)
            failures = []
            for host in sorted(self._shunned_until, key=self._shunned_for):
                if self._is_closed:
                    raise Unanswered("the broker is stopping")
                try:
                    fresh = DirectoryConnection(host, self.seconds)
                    return await self._attempt(fresh, work, is_anonymous)
                except ServerFailed as failure:
                    self._shun(host, failure)
                    failures.append(f"{host}: {failure}")
            raise Unanswered("; ".join(failures) or "auth_ldap.servers names no server")

    def close(self) -> None:
        self._is_closed = True
        self._sweeper.cancel()
        for connection in [*self._busy, *self._all_idle()]:
            connection.close()

    async def _attempt(
        self,
        connection: DirectoryConnection,
        work: Callable[[DirectoryConnection], Awaitable[T]],
        is_anonymous: bool,
    ) -> T:
        settings = self._settings
        self._busy.add(connection)
        try:
            if not connection.is_open:
                is_named = settings.server_name not in ("", "disable")
                name = settings.server_name if is_named else connection.host
                await connection.open(settings.port, self._tls, name, settings.use_starttls)
            return await work(connection)
        except (ServerFailed, asyncio.CancelledError):
            connection.close()  # Its answer may yet come, and would be taken for the next one's.
            raise
        finally:
            self._busy.remove(connection)
            self._keep(connection, is_anonymous)

    def _take_idle(self, is_anonymous: bool) -> DirectoryConnection | None:
        idle = self._idle[is_anonymous]
        while idle:
            if (connection := idle.pop()[1]).is_open:
                return connection
        return None

    def _keep(self, connection: DirectoryConnection, is_anonymous: bool) -> None:
        if self._is_closed or not (connection.is_open and self._settings.idle_timeout):
            connection.close()
            return
        until = self._clock.now() + self._settings.idle_timeout
        self._idle[is_anonymous].append((until, connection))
        self._sweeper.fire_by(until)

    def _all_idle(self) -> list[DirectoryConnection]:
        return [connection for idle in self._idle.values() for _, connection in idle]

    def _sweep(self) -> None:
        for idle in self._idle.values():
            while idle and idle[0][0] <= self._clock.now():
                idle.popleft()[1].close()
            if idle:
                self._sweeper.fire_by(idle[0][0])

    def _shunned_for(self, host: str) -> int:
        return max(0, self._shunned_until[host] - self._clock.latest)

    def _shun(self, host: str, failure: ServerFailed) -> None:
        now = self._clock.now()
        if not (self._shunned_for(host) or self._is_closed):
            log.warning("the LDAP server %s has failed: %s", host, failure)
        self._shunned_until[host] = now + SHUNNED_MS
        for connection in self._all_idle():
            if connection.host == host:
                connection.close()


def _context(settings: LdapSettings) -> ssl.SSLContext | None:
    if not (settings.use_ssl or settings.use_starttls):
        return None
    try:
        context = client_context(settings.tls)
    except OSError as error:
        raise StartupError(f"cannot use the files in auth_ldap.ssl_options: {error}") from None
    if settings.server_name == "disable":  # Erlang then checks no name either.
        context.check_hostname = False
    return context
