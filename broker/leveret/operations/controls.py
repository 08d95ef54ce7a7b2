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
from leveret.core.routing.observer import Observer
from leveret.operations.explain import explain

RECORD_COUNT = 10_000
RECORD_BYTES = 64 * 1024 * 1024
MAX_WAIT_SECONDS = 3600
REPORTED = 5
REPORTED_LINES = 50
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
        self.items: deque[tuple[str, Message]] = deque()
        self._weight = 0

    def add(self, vhost: str, message: Message) -> None:
        self.items.append((vhost, message))
        self._weight += message.weight()
        while len(self.items) > RECORD_COUNT or self._weight > RECORD_BYTES:
            self._weight -= self.items.popleft()[1].weight()


class Controls(Observer):
    def __init__(self, host: Stage) -> None:
        self._host = host
        self.all = Recording()
        self.unroutable = Recording()
        self._nacks = 0

    # The node tells these two of every publish.

    def published(self, vhost: str, message: Message, routed: bool) -> None:
        self.all.add(vhost, message)
        if not routed:
            self.unroutable.add(vhost, message)

    def refuses(self, message: Message) -> bool:
        refused, self._nacks = self._nacks > 0, max(0, self._nacks - 1)
        return refused

    # Waiting. Both raise TimeoutError with a report.

    async def wait_for(self, vhost: str, name: str, count: int, timeout: float) -> Queue:
        queues = self._host.node.vhosts[vhost].queues

        def arrived() -> bool:
            return name in queues and queues[name].ready >= count

        await self._until(arrived, timeout, f"{count} ready in queue {name!r}")
        return queues[name]

    async def wait_until_idle(self, timeout: float) -> None:
        def idle() -> bool:
            return not any(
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

    def reset(self) -> list[Ticket]:
        """Connections, consumers and topology stay, for an application that sets them up once."""
        for vhost in self._host.node.vhosts.values():
            for queue in vhost.queues.values():
                queue.clear()
            for exchange in vhost.exchanges.values():
                if exchange.delayed:
                    exchange.delayed.clear()
            vhost.flush_keys()
            vhost.router.unroutable.clear()
        self.all, self.unroutable, self._nacks = Recording(), Recording(), 0
        self.block(None)
        return self._host.node.pending()

    # Telling.

    def report(self) -> str:
        node = self._host.node
        sections = {
            "queues": [
                f"{queue.name}: {queue.ready} ready, {queue.unacked} unacked, "
                f"{len(queue.consumers)} consumers"
                for queue in node.queues()
            ],
            "bindings": [
                f"{exchange.name} ({exchange.type}) -> {each.destination.name} on {each.key!r}"
                for vhost in node.vhosts.values()
                for exchange in vhost.exchanges.values()
                for each in exchange.live_bindings()
            ],
            "alarms": list(node.alarms.values()),
            "last published": [
                _summary(message) for _, message in list(self.all.items)[-REPORTED:]
            ],
            "last unroutable": [
                line
                for vhost, message in list(self.unroutable.items)[-REPORTED:]
                if vhost in node.vhosts
                for line in [
                    _summary(message),
                    *str(explain(node.vhosts[vhost], message)).split("\n")[1:],
                ]
            ],
        }
        lines = []
        for title, rows in sections.items():
            if rows or title == "queues":
                lines += [f"{title}:", *(f"  {row}" for row in rows[:REPORTED_LINES] or ["none"])]
            if len(rows) > REPORTED_LINES:
                lines.append(f"  and {len(rows) - REPORTED_LINES} more")
        return "\n".join(lines)


def _summary(message: Message) -> str:
    address = message.address
    return f"exchange {address.exchange!r}, key {address.key!r}: {message.body[:80]!r}"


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
