"""One broker's life on the running event loop: start, serve, stop."""

import asyncio
import logging
import selectors
import socket
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, cast

from leveret.config.model import Config
from leveret.core.clients import Client
from leveret.core.node import Node
from leveret.net.outbox import Flusher
from leveret.net.tls import build_context
from leveret.operations.controls import Controls
from leveret.operations.entities import Json
from leveret.operations.host import Cluster
from leveret.protocols.amqp.connection import Connection
from leveret.protocols.amqp.methods import HANDLERS
from leveret.protocols.resp.commands import COMMANDS
from leveret.protocols.resp.connection import RespConnection
from leveret.server import boot, sockets
from leveret.server.loop import ClockDriver
from leveret.server.resources import Resources
from leveret.server.web import Web
from leveret.store.sqlite import SqliteTables
from leveret.store.storage import Storage

if TYPE_CHECKING:
    from leveret.server.joining import Joining

CATCH_UP_TURNS = 200
SHUTDOWN = "broker forced connection closure with reason 'shutdown'"

log = logging.getLogger("leveret")


class Server:
    node: Node

    def __init__(self, config: Config, *, observed: bool = False) -> None:
        """An observed broker has test controls, even if the API does not offer them."""
        self.config = config
        self.sockets: dict[str, list[socket.socket]] = {}
        self.watchers: list[Callable[[], None]] = []
        self.controls = Controls(self) if observed or config.test_controls else None
        self.web = Web(self)
        self.resources = Resources(self, config)
        self._loop = asyncio.get_running_loop()
        self.started_at = self._loop.time()
        self._flusher = Flusher(self._loop, self.watchers)
        self._listeners: list[asyncio.AbstractServer] = []
        self.storage = Storage(self.notify)
        self.cluster: Cluster | None = None
        self._joining: Joining | None = None
        self._driver = ClockDriver(self.notify)
        self._serving = False

    async def start(self) -> None:
        """Raises StartupError, having let go of all that it took."""
        try:
            self._definitions = boot.read_definitions(self.config)
            self._bind()
            await self._boot()
            await self._listen()
        except BaseException:
            await self.stop(keep_changes=False)
            raise

    async def stop(self, *, keep_changes: bool = True) -> None:
        for listener in self._listeners:
            listener.close()
        for listening in (each for group in self.sockets.values() for each in group):
            listening.close()
        if not keep_changes:
            self.storage.abandon_all()
        await self.web.stop()
        await self._see_clients_off()
        if self.cluster:
            await self.cluster.stop()
            self.storage.abandon_all()
        self._driver.stop()
        await self.storage.close()

    async def restart(self) -> None:
        """Keep the ports, and what a broker with a store would keep."""
        await self.catch_up()
        await self._see_clients_off()
        if self.config.data_dir:
            await self.storage.close()
            self._driver.clock.cancel_all()
            await self._boot()
        else:
            for vhost in self.node.vhosts.values():
                vhost.forget_transient()
            self.node.alarms.clear()
            self._populate(self._definitions)

    def port(self, protocol: str) -> int:
        return int(self.sockets[protocol][0].getsockname()[1])

    def notify(self) -> None:
        self._flusher.notify()

    async def stored(self) -> None:
        await self.storage.stored()

    async def paged_in(self) -> None:
        await self.storage.paged_in()

    async def catch_up(self) -> None:
        """What has left a client is then in its queue. A busy client cannot stall this."""
        for _ in range(CATCH_UP_TURNS):
            await asyncio.sleep(0)
            if not any(_has_input(client) for client in self.node.clients):
                return

    def _bind(self) -> None:
        config = self.config
        for protocol, endpoints in config.listeners.items():
            for port, host in endpoints:
                bound = sockets.bind(host or config.host, port, config.backlog)
                self.sockets.setdefault(protocol, []).extend(bound)

    async def _boot(self) -> None:
        config, snapshots = self.config, {}
        if config.store_url:
            from leveret.server.joining import Joining

            self._joining = Joining(self, config.store_url)
            snapshots = await self.storage.open(self._joining.tables)
        elif config.data_dir:
            snapshots = await self.storage.open(SqliteTables(config.data_dir))
        self.node = node = Node(self._driver.clock, self.config.tuning, self.storage.journal)
        node.observer = self.controls
        self.storage.on_health = lambda failing: node.set_alarm(
            "store", "cannot write to disk" if failing else None
        )
        node.recover(snapshots)
        # Once a cluster exists, its vhosts may be anywhere, so definitions wait for the joining.
        postponed = self._joining is not None and node.seeded
        self._populate([] if postponed else self._definitions)
        if self._joining:
            await self._joining.join(self._definitions if postponed else [])

    def _populate(self, definitions: list[tuple[str, Json]]) -> None:
        boot.populate(self.node, self.config, definitions)
        self.resources.check()
        self._serving = True

    async def _listen(self) -> None:
        config = self.config
        for protocol, group in self.sockets.items():
            context = (
                build_context(protocol, config.tls[protocol]) if protocol in config.tls else None
            )
            accept = partial(self._accept, protocol)
            for listening in group:
                listener = await self._loop.create_server(
                    accept,
                    sock=listening.dup(),
                    backlog=config.backlog,
                    ssl=context,
                    ssl_handshake_timeout=config.tuning.handshake_timeout / 1000
                    if context
                    else None,
                )
                self._listeners.append(listener)
                log.info("listening for %s on %s", protocol, sockets.describe(listening))
        if config.control_dir and (control := sockets.bind_control(config.control_dir)):
            accept = partial(self._accept, "control")
            self._listeners.append(await self._loop.create_unix_server(accept, sock=control))

    def _accept(self, protocol: str) -> asyncio.BaseProtocol:
        if protocol.startswith(("http", "control")):
            return self.web.accept(protocol)
        if not self._serving:
            return _Refusal()
        return self._joining.accept(protocol) if self._joining else self.new_connection(protocol)

    def new_connection(self, protocol: str) -> asyncio.Protocol:
        connection: object
        if protocol == "resp":
            vhost = self.config.redis_vhost or self.config.default_vhost
            connection = RespConnection(self.node, self._loop, self._flusher, COMMANDS, vhost)
        else:
            connection = Connection(self.node, self._loop, self._flusher, HANDLERS)
        return cast("asyncio.Protocol", connection)

    async def _see_clients_off(self) -> None:
        self.resources.stop()
        if not self._serving:
            return
        self._serving = False
        clients = self.node.clients
        self.node.close(SHUTDOWN)
        deadline = self._loop.time() + self.config.farewell_seconds
        await asyncio.sleep(0)
        while clients and self._loop.time() < deadline:
            await asyncio.sleep(0.001)
        for client in list(clients):
            client.abort()
        await asyncio.sleep(0)


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()


def _has_input(client: Client) -> bool:
    if not client.is_reading():
        return client.yielded
    with selectors.DefaultSelector() as selector:
        selector.register(client.transport.get_extra_info("socket").fileno(), selectors.EVENT_READ)
        return bool(selector.select(0))
