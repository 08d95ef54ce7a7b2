"""What a test can do to a broker: see its traffic, wait on it, move its clock and break it."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Protocol

from leveret.core.base.errors import (
    BrokerError,
    ConnectionFailure,
    ConnectionForced,
    PreconditionFailed,
)
from leveret.core.base.message import Message
from leveret.core.base.properties import MAX_TTL
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.core.queues.queue import Queue
from leveret.operations.follower import MAX_JOURNEYS, Follower
from leveret.operations.report import Publication, report

RECORD_BYTES = 64 * 1024 * 1024
MAX_WAIT_SECONDS = 3600
ALARM = "test"


class Stage(Protocol):
    """What the controls need from a server."""

    node: Node
    watchers: list[Callable[[], None]]

    def notify(self) -> None:
        """Call the watchers."""

    async def paged_in(self) -> None:
        """Wait until no queue is waiting for the disk."""

    async def catch_up(self) -> None:
        """Handle what clients have already sent."""


class Recording:
    """The latest messages, within a count and a size."""

    def __init__(self) -> None:
        self.items: deque[Publication] = deque()
        self._weight = 0

    def add(self, publication: Publication) -> None:
        self.items.append(publication)
        self._weight += publication[1].weight()
        while len(self.items) > MAX_JOURNEYS or self._weight > RECORD_BYTES:
            self._weight -= self.items.popleft()[1].weight()


class Controls(Follower):
    def __init__(self, host: Stage) -> None:
        super().__init__(lambda: host.node)
        self._host = host
        self.all = Recording()
        self.unroutable = Recording()
        self._nacks = 0

    # The node tells these two of every publish.

    def published(self, vhost: str, message: Message, routed: bool) -> None:
        publication = vhost, message, self.begin_journey(message, routed)
        self.all.add(publication)
        if not routed:
            self.unroutable.add(publication)

    def refuses(self, message: Message) -> bool:
        refused, self._nacks = self._nacks > 0, max(0, self._nacks - 1)
        return refused

    # Waiting. Both raise TimeoutError with a report.

    async def wait_for(self, vhost: str, name: str, count: int, timeout: float) -> Queue:
        def queues() -> dict[str, Queue]:  # A restart replaces them.
            found = self._host.node.vhosts.get(vhost)
            return found.queues if found else {}

        def arrived() -> bool:
            return name in queues() and queues()[name].ready >= count

        await self._until(arrived, timeout, f"{count} ready in queue {name!r}")
        return queues()[name]

    async def wait_until_idle(self, timeout: float) -> None:
        def idle() -> bool:
            vhosts = self._host.node.vhosts.values()
            annexes = [annex for vhost in vhosts for annex in vhost.annexes.values()]
            return all(annex.is_idle() for annex in annexes) and not any(
                queue.unacked or (queue.consumers and queue.ready and queue.type != "stream")
                for queue in self._host.node.queues()
            )

        await self._until(idle, timeout, "consumers to ack everything")

    async def _until(self, condition: Callable[[], bool], timeout: float, goal: str) -> None:
        _check_range("timeout", timeout, MAX_WAIT_SECONDS)
        changed = asyncio.Event()
        self._host.watchers.append(changed.set)
        try:
            async with asyncio.timeout(timeout):
                await self._host.catch_up()
                while not condition():
                    changed.clear()
                    await changed.wait()
        except TimeoutError:
            if not condition():
                raise TimeoutError(f"waited {timeout:g} s for {goal}\n{self.report()}") from None
        finally:
            self._host.watchers.remove(changed.set)

    # Time.

    async def advance(self, seconds: float) -> None:
        """Stops at each timer on the way, since what one does may set the next."""
        _check_range("seconds", seconds, MAX_TTL // 1000)
        await self._host.catch_up()
        await self._host.paged_in()
        clock, scheduler = self._host.node.clock, self._host.node.scheduler
        target = clock.now() + round(seconds * 1000)
        while (due := clock.next_due()) <= target or scheduler.is_busy():
            clock.jump_to(due)
            clock.run_due()
            await asyncio.sleep(0)
            await self._host.paged_in()
        clock.jump_to(target)
        clock.on_earlier()
        self._host.notify()

    # Faults.

    def drop_connections(self, code: int | None, reason: str) -> int:
        """Without a code, the sockets are just closed."""
        error = None if code is None else _failure(code, reason)
        sessions = self._host.node.sessions()
        for client in list(self._host.node.clients):
            if error:
                client.disconnect(error)
            else:
                client.abort()
        return len(sessions)

    def block(self, reason: str | None) -> None:
        self._host.node.set_alarm(ALARM, reason)

    def nack_next(self, count: int) -> None:
        _check_range("count", count, 2**31)
        self._nacks = count

    def redeliver(self, vhost: str, name: str | None) -> int:
        vhosts = self._host.node.vhosts
        queue = None if name is None else vhosts[vhost].queue(name)
        holders = [holder for each in vhosts.values() for holder in each.holders]
        return sum(holder.redeliver(queue) for holder in holders)

    async def reset(self) -> list[Ticket]:
        """Connections, consumers and topology stay, for an application that sets them up once."""
        self._nacks = 0
        self.block(None)
        for vhost in self._host.node.vhosts.values():
            vhost.keyspace.pause.end()
        # What blocked publishers have sent, and what is on its way from the disk, must go too.
        await self.advance(0)
        for vhost in self._host.node.vhosts.values():
            for annex in vhost.annexes.values():
                annex.clear()
            for queue in vhost.queues.values():
                queue.clear()
            for holder in list(vhost.holders):
                holder.purge()
            for exchange in vhost.exchanges.values():
                if exchange.delayed:
                    exchange.delayed.clear()
            vhost.flush_keys()
            vhost.keyspace.notifier.letters = vhost.commons.tuning.keyspace_events
            vhost.router.unroutable.clear()
            vhost.history.clear()
        self.all, self.unroutable = Recording(), Recording()
        self.forget_journeys()
        return self._host.node.pending()

    def report(self) -> str:
        return report(self._host.node, self.all.items, self.unroutable.items)


def _check_range(name: str, value: float, highest: float) -> None:
    if not 0 <= value <= highest:
        raise PreconditionFailed(f"{name} must be from 0 to {highest}")


def _failure(code: int, reason: str) -> BrokerError:
    if not 200 <= code <= 599:
        raise PreconditionFailed("code must be an AMQP reply code, from 200 to 599")
    known = {kind.code: kind for kind in ConnectionFailure.__subclasses__()}
    error = known.get(code, ConnectionForced)(reason)
    error.code = code
    return error
