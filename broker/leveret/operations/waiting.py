"""Waits for the store or a back end on behalf of an operator, who is told if it takes too long."""

import asyncio
import inspect
from collections.abc import Awaitable, Callable, Iterable
from typing import TypeVar

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import NotStored
from leveret.core.log.ticket import Ticket

T = TypeVar("T")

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


async def decided(attempt: Callable[[], T | Awaitable[T]]) -> T:
    """Makes the attempt again after each permission that had to be sent for."""
    while True:
        try:
            outcome = attempt()
            return await outcome if inspect.isawaitable(outcome) else outcome
        except Undecided as undecided:
            answered = asyncio.Event()
            undecided.when_over(answered.set)
        await answered.wait()


async def _called_back(ask: Callable[[Callable[[], None]], None], complaint: str) -> None:
    done = asyncio.Event()
    ask(done.set)
    try:
        async with asyncio.timeout(STORE_SECONDS):
            await done.wait()
    except TimeoutError:
        raise NotStored(complaint) from None
