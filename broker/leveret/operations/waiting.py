"""Waits for the store on behalf of an operator, who is told if it takes too long."""

import asyncio
from collections.abc import Callable, Iterable

from leveret.core.base.errors import NotStored
from leveret.core.log.ticket import Ticket

STORE_SECONDS = 30
_NOT_STORED = "the change may not have been stored"


async def stored(tickets: Iterable[Ticket | None]) -> None:
    """Raises NotStored."""
    for ticket in dict.fromkeys(tickets):
        if ticket is not None and ticket.is_pending():
            await _called_back(ticket.when_done, _NOT_STORED)
        if ticket is not None and ticket.lost:
            raise NotStored(_NOT_STORED)


async def paged_in(ask: Callable[[Callable[[], None]], None]) -> None:
    await _called_back(ask, f"the store has not answered in {STORE_SECONDS} s")


async def _called_back(ask: Callable[[Callable[[], None]], None], complaint: str) -> None:
    done = asyncio.Event()
    ask(done.set)
    try:
        async with asyncio.timeout(STORE_SECONDS):
            await done.wait()
    except TimeoutError:
        raise NotStored(complaint) from None
