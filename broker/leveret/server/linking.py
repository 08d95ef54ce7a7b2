"""Stands between a node and its links, so that nothing of them is imported until there is one."""

import asyncio
from typing import TYPE_CHECKING

from leveret.core.auth.identity import Identity
from leveret.core.base.errors import PreconditionFailed
from leveret.protocols.site import Site

if TYPE_CHECKING:
    from leveret.links.harbour import Reach
    from leveret.links.shovels.plan import ShovelPlan
    from leveret.links.supervisor import Supervisor


class Linking:
    def __init__(self, site: Site, reach: "Reach | None") -> None:
        """Raises StartupError if a shovel in advanced.config is wrong."""
        self.supervisor: Supervisor | None = None
        self._site = site
        self._reach = reach
        self._is_running = False
        self._changed: set[str] = set()
        self._static: dict[str, ShovelPlan] = {}
        if site.config.static_shovels:
            from leveret.links.shovels.static import read_plans

            self._static = read_plans(site.config.static_shovels)

    def check(self, vhost: str, component: str, value: object, user: Identity | None) -> list[str]:
        from leveret.links.kinds import KINDS, Check, load

        if component not in KINDS:
            raise PreconditionFailed("Leveret does not have this component")
        check: Check = load(KINDS[component].check)
        return check(self._site.node, vhost, value, user)

    def changed(self, vhost: str) -> None:
        """Links follow in the loop's next turn, outside whatever is changing the vhost."""
        if self._is_running and not self._changed:
            asyncio.get_running_loop().call_soon(self._review)
        self._changed.add(vhost)

    def start(self) -> None:
        """Once the listeners are open, since a link may lead to one of them."""
        self._is_running = True
        for name, plan in self._static.items():
            from leveret.links.shovels.shovel import Shovel

            supervisor = self._supervise()
            supervisor.static.add(name, Shovel(supervisor.harbour, None, name, plan))
        self._review()

    async def stop(self) -> None:
        self._is_running = False
        if self.supervisor is not None:
            await self.supervisor.stop()

    def _review(self) -> None:
        changed, self._changed = self._changed, set()
        for name in changed if self._is_running else ():
            vhost = self._site.node.vhosts.get(name)
            if self.supervisor is not None or (vhost is not None and vhost.parameters.values):
                self._supervise().review(name)

    def _supervise(self) -> "Supervisor":
        from leveret.links.harbour import Harbour
        from leveret.links.supervisor import Supervisor

        self.supervisor = self.supervisor or Supervisor(Harbour(self._site, self._reach))
        return self.supervisor
