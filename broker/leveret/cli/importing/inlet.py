"""The pump's sink: one queue in Leveret, filled in batches through the management API.

AMQP could not do this. There, a message reaches one given queue only by losing its address.
"""

import asyncio
from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Any

from leveret.cli.api import ApiRefusal, NoAnswer
from leveret.cli.importing.calls import Calls
from leveret.cli.importing.source import NOT_FOUND, QueueName
from leveret.core.base.message import Message
from leveret.links.ends import End, Line, LinkError
from leveret.operations.entities import Json
from leveret.operations.intake import MAX_BATCH, write_parcel
from leveret.protocols.amqp import codec

BATCH_BYTES = 1024 * 1024
RETRY_SECONDS = 0.25
FULL = "its queue in Leveret is full"
REFUSED = 406


class Inlet(Line):
    """It keeps trying, since to give messages back would use up a quorum queue's deliveries."""

    def __init__(
        self, target: Calls, queue: QueueName, origin: str, on_taken: Callable[[int], None]
    ) -> None:
        super().__init__(End("Leveret", queue.vhost), 1)
        self.hindrance: str | None = None
        self.state: Json = {}  # The latest answer.
        self._target, self._queue, self._origin = target, queue, origin
        self._on_taken = on_taken
        self._waiting: deque[Message] = deque()
        self._confirmed = 0
        self._sender: asyncio.Task[None] | None = None

    async def offer(self, messages: list[Message]) -> None:
        """With none, it only learns the queue's state. Raises LinkError."""
        body = {"origin": self._origin, "messages": [write_parcel(each) for each in messages]}
        try:
            self.state = await self._target.post("import", *self._queue, body=body)
        except NoAnswer as error:
            raise self.end.error(error.message) from None
        except ApiRefusal as error:
            code = 0 if error.status >= 500 else NOT_FOUND if error.status == NOT_FOUND else REFUSED
            raise self.end.error(error.message, code) from None

    def request(self, method: codec.Method, values: list[Any]) -> None:
        self.answer([])  # The pump asks only for confirms.

    def has_room(self) -> bool:
        return self.failure is None

    def publish(self, message: Message, mandatory: bool) -> None:
        self._waiting.append(message)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())

    def let_go(self) -> None:
        self._waiting.clear()
        if self._sender:
            self._sender.cancel()

    async def _send_all(self) -> None:
        while self._waiting:
            try:
                await self._send_some()
            except LinkError as error:
                if error.code:
                    return self.fail(error)
                self.hindrance = str(error)
            if self.hindrance:
                await asyncio.sleep(RETRY_SECONDS)
        return None

    async def _send_some(self) -> None:
        batch: list[Message] = []
        size = 0
        for message in islice(self._waiting, MAX_BATCH):
            size += len(message.body) + len(message.properties.raw)
            if batch and size > BATCH_BYTES:
                break
            batch.append(message)
        await self.offer(batch)
        if taken := self.state["taken"]:
            for _ in range(taken):
                self._waiting.popleft()
            self._confirmed += taken
            self._on_taken(taken)
            self.party.confirmed(self._confirmed, True, True)
        if self.state["error"]:
            raise self.end.error(self.state["error"], REFUSED)
        self.hindrance = FULL if taken < len(batch) else None
