"""What operations and the management API need from the server that runs them."""

import socket
from typing import Protocol

from leveret.config.model import Config
from leveret.login.logins import Logins
from leveret.operations.controls import Controls, Stage


class Gauges(Protocol):
    total_memory: int
    memory_limit: int
    disk_limit: int

    def memory_used(self) -> int: ...
    def disk_free(self) -> int: ...
    def check(self) -> None: ...


class Host(Stage, Protocol):
    config: Config
    logins: Logins
    controls: Controls | None
    sockets: dict[str, list[socket.socket]]
    started_at: float

    @property
    def resources(self) -> Gauges: ...

    async def restart(self) -> None: ...
