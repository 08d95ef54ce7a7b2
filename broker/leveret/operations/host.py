"""What operations and the management API need from the server that runs them."""

import socket
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from leveret.config.model import Config
from leveret.core.node import Node

if TYPE_CHECKING:
    from leveret.operations.controls import Controls


class Gauges(Protocol):
    total_memory: int
    memory_limit: int
    disk_limit: int

    def memory_used(self) -> int: ...
    def disk_free(self) -> int: ...
    def check(self) -> None: ...


class Cluster(Protocol):
    """Nodes go by ids. Whatever waits for one may raise Unreachable."""

    def others(self) -> list[str]: ...
    def vhosts(self) -> list[str]: ...
    async def locate(self, vhost: str, *, take: bool = True) -> str | None: ...
    async def look_again(self) -> None: ...
    async def ask(self, node_id: str, kind: str, note: dict[str, Any]) -> dict[str, Any]: ...
    async def announce(self) -> None: ...
    async def stop(self) -> None: ...


class Host(Protocol):
    config: Config
    node: Node
    controls: "Controls | None"
    cluster: Cluster | None
    sockets: dict[str, list[socket.socket]]
    watchers: list[Callable[[], None]]
    started_at: float

    @property
    def resources(self) -> Gauges: ...

    def notify(self) -> None:
        """Call the watchers."""

    async def stored(self) -> None:
        """Wait until every change so far is on disk."""

    async def paged_in(self) -> None:
        """Wait until no queue is waiting for the disk."""

    async def catch_up(self) -> None:
        """Handle what clients have already sent."""

    async def restart(self) -> None: ...
