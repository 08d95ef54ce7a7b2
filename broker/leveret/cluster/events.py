"""Sends this node's events to the node that has the event exchange."""

import asyncio

from leveret.cluster.hop import Note
from leveret.cluster.membership import Membership
from leveret.core.base.errors import Unreachable
from leveret.core.base.message import Message, build_address
from leveret.core.base.properties import Properties
from leveret.core.base.summed import SummedLog
from leveret.core.events.hub import EVENT_EXCHANGE
from leveret.core.node import Node

MAX_WAITING_BYTES = 16 * 1024 * 1024
PAUSE_SECONDS = 0.1  # Between batches, since each takes a connection.


class EventRelay:
    """At most once, and in order."""

    def __init__(self, node: Node, cluster: Membership) -> None:
        self._events = node.events
        self._cluster = cluster
        self._waiting: list[Message] = []
        self._size = 0
        self._task: asyncio.Task[None] | None = None
        self._losses = SummedLog(node.clock, "losses of events")
        node.events.send_away = self._add
        cluster.answerers["events"] = self._answer

    def stop(self) -> None:
        self._events.send_away = None
        if self._task:
            self._task.cancel()

    def _add(self, event: Message) -> None:
        if self._size > MAX_WAITING_BYTES:
            self._losses.warn("an event is lost, since too many wait for another node")
            return
        self._waiting.append(event)
        self._size += event.weight()
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._send_all())

    async def _send_all(self) -> None:
        while self._waiting:
            batch, self._waiting, self._size = self._waiting, [], 0
            try:
                await self._send(batch)
            except Unreachable as error:
                self._losses.warn(f"events are lost: {str(error)!r}")
            await asyncio.sleep(PAUSE_SECONDS)

    async def _send(self, batch: list[Message]) -> None:
        vhost = self._events.vhost_name
        if vhost is not None and (owner := await self._cluster.locate(vhost, take=False)):
            rows = [(each.address.key, each.properties.raw.hex()) for each in batch]
            await self._cluster.ask(owner, "events", {"events": rows})
        else:
            for event in batch:
                self._events.publish(event)

    async def _answer(self, note: Note) -> Note:
        for key, raw in note["events"]:
            address = build_address(EVENT_EXCHANGE, key)
            self._events.publish(Message(address, Properties(bytes.fromhex(raw)), b""))
        return {}
