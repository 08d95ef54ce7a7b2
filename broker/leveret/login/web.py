"""What the back ends that speak HTTP share."""

import asyncio

import aiohttp


async def body_within(limit: int, response: aiohttp.ClientResponse) -> bytes | None:
    """None if it has more bytes than that, of which no more are read."""
    try:
        await response.content.readexactly(limit + 1)
    except asyncio.IncompleteReadError as whole:
        return whole.partial
    return None
