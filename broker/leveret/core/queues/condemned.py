"""Rejected entries that wait for their messages to be read, in order to be dead-lettered."""

from collections import deque
from collections.abc import Callable
from itertools import islice
from typing import Final

from leveret.core.base.message import Entry
from leveret.core.log.shelf import ENTRIES_PER_FETCH
from leveret.core.queues.backlog import Backlog

PAGE_BYTES: Final = 1024 * 1024


class Condemned:
    def __init__(self, backlog: Backlog, on_page: Callable[[], None]) -> None:
        self.waiting: deque[tuple[Entry, str]] = deque()
        self._backlog = backlog
        self._on_page = on_page

    def take(self) -> tuple[Entry, str] | None:
        """The first, with its reason. It is still hollow only if the store is damaged."""
        if not self.waiting:
            return None
        first = self.waiting[0][0]
        lane = self._backlog.lane_for(first.message)
        if not first.is_hollow or lane.log.damage:
            return self.waiting.popleft()
        hollow = [
            entry
            for entry, _ in islice(self.waiting, ENTRIES_PER_FETCH)
            if entry.is_hollow and self._backlog.lane_for(entry.message) is lane
        ]
        lane.shelf().fetch(hollow, PAGE_BYTES, lambda _: None, self._on_page)
        return None
