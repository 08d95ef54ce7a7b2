"""The performatives that the far end has sent, for whoever waits for an answer."""

from asyncio import Event
from collections import deque
from collections.abc import Callable
from typing import Any

from leveret.core.amqp1.kinds import Malformed
from leveret.links.ends import End
from leveret.protocols.amqp1.composites import Composite

MAX_UNASKED = 4


class PerformativeInbox:
    """Each wait raises LinkError if the connection ends."""

    def __init__(self, end: End) -> None:
        self.news = Event()  # Set after each read, and at the end.
        self._end = end
        self._unread: deque[Composite] = deque()

    def add(self, performative: Composite) -> None:
        if len(self._unread) == MAX_UNASKED:
            raise Malformed(f"{performative.title} answers nothing")
        self._unread.append(performative)

    async def expect(self, kind: type[Composite]) -> Any:
        """The next one, which must be of this kind."""
        await self.wait_until(lambda: len(self._unread) > 0)
        performative = self._unread.popleft()
        if type(performative) is not kind:
            raise self._end.error(f"it has sent {performative.title} in place of {kind.title}")
        return performative

    async def wait_until(self, is_done: Callable[[], bool]) -> None:
        while self._end.failure is None and not is_done():
            self.news.clear()
            await self.news.wait()
        self._end.require_open()
