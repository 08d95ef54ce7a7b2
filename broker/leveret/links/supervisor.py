"""Keeps each vhost's links running for as long as this node serves it."""

import asyncio
from typing import Any, TypeVar

from leveret.links.crew import Crew, Roster
from leveret.links.harbour import Harbour
from leveret.links.kinds import KINDS, load
from leveret.links.link import BrokerLink

STOP_SECONDS = 3

L = TypeVar("L", bound=BrokerLink)


class Supervisor:
    def __init__(self, harbour: Harbour) -> None:
        self.harbour = harbour
        self.static: Roster[BrokerLink] = Roster()  # They belong to the node, and to no vhost.
        self._crews: dict[str, dict[str, Crew[Any]]] = {}  # By vhost, and by kind.
        self._leaving: set[asyncio.Task[None]] = set()

    def links(self, kind: type[L]) -> list[L]:
        crews = [self.static, *(crew for each in self._crews.values() for crew in each.values())]
        return [link for crew in crews for link in crew.links.values() if isinstance(link, kind)]

    def review(self, name: str) -> None:
        vhost = self.harbour.node.vhosts.get(name)
        if any(crew.vhost is not vhost for crew in self._crews.get(name, {}).values()):
            self._dismiss(name)
        if vhost is not None and (vhost.parameters.values or name in self._crews):
            crews = self._crews.setdefault(name, {})
            wanted = {KINDS[component].crew for component, _ in vhost.parameters.values}
            for place in wanted - crews.keys():
                crews[place] = load(place)(self.harbour, vhost)
            for crew in crews.values():
                crew.review()

    def _dismiss(self, name: str) -> None:
        for crew in self._crews.pop(name).values():
            self._close(crew, for_good=crew.vhost.is_deleted)

    def _close(self, roster: Roster[Any], *, for_good: bool) -> None:
        roster.close(for_good=for_good)
        for task in roster.leaving.values():
            self._leaving.add(task)
            task.add_done_callback(self._leaving.discard)

    async def stop(self) -> None:
        self._close(self.static, for_good=False)
        for name in list(self._crews):
            self._dismiss(name)
        while self._leaving:
            _, late = await asyncio.wait(self._leaving, timeout=STOP_SECONDS)
            for task in late:
                task.cancel()
