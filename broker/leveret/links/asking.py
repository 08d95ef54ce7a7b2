"""Requests that may be refused, each on a line of its own."""

from typing import Any

from leveret.links.ends import NOT_FOUND, End, LinkError
from leveret.protocols.amqp.codec import Method


async def ask(end: End, method: Method, **fields: Any) -> list[Any]:
    line = await end.open_line()
    answer = await line.call(method, **fields)
    await line.close()
    return answer


async def exists(end: End, declare: Method, **name: Any) -> bool:
    try:
        await ask(end, declare, passive=True, **name)
    except LinkError as error:
        if error.code != NOT_FOUND:
            raise
        return False
    return True
