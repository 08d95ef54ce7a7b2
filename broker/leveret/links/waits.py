"""Does the awaiting for the compiled modules, which must have no coroutines of their own.

From Python 3.12 on, a compiled one raises a DeprecationWarning when it is cancelled.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress

from pamqp.commands import Channel, Confirm

from leveret.links.ends import HUNG_UP, End, Line, LinkError

# Each is begun only when the one before it is done.
Requests = Iterator[Awaitable[object]]


async def one_by_one(requests: Requests) -> None:
    for request in requests:
        await request


async def opened(line: Line) -> Line:
    await line.call(Channel.Open)
    return line


async def confirming(open_line: Callable[[], Awaitable[Line]]) -> Line:
    line = await open_line()
    await line.call(Confirm.Select)
    return line


async def take_leave(end: End, farewell: Requests, seconds: float) -> None:
    try:
        if end.failure is None:
            with suppress(LinkError, TimeoutError):
                async with asyncio.timeout(seconds):
                    await one_by_one(farewell)
    finally:
        end.fail(HUNG_UP)
