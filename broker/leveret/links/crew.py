"""The links of one kind in one vhost."""

import asyncio
from collections.abc import Hashable
from functools import partial
from typing import Generic, TypeVar

from leveret.core.vhost import Vhost
from leveret.links.harbour import Harbour
from leveret.links.link import BrokerLink

L = TypeVar("L", bound=BrokerLink)


class Roster(Generic[L]):
    def __init__(self) -> None:
        self.links: dict[Hashable, L] = {}
        self.leaving: dict[Hashable, asyncio.Task[None]] = {}

    def add(self, key: Hashable, link: L) -> None:
        """It starts once any link that had this key has let go."""
        self.remove(key, for_good=False)
        self.links[key] = link
        link.start(self.leaving.get(key))

    def remove(self, key: Hashable, *, for_good: bool) -> None:
        link = self.links.pop(key, None)
        if link is not None and (task := link.stop(for_good=for_good)):
            self.leaving[key] = task
            task.add_done_callback(partial(self._forget, key))

    def _forget(self, key: Hashable, task: asyncio.Task[None]) -> None:
        if self.leaving.get(key) is task:
            del self.leaving[key]

    def close(self, *, for_good: bool = False) -> None:
        for key in list(self.links):
            self.remove(key, for_good=for_good)


class Crew(Roster[L]):
    """It is made when its vhost first has a parameter for it, and closed when the vhost leaves."""

    def __init__(self, harbour: Harbour, vhost: Vhost) -> None:
        super().__init__()
        self.harbour = harbour
        self.vhost = vhost

    def review(self) -> None:
        """The vhost's parameters are new, or have changed. Add and remove links to match."""
        raise NotImplementedError
