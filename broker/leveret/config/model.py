"""Everything that a broker is started with."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from leveret.core.tuning import Tuning


class Endpoint(NamedTuple):
    port: int
    host: str | None = None  # None means the broker's own `host`.


class Amount(NamedTuple):
    """A number of bytes, or a share of the machine's memory."""

    absolute: int = 0
    share: float = 0.0

    def of(self, memory: int) -> int:
        return self.absolute + int(self.share * memory)


@dataclass
class Config:
    host: str | None = None  # None means loopback, over IPv4 and IPv6.
    listeners: dict[str, list[Endpoint]] = field(default_factory=lambda: {"amqp": [Endpoint(5672)]})
    backlog: int = 1024
    data_dir: Path | None = None
    tuning: Tuning = field(default_factory=Tuning)
    memory_watermark: Amount = field(default=Amount(share=0.6))
    disk_free_limit: Amount = field(default=Amount(absolute=50_000_000))
    default_user: str = "guest"
    default_password: str = field(default="guest", repr=False)
    default_vhost: str = "/"
    default_tags: list[str] = field(default_factory=lambda: ["administrator"])
    default_permissions: list[str] = field(default_factory=lambda: [".*", ".*", ".*"])
