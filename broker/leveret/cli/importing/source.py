"""The broker that is taken over: its management API, and AMQP connections to its vhosts."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from pamqp.commands import Queue

from leveret.cli.importing.address import SourceAddress
from leveret.cli.importing.calls import Calls
from leveret.core.base.table import Table
from leveret.core.base.text import unique_name
from leveret.links.dialling import dial
from leveret.links.ends import End, Line, LinkError
from leveret.operations.entities import Json

LOCK_QUEUE = "leveret.import.lock"
NOT_FOUND, LOCKED = 404, 405
CLOSE_SECONDS = 10


class QueueName(NamedTuple):
    vhost: str
    name: str

    def __str__(self) -> str:
        return f"'{self.name}' in vhost '{self.vhost}'"


class Depth(NamedTuple):
    ready: int
    consumers: int


def queue_name(row: Json) -> QueueName:
    return QueueName(row["vhost"], row["name"])


async def depth_of(line: Line, queue: str) -> Depth:
    """Exact, where the management API is some seconds behind."""
    return Depth(*(await line.call(Queue.Declare, queue=queue, passive=True))[1:])


class OldBroker:
    def __init__(self, address: SourceAddress, *, locks: bool) -> None:
        self.address = address
        self.api = Calls(address.http_url())
        self.own_name = unique_name("leveret import ")  # Of its connections.
        self.locks = locks
        self._ends: dict[str, list[End]] = defaultdict(list)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._were_locked: set[str] = set()

    async def queues(self) -> dict[QueueName, Json]:
        rows = await self.api.get("queues", disable_stats="false", enable_queue_totals="true")
        return {queue_name(row): row for row in rows if row["name"] != LOCK_QUEUE}

    def connections(self) -> int:
        return sum(map(len, self._ends.values()))

    async def depth(self, queue: QueueName) -> Depth:
        async with self.line(queue.vhost) as line:
            return await depth_of(line, queue.name)

    @asynccontextmanager
    async def line(self, vhost: str) -> AsyncIterator[Line]:
        async with self._turns[vhost]:
            line = await (await self._end_with_room(vhost)).open_line()
        try:
            yield line
        finally:
            line.hold(False)
            with suppress(LinkError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await line.close()

    async def close(self) -> None:
        self.api.close()
        await asyncio.gather(*(end.close() for ends in self._ends.values() for end in ends))

    async def _end_with_room(self, vhost: str) -> End:
        ends = self._ends[vhost]
        if any(end.failure for end in ends):  # The lock may have gone with it.
            while ends:
                await ends.pop().close()
        for end in ends:
            if len(end.lines) <= getattr(end, "channel_max", 0):
                return end
        end = await dial(self.address.amqp_uri(vhost), self.own_name)
        try:
            if self.locks and not ends:
                await self._lock(end)
        except BaseException:
            await end.close()
            raise
        ends.append(end)
        return end

    async def _lock(self, end: End) -> None:
        """While an earlier run holds messages, even a dead run, later ones would overtake them."""
        line = await end.open_line()
        classic = Table.of({"x-queue-type": "classic"})
        try:
            await line.call(Queue.Declare, queue=LOCK_QUEUE, exclusive=True, arguments=classic)
            await line.close()
        except LinkError as error:
            end.require_open()
            if error.code == LOCKED:  # Any other means that it may not declare, and does without.
                self._were_locked.add(end.vhost)
                raise end.error(f"another import is at work in vhost '{end.vhost}'") from None
        if end.vhost in self._were_locked:
            self._were_locked.remove(end.vhost)
            await asyncio.sleep(1)  # Its lock may go just before its messages come back.
