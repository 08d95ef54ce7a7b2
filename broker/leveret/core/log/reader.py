"""Reads a part of a log ahead of its turn, without changing anything."""

from collections.abc import Callable, Iterator
from heapq import heappop, heappush
from typing import Final

from leveret.core.base.errors import InternalError
from leveret.core.base.message import Entry
from leveret.core.log.log import Log

PAGE_BYTES: Final = 1024 * 1024


class Reader:
    def __init__(self, log: Log, start: int, end: int, page_bytes: int = PAGE_BYTES) -> None:
        self._log = log
        self._start = start
        self._end = end
        self._page_bytes = page_bytes
        self._page: list[Entry] = []

    def steps(self) -> "Iterator[Entry | Reader]":
        """Its entries. When it yields itself, `fill` it before going on."""
        while self._start < self._end:
            yield self
            yield from self.page()

    def page(self) -> list[Entry]:
        """What the last `fill` brought."""
        if self._log.damage and not self._page:
            raise InternalError(self._log.damage)
        return self._page

    def fill(self, done: Callable[[], None]) -> None:
        def receive(entries: list[Entry], end: int) -> None:
            # Those that are not stored yet are the real ones, which may yet be hollowed out.
            self._page = [entry.with_message(entry.message) for entry in entries]
            self._start = end if end > self._start else self._end  # Else it was purged.
            done()

        self._log.read(self._start, self._end, self._page_bytes, receive)


Steps = Iterator[Entry | Reader]


def merge_by_due(sources: list[Steps]) -> Steps:
    heads: list[tuple[int, int, Entry]] = []

    def advance(index: int) -> Steps:
        for step in sources[index]:
            if isinstance(step, Reader):
                yield step
            else:
                heappush(heads, (step.due, index, step))
                return

    for index in range(len(sources)):
        yield from advance(index)
    while heads:
        _, index, entry = heappop(heads)
        yield entry
        yield from advance(index)
