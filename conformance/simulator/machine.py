"""One life of a broker: the real code, on an event loop whose time and sockets are made up."""

import asyncio
import selectors

from conformance.simulator.disk import SlowStore
from conformance.simulator.plan import Violation
from leveret.config.model import Config
from leveret.core.base.clock import Clock
from leveret.core.node import Node
from leveret.links.local.end import LocalEnd
from leveret.login.logins import Logins
from leveret.net.outbox import Flusher
from leveret.protocols.site import Site
from leveret.protocols.table import BY_LISTENER
from leveret.server.boot import populate
from leveret.server.loop import ClockDriver
from leveret.store.storage import Storage

QUIET_TURNS = 12
MAX_TURNS = 200_000


class JumpingSelector(selectors.SelectSelector):
    def __init__(self, between_turns):
        super().__init__()
        self.now = 0.0
        self._between_turns = between_turns

    def select(self, timeout=None):
        self._between_turns()
        if timeout is None:
            raise Violation("everything waits, and nothing will ever happen")
        self.now += timeout
        return []


class VirtualLoop(asyncio.SelectorEventLoop):
    """It jumps to its next timer instead of sleeping."""

    def __init__(self, between_turns):
        self._jumping = JumpingSelector(between_turns)
        super().__init__(self._jumping)

    def time(self):
        return self._jumping.now


class Socket(asyncio.Transport):
    """The broker's end. What the broker writes reaches the client in the next turn."""

    def __init__(self, connection, on_data, on_closed):
        super().__init__({"peername": ("127.0.0.1", 1), "sockname": ("127.0.0.1", 2)})
        self._connection, self._on_data, self._on_closed = connection, on_data, on_closed
        self._soon = asyncio.get_running_loop().call_soon
        self._unread, self._is_reading, self._is_closing = b"", True, False
        connection.connection_made(self)

    def send(self, data):
        """For the client."""
        self._unread += data
        self._pass_on()

    def _pass_on(self):
        if self._unread and self._is_reading and not self._is_closing:
            data, self._unread = self._unread, b""
            self._connection.data_received(data)

    def write(self, data):
        self._soon(self._on_data, bytes(data))

    def writelines(self, parts):
        self.write(b"".join(parts))

    def set_protocol(self, protocol):
        self._connection = protocol

    def pause_reading(self):
        self._is_reading = False

    def resume_reading(self):
        self._is_reading = True
        self._soon(self._pass_on)

    def close(self):
        if not self._is_closing:
            self._is_closing = True
            self._soon(self._connection.connection_lost, None)
            self._soon(self._on_closed)

    abort = close

    def is_closing(self):
        return self._is_closing

    def set_write_buffer_limits(self, high=None, low=None):
        pass

    def get_write_buffer_size(self):
        return 0


def _has_more_to_do(client):
    return client.has_input() if isinstance(client, LocalEnd) else client.paused


class Machine:
    is_on = True

    async def boot(self, disk, observer, time, budget):
        """No timer fires before the caller next waits."""
        loop, config = asyncio.get_running_loop(), Config()
        self.storage = Storage(SlowStore(disk), lambda: None)
        snapshots = await self.storage.store.open()
        self.clock = Clock(loop.time, time)
        self._driver = ClockDriver(lambda: None, self.clock)
        self.node = node = Node(self.clock, config.tuning, self.storage.journal, observer)
        node.budget.limit = budget
        self.storage.on_health = lambda failing: node.set_alarm("store", "no" if failing else None)
        node.recover(snapshots)
        await populate(node, config, [])
        self.vhost = node.vhosts["/"]
        self._site = Site(config, node, Flusher(loop, []), Logins(node, config))

    def connect(self, listener, on_data, on_closed):
        def receive(data):
            if data and self.is_on:
                on_data(data)

        return Socket(BY_LISTENER[listener].load()(self._site), receive, on_closed)

    async def come_to_rest(self):
        """On a healthy disk, this takes no time."""
        self._driver.rearm()  # A timer may be due in this millisecond, yet set for its end.
        quiet, journal = 0, self.vhost.journal
        for _ in range(MAX_TURNS):
            await asyncio.sleep(0)
            is_busy = self.storage.is_busy() or journal.pages_awaited
            is_busy = is_busy or any(map(_has_more_to_do, self.node.clients))
            quiet = 0 if is_busy or self.clock.next_due() <= self.clock.now() else quiet + 1
            if quiet == QUIET_TURNS:
                return
        raise Violation("the broker does not come to rest")

    async def stop(self):
        """Returns whether it says that everything was stored."""
        self.node.close("shutdown")
        for client in list(self.node.clients):
            client.abort()
        self._driver.stop()
        return await self.storage.close()
