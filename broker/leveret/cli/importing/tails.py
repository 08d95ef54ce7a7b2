"""Finds where a stream ends. AMQP 0-9-1 has no call for that, and its count is behind."""

import asyncio
from contextlib import suppress

from pamqp.commands import Basic

from leveret.cli.importing.source import OldBroker, QueueName, depth_of
from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.links.ends import Party
from leveret.links.pump import MAX_PREFETCH
from leveret.operations.intake import OFFSET_HEADER

EMPTY_SECONDS = 1
SLOW_SECONDS = 20


class _Tail(Party):
    def __init__(self) -> None:
        self.end = self.tag = 0
        self.is_heard = asyncio.Event()

    def delivered(self, tag: int, redelivered: bool, message: Message) -> None:
        self.end = 1 + (message.properties.headers().integer(OFFSET_HEADER) or 0)
        self.tag = tag
        self.is_heard.set()


async def end_of(source: OldBroker, stream: QueueName) -> int:
    """The offset after its last message. Raises LinkError."""
    async with source.line(stream.vhost) as line:
        line.party = tail = _Tail()
        count = (await depth_of(line, stream.name)).ready
        await line.call(Basic.Qos, prefetch_count=MAX_PREFETCH)
        last = Table.of({OFFSET_HEADER: "last"})
        await line.call(Basic.Consume, queue=stream.name, arguments=last)
        with suppress(TimeoutError):
            await asyncio.wait_for(tail.is_heard.wait(), SLOW_SECONDS if count else EMPTY_SECONDS)
        # The last chunk is sent in one go, and so comes before this answer.
        await depth_of(line, stream.name)
        if tail.tag:
            line.ack(tail.tag, True)
        elif count:
            raise line.end.error(f"the stream {stream} delivers nothing")
        return tail.end
