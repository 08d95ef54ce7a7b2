"""One broker's life on the running event loop: start, serve, stop."""

import asyncio
import logging
import socket
from collections.abc import Callable
from typing import cast

from leveret.amqp.connection import Connection
from leveret.amqp.methods import HANDLERS
from leveret.amqp.outbox import Flusher
from leveret.config.model import Config
from leveret.core.journal import Journal
from leveret.core.node import Node
from leveret.server import sockets
from leveret.server.loop import ClockDriver
from leveret.server.resources import Resources
from leveret.store.base import Store
from leveret.store.committer import Committer
from leveret.store.sqlite import SqliteStore

# How long clients get to answer connection.close when the broker stops.
FAREWELL_SECONDS = 0.5
SHUTDOWN = "broker forced connection closure with reason 'shutdown'"

log = logging.getLogger("leveret")


class Server:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.sockets: dict[str, list[socket.socket]] = {}
        self.watchers: list[Callable[[], None]] = []
        self._loop = asyncio.get_running_loop()
        self._flusher = Flusher(self._loop)
        self._listeners: list[asyncio.AbstractServer] = []
        self._store: Store | None = None
        self._committers: dict[str, Committer] = {}
        self._driver = ClockDriver(self._activity)

    async def start(self) -> None:
        """Raises StartupError, having let go of all that it took."""
        try:
            self._bind()
            await self._recover()
            await self._listen()
        except BaseException:
            await self.stop()
            raise

    def port(self, protocol: str) -> int:
        return int(self.sockets[protocol][0].getsockname()[1])

    async def stored(self) -> None:
        """Wait until every change so far is on disk."""
        for committer in list(self._committers.values()):
            if committer.busy or committer.journal.has_work:
                done = asyncio.Event()
                committer.journal.after_commit(done.set)
                await done.wait()

    async def stop(self) -> None:
        for listener in self._listeners:
            listener.close()
        for listening in (each for group in self.sockets.values() for each in group):
            listening.close()
        if hasattr(self, "resources"):
            self.resources.stop()
            await self._see_clients_off()
        self._driver.stop()
        for committer in self._committers.values():
            await committer.stop()
        if self._store:
            await self._store.close()

    def _bind(self) -> None:
        config = self.config
        for protocol, endpoints in config.listeners.items():
            for port, host in endpoints:
                bound = sockets.bind(host or config.host, port, config.backlog)
                self.sockets.setdefault(protocol, []).extend(bound)

    async def _recover(self) -> None:
        config, snapshots = self.config, {}
        if config.data_dir:
            store = SqliteStore(config.data_dir)
            snapshots = await store.open()
            self._store = store
        self.node = node = Node(self._driver.clock, config.tuning, self._open_journal)
        node.recover(snapshots)
        if not node.seeded:
            node.seed(
                config.default_user, config.default_password, config.default_tags,
                config.default_vhost, config.default_permissions,
            )  # fmt: skip
            node.mark_seeded()
        self.resources = Resources(node, config)
        self.resources.check()

    async def _listen(self) -> None:
        for protocol, group in self.sockets.items():
            for listening in group:
                listener = await self._loop.create_server(
                    self._accept, sock=listening.dup(), backlog=self.config.backlog
                )
                self._listeners.append(listener)
                log.info("listening for %s on %s", protocol, sockets.describe(listening))

    def _accept(self) -> asyncio.Protocol:
        return cast(
            "asyncio.Protocol",
            Connection(self.node, self._loop, self._flusher, HANDLERS, self.watchers),
        )

    def _open_journal(self, scope: str) -> Journal:
        if self._store is None:
            return Journal()
        # A vhost that is deleted and made again keeps its committer, and so the order of batches.
        if scope not in self._committers:
            self._committers[scope] = Committer(
                self._store, scope, self._store_health, self._activity
            )
        return self._committers[scope].journal

    def _store_health(self) -> None:
        failing = any(committer.journal.failing for committer in self._committers.values())
        self.node.set_alarm("store", "cannot write to disk" if failing else None)

    def _activity(self) -> None:
        for watcher in self.watchers:
            watcher()

    async def _see_clients_off(self) -> None:
        clients = self.node.clients
        self.node.close(SHUTDOWN)
        deadline = self._loop.time() + FAREWELL_SECONDS
        while clients and self._loop.time() < deadline:
            await asyncio.sleep(0.001)
        for client in list(clients):
            client.abort()
        await asyncio.sleep(0)
