"""Everything that a broker is started with."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from leveret.core.base.errors import StartupError
from leveret.core.base.tuning import Tuning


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
class Tls:
    certfile: str = ""
    keyfile: str = ""
    cacertfile: str = ""
    password: str = field(default="", repr=False)
    verify: bool = False
    fail_if_no_peer_cert: bool = False
    versions: list[str] = field(default_factory=list)


@dataclass
class Config:
    host: str | None = None  # None means loopback, over IPv4 and IPv6.
    # By RabbitMQ's names: amqp, amqp/ssl, http, https and http/prometheus. Ours: resp.
    listeners: dict[str, list[Endpoint]] = field(default_factory=dict)
    tls: dict[str, Tls] = field(default_factory=lambda: {"amqp/ssl": Tls(), "https": Tls()})
    backlog: int = 1024
    farewell_seconds: float = 0.5  # For clients to answer connection.close at a stop.
    data_dir: Path | None = None
    store_url: str | None = field(default=None, repr=False)
    peer_address: Endpoint = field(default=Endpoint(0))
    peer_tls: bool = False
    control_dir: Path | None = None
    pid_file: Path | None = None
    files: list[Path] = field(default_factory=list)
    definitions: list[Path | dict[str, Any]] = field(default_factory=list)
    embedded: bool = False  # If so, the default user is made whatever the definitions say.
    redis_vhost: str | None = None
    test_controls: bool = False
    tuning: Tuning = field(default_factory=Tuning)
    memory_watermark: Amount = field(default=Amount(share=0.6))
    total_memory: int | None = None
    disk_free_limit: Amount = field(default=Amount(absolute=50_000_000))
    default_user: str = "guest"
    default_password: str = field(default="guest", repr=False)
    default_vhost: str = "/"
    default_tags: list[str] = field(default_factory=lambda: ["administrator"])
    default_permissions: list[str] = field(default_factory=lambda: [".*", ".*", ".*"])
    node_name: str = "rabbit@localhost"
    names_node: bool = False  # Otherwise a node in a cluster adds its port to the name.
    cluster_name: str | None = None
    path_prefix: str = ""
    per_object_metrics: bool = False
    log_level: str = "info"
    warnings: list[str] = field(default_factory=list)

    def vhost_for_redis(self) -> str:
        return self.redis_vhost or self.default_vhost

    def join_cluster(self, url: str, peer_address: str | None) -> None:
        require_postgres()
        self.store_url = url
        if self.peer_tls:
            self.tls["clustering"] = self.tls["amqp/ssl"]
        try:
            parts = urlsplit(f"//{peer_address or ''}")
            self.peer_address = Endpoint(parts.port or 0, parts.hostname)
        except ValueError:
            raise StartupError(
                f"--peer-address must be HOST or HOST:PORT, not {peer_address!r}"
            ) from None

    def override_listeners(self, host: str | None, ports: dict[str, int | None]) -> None:
        """Apply flags, which beat whatever files and variables have set."""
        for protocol, port in ports.items():
            if port is not None:
                first = next(iter(self.listeners.get(protocol, [])), Endpoint(port))
                self.listeners[protocol] = [first._replace(port=port)]
        if host:
            self.host = host
            for endpoints in self.listeners.values():
                endpoints[:] = dict.fromkeys(Endpoint(each.port) for each in endpoints)


def require_postgres() -> None:
    if find_spec("psycopg") is None:
        raise StartupError("PostgreSQL needs psycopg: install Leveret with the extra [postgres]")
