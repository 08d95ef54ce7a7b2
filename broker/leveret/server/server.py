"""One broker's life on the running event loop: start, serve, stop."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, cast

from leveret.config.model import Config
from leveret.core.node import Node
from leveret.login.logins import Logins
from leveret.net import loopback
from leveret.net.connection import Connection
from leveret.net.outbox import Flusher
from leveret.operations.controls import Controls
from leveret.operations.host import Wish
from leveret.operations.jobs import PausedJobs
from leveret.protocols.site import Site
from leveret.protocols.table import BY_LISTENER, serves_api
from leveret.server import boot, definitions
from leveret.server.linking import Linking
from leveret.server.listeners import Listeners
from leveret.server.loop import ClockDriver
from leveret.server.resources import Resources
from leveret.server.stops import RunningMark
from leveret.server.web import Web
from leveret.store.backend import Backend
from leveret.store.memory import MemoryBackend
from leveret.store.sqlite import SqliteTables
from leveret.store.storage import Storage
from leveret.store.store import Store

if TYPE_CHECKING:
    from leveret.cluster.joining import Joining
    from leveret.management.app import Management
    from leveret.server.websockets import WebSockets

LAST_READS_SECONDS = 5
LAST_SCRIPT_SECONDS = 9
BUDGET_SHARE = 6  # The budget is at most this fraction of the memory watermark.
ARCHIVE_SHARE = 16  # So are the history and the dropped messages, each.
PINNED_SHARE = 4  # And MQTT's retained messages and delayed wills, together.
SHUTDOWN = "broker forced connection closure with reason 'shutdown'"


class Server:
    node: Node
    logins: Logins
    linking: Linking
    _site: Site

    def __init__(
        self, config: Config, *, observed: bool = False, memory: MemoryBackend | None = None
    ) -> None:
        """An observed broker has test controls, even if the API does not offer them."""
        self.config = config
        self.listeners = Listeners(config, lambda: self.node)
        self.sockets, self.tls = self.listeners.sockets, self.listeners.tls
        self.on_wish: Callable[[Wish], None] = lambda wish: None
        self.on_log_level: Callable[[str], None] = lambda level: None
        self.is_drained = False
        self.watchers: list[Callable[[], None]] = []
        self.controls = Controls(self) if observed or config.test_controls else None
        self.paused_jobs = PausedJobs()
        self.web = Web(self)
        self.resources = Resources(self, config)
        self._loop = asyncio.get_running_loop()
        self.started_at = self._loop.time()
        self._flusher = Flusher(self._loop, self.watchers)
        self._joining: Joining | None = None
        self._backend = self._choose_backend() or memory or MemoryBackend()
        self.storage = Storage(Store(self._backend), self.notify)
        self._acceptors = {
            name: each.load()
            for name, each in BY_LISTENER.items()
            if name in config.listeners and (not config.embedded or each.name in ("amqp", "resp"))
        }
        self._websockets: WebSockets | None = None
        self._driver = ClockDriver(self.notify)
        self._serving = False
        self._running_mark = RunningMark(None if config.store_url else config.data_dir)

    async def start(self) -> None:
        """Raises StartupError, having let go of all that it took."""
        try:
            self._definitions = definitions.read_definitions(self.config)
            self.listeners.bind()
            await self._boot()
            await self.listeners.open(self._accept)
            self.linking.start()
        except BaseException:
            await self.stop(keep_changes=False)
            raise

    async def stop(self, *, keep_changes: bool = True) -> bool:
        """Returns whether every change was stored."""
        self.listeners.close()
        for scope in () if keep_changes else self.storage.scopes():
            self.storage.abandon(scope)
        await self.web.stop()
        await self._see_clients_off()
        if self._joining:
            await self._joining.leave()
        self._driver.stop()
        if is_whole := await self.storage.close():
            self._running_mark.clear()
        return is_whole

    async def restart(self) -> None:
        """Keep the ports, and recover from the store."""
        await self.catch_up()
        await self._shut()
        await self._boot()
        self.linking.start()

    async def go_away(self) -> None:
        """The first half of a restart, with every port closed."""
        await self.catch_up()
        self.listeners.vacate()
        await self.web.stop()
        self.web = Web(self)
        await self._shut()

    async def come_back(self) -> None:
        """Raises StartupError if a port has been taken meanwhile."""
        await self._boot()
        await self.listeners.resume()
        self.linking.start()

    async def _shut(self) -> None:
        await self._see_clients_off()
        await self.storage.close()
        self._driver.clock.cancel_all()
        self.storage = Storage(Store(self._backend), self.notify)

    def port(self, protocol: str) -> int:
        return int(self.sockets[protocol][0].getsockname()[1])

    def count_nodes(self) -> int:
        return 1 + (len(self._joining.member.others()) if self._joining else 0)

    def notify(self) -> None:
        self._flusher.notify()

    def management(self) -> "Awaitable[Management]":
        return self.web.load()

    async def paged_in(self) -> None:
        await self.storage.paged_in()

    async def catch_up(self) -> None:
        """What has left a client is then in its queue. A busy client cannot stall this."""
        await loopback.catch_up(self.node.clients)

    def _choose_backend(self) -> Backend | None:
        if self.config.store_url:
            from leveret.cluster.joining import Joining

            self._joining = Joining(self, self.config.store_url)
            self.web.dispatch = self._joining.dispatch
            return self._joining.tables
        return SqliteTables(self.config.data_dir) if self.config.data_dir else None

    async def _boot(self) -> None:
        config, snapshots = self.config, await self.storage.store.open()
        self._running_mark.set()
        self.node = node = Node(
            self._driver.clock, config.tuning, self.storage.journal, self.controls
        )
        node.is_persistent = bool(config.store_url or config.data_dir)
        node.vitals.ports = {name: at[0].port for name, at in self.listeners.picked.items() if at}
        self.logins = Logins(node, config)
        self._site = Site(config, node, self._flusher, self.logins)
        reach = self._joining.reach if self._joining else None
        node.is_clustered = self._joining is not None
        node.interpreter = self.linking = Linking(self._site, reach)
        reason = f"cannot write to {'the database' if config.store_url else 'disk'}"
        self.storage.on_health = lambda failing: node.set_alarm(
            "store", reason if failing else None
        )
        self.storage.store.is_short_of_space = lambda: bool(node.alarms.keys() & {"disk", "store"})
        node.budget.limit = min(node.budget.limit, self.resources.memory_limit // BUDGET_SHARE)
        node.archive.fit_into(self.resources.memory_limit // ARCHIVE_SHARE)
        node.max_pinned_bytes = self.resources.memory_limit // PINNED_SHARE
        node.recover(snapshots)
        snapshots.clear()
        if self.controls:
            self.controls.recovered()
        if config.event_exchange:
            node.enable_events(config.vhost_for_events())
        # Once a cluster exists, its vhosts may be anywhere, so definitions wait for the joining.
        postponed = self._joining is not None and node.seeded
        changed = definitions.changed_definitions(node, config, self._definitions)
        await boot.populate(node, config, [] if postponed else changed)
        self.resources.start()
        self._serving = True
        if self._joining:
            await self._joining.join(changed if postponed else [])
        definitions.note_imported(node, config, changed)

    def _accept(self, protocol: str) -> asyncio.BaseProtocol:
        if protocol == "control" or serves_api(protocol):
            return self.web.accept(protocol)
        if protocol.startswith("http") and self._serving:
            from leveret.server.websockets import WebSockets

            self._websockets = self._websockets or WebSockets(self, self._accept_client)
            return self._websockets.accept(protocol)
        return self._accept_client(protocol)

    def _accept_client(self, protocol: str) -> asyncio.BaseProtocol:
        if not self._serving or protocol not in self.sockets:  # It may have closed in a handshake.
            return _Refusal()
        if self._joining:
            return self._joining.accept(protocol)
        return cast("asyncio.Protocol", self.new_connection(protocol))

    def new_connection(self, listener: str) -> Connection:
        """A protocol may first be needed now: for a test, a relay, or a plugin just enabled."""
        if listener not in self._acceptors:
            self._acceptors[listener] = BY_LISTENER[listener].load()
        connection = self._acceptors[listener](self._site)
        connection.listener = listener
        return connection

    async def _see_clients_off(self) -> None:
        self.resources.stop()
        if not self._serving:
            return
        self._serving = False
        self.listeners.drop_waiting()
        await self.linking.stop()
        clients = self.node.clients
        self.node.close(SHUTDOWN)
        deadline = self._loop.time() + self.config.farewell_seconds
        await asyncio.sleep(0)
        while clients and self._loop.time() < deadline:
            await asyncio.sleep(0.001)
        for client in list(clients):
            client.abort()
        if self._websockets:
            self._websockets.abort_all()
        await self.logins.close()
        await asyncio.sleep(0)
        await self._let_scripts_end()
        # What is still unacked has been rejected, and must be read to be dead-lettered.
        deadline = self._loop.time() + LAST_READS_SECONDS
        while any(each.unacked for each in self.node.queues()) and self._loop.time() < deadline:
            await asyncio.sleep(0.01)

    async def _let_scripts_end(self) -> None:
        """Nothing in its vhost can be stored while one is half done."""
        deadline = self._loop.time() + LAST_SCRIPT_SECONDS
        for vhost in list(self.node.vhosts.values()):
            while vhost.keyspace.is_locked() and self._loop.time() < deadline:
                await asyncio.sleep(0.01)


class _Refusal(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        transport.close()
