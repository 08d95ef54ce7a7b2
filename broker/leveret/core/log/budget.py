"""How much of their backlogs a broker's queues, lists and streams may hold in memory."""

from collections import OrderedDict
from typing import Final

from leveret.core.log.changes import Indexed

POOL_BYTES: Final = 48 * 1024 * 1024
CACHE_BYTES: Final = 16 * 1024 * 1024


class Page(Indexed):
    """Part of a list or stream that the log has too."""

    def evict(self) -> None:
        raise NotImplementedError


class Budget:
    """Queues borrow from a pool and repay it. Pages stay until newer ones push them out."""

    def __init__(self) -> None:
        self.free = POOL_BYTES
        self.cache_limit = CACHE_BYTES
        self._pages: OrderedDict[Page, int] = OrderedDict()
        self._cached = 0

    def borrow(self, size: int) -> bool:
        if size > self.free:
            return False
        self.free -= size
        return True

    def repay(self, size: int) -> None:
        self.free += size

    def cache(self, page: Page, weight: int) -> None:
        self.uncache(page)
        while self._cached and self._cached + weight > self.cache_limit:
            oldest, freed = self._pages.popitem(last=False)
            self._cached -= freed
            oldest.evict()
        self._pages[page] = weight
        self._cached += weight

    def uncache(self, page: Page) -> None:
        self._cached -= self._pages.pop(page, 0)
