"""Takes, keeps, loses and hands over this node's vhosts."""

import asyncio
import logging
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from leveret.cluster import directory
from leveret.cluster.directory import Directory, Peer
from leveret.cluster.tables import LEASE_SECONDS, LeasedTables
from leveret.core.base.errors import ConnectionForced
from leveret.core.node import NODE_SCOPE, Node
from leveret.store.errors import Damaged, Fenced, Unavailable
from leveret.store.link import Link
from leveret.store.storage import Storage

RENEW_SECONDS = 0.5
# It stops serving before any other node may begin.
GIVE_UP_SECONDS = LEASE_SECONDS - 1
ALARM = "database"
FAILURES = (Unavailable, Damaged, Fenced)

log = logging.getLogger("leveret")


class Leases:
    def __init__(
        self,
        node: Node,
        storage: Storage,
        tables: LeasedTables,
        url: str,
        me: Peer,
        on_change: Callable[[], None],
    ) -> None:
        self.directory = Directory()
        self._node = node
        self._storage = storage
        self._store = storage.store
        self._tables = tables
        self._me = me
        self._on_change = on_change
        # Its own connection and thread, so that a long commit does not cost a lease.
        self._link = Link(url, me.id)
        self._thread = ThreadPoolExecutor(1, "leveret-leases")
        self._loop = asyncio.get_running_loop()
        self._deadline = self._loop.call_later(GIVE_UP_SECONDS, self._give_up)
        self._shared_version = -1
        self._moving: dict[str, asyncio.Task[None]] = {}
        self._tasks: list[asyncio.Task[None]] = []
        self._leaving = False
        storage.on_fenced = self._lose

    async def start(self) -> None:
        await self.refresh()
        self._tasks = [asyncio.create_task(self._renew_forever())]

    async def stop(self) -> None:
        """Hand every vhost over at once. If the database is away, the leases just lapse."""
        self._leaving = True
        with suppress(TimeoutError, *FAILURES):
            async with asyncio.timeout(GIVE_UP_SECONDS):
                await asyncio.gather(*self._moving.values())
                await asyncio.gather(*map(self._hand_over, list(self._node.vhosts)))
                await self._storage.finish(NODE_SCOPE)
                self._cancel_renewal()
                await self._loop.run_in_executor(
                    self._thread, directory.leave, self._link, self._me
                )
        self._cancel_renewal()
        self._link.cut()
        self._tables.link.cut()
        self._thread.submit(self._link.close)
        self._thread.shutdown()

    def _cancel_renewal(self) -> None:
        self._deadline.cancel()
        for task in self._tasks:
            task.cancel()

    async def refresh(self) -> None:
        """Renew the leases, and catch up with the other nodes. Raises Unavailable."""
        asked_at, epochs = self._loop.time(), self._tables.epochs
        held = {
            name: epochs[name] for name in {*self._node.vhosts, *self._moving} if name in epochs
        }
        self.directory = await self._loop.run_in_executor(
            self._thread, directory.renew, self._link, self._me, list(held.values())
        )
        self._deadline.cancel()
        self._deadline = self._loop.call_at(asked_at + GIVE_UP_SECONDS, self._give_up)
        self._node.set_alarm(ALARM, None)
        for name, epoch in held.items():
            lease = self.directory.leases.get(name)
            if lease and lease.epoch > epoch == epochs[name] and name not in self._moving:
                self._lose(name)
        self._on_change()

    async def reload_users(self) -> None:
        version = self.directory.shared_version
        if version != self._shared_version and not self._storage.is_busy(NODE_SCOPE):
            snapshots = await self._store.run(self._tables.load, NODE_SCOPE)
            # A change of this node's own, made meanwhile, is still queued behind this read.
            if not self._storage.is_busy(NODE_SCOPE):
                self._node.adopt_shared(snapshots[NODE_SCOPE])
                self._shared_version = version

    async def take(self, vhost: str) -> None:
        """Try to become its owner."""
        if not self._leaving:
            await asyncio.shield(self._move(vhost, self._acquire))

    def _move(
        self, vhost: str, work: Callable[[str], Coroutine[None, None, None]]
    ) -> asyncio.Task[None]:
        if vhost not in self._moving:
            self._moving[vhost] = asyncio.create_task(work(vhost))
            self._moving[vhost].add_done_callback(lambda _: self._moving.pop(vhost))
        return self._moving[vhost]

    async def _acquire(self, vhost: str) -> None:
        if vhost in self._node.vhosts:
            return
        try:
            snapshot = await self._store.run(self._tables.acquire, vhost)
        except FAILURES as error:
            log.warning("cannot take over vhost %r: %s", vhost, error)
            return
        if snapshot is not None:
            self._storage.abandon(vhost)
            self._node.adopt(vhost, snapshot)
            log.info("serving vhost %r, with epoch %d", vhost, self._tables.epochs[vhost])
            # Only users that are read after the vhost can tell which of its permissions are stale.
            self._shared_version = -1
            await self._reload_if_possible()

    async def _hand_over(self, name: str) -> None:
        vhost = self._node.withdraw(
            name, ConnectionForced(f"vhost '{name}' is moving to another node")
        )
        if vhost is not None:
            vhost.close()
            await self._storage.finish(name)
            vhost.destroy()
            with suppress(*FAILURES):
                await self._store.run(self._tables.release, name)

    def _lose(self, name: str) -> None:
        self._storage.abandon(name)
        reason = ConnectionForced(f"this node has lost its lease on vhost '{name}'")
        if vhost := self._node.withdraw(name, reason):
            log.error("%r", str(reason))
            vhost.destroy()

    def _give_up(self) -> None:
        self._deadline = self._loop.call_later(GIVE_UP_SECONDS, self._give_up)
        self._node.set_alarm(ALARM, "cannot reach the database")
        for name in list(self._node.vhosts):
            self._lose(name)
        self._link.cut()
        self._tables.link.cut()

    async def _renew_forever(self) -> None:
        reloading: asyncio.Task[None] | None = None
        while True:
            try:
                await self.refresh()
            except Unavailable as error:
                if ALARM not in self._node.alarms:
                    log.error("cannot reach the database: %s", error)
                self._node.set_alarm(ALARM, "cannot reach the database")
            else:
                self._balance()
                if reloading is None or reloading.done():
                    reloading = asyncio.create_task(self._reload_if_possible())
            await asyncio.sleep(RENEW_SECONDS)

    async def _reload_if_possible(self) -> None:
        with suppress(*FAILURES):
            await self.reload_users()

    def _balance(self) -> None:
        """A vhost without an owner goes to the node that has fewest. Every node reckons alike."""
        loads = self.directory.loads()
        if self._leaving or self._me.id not in loads:
            return
        for name, lease in sorted(self.directory.leases.items()):
            owner = lease.owner or min(loads, key=loads.__getitem__)
            loads[owner] += lease.owner is None
            if (
                owner == self._me.id
                and name not in self._node.vhosts
                and not self._storage.is_busy(name)
            ):
                self._move(name, self._acquire)
        if loads[self._me.id] > min(loads.values()) + 1 and not self._moving:
            for name, vhost in self._node.vhosts.items():
                if (
                    not vhost.open_sessions
                    and vhost.is_all_durable()
                    and not self._storage.is_busy(name)
                ):
                    self._move(name, self._hand_over)
                    break
