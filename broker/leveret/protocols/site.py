"""What a server gives each of its connections."""

from dataclasses import dataclass

from leveret.config.model import Config
from leveret.core.node import Node
from leveret.login.logins import Logins
from leveret.net.outbox import Flusher


@dataclass(frozen=True)
class Site:
    config: Config
    node: Node
    flusher: Flusher
    logins: Logins
