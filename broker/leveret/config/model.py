"""Everything that a broker is started with."""

from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from leveret.config.logins import LoginSettings
from leveret.config.tls import Tls
from leveret.core.base.errors import StartupError
from leveret.core.base.tuning import UNLIMITED, Tuning


class Endpoint(NamedTuple):
    port: int
    host: str | None = None  # None means the broker's own `host`.


class Amount(NamedTuple):
    """A number of bytes, or a share of the machine's memory."""

    absolute: int = 0
    share: float = 0.0

    def of(self, memory: int) -> int:
        return self.absolute + int(self.share * memory)


class StaticShovel(NamedTuple):
    file: str
    name: str
    settings: object  # Erlang's terms.


class Download(NamedTuple):
    url: str
    tls: Tls


@dataclass
class HttpListener:
    compress: bool = False
    idle_timeout: int = 60_000


@dataclass
class Http:
    """The management API and the metrics."""

    listeners: dict[str, HttpListener] = field(default_factory=dict)
    path_prefix: str = ""
    max_body_size: int = 64 * 1024 * 1024
    headers: dict[str, str] = field(default_factory=dict)
    cors_origins: list[str] = field(default_factory=list)
    cors_max_age: int = 1800
    session_minutes: int | None = None
    access_log_dir: Path | None = None
    disable_stats: bool = False
    enable_queue_totals: bool = False
    rates_mode: str = "basic"
    # For how many seconds samples are kept, and how many seconds apart.
    retention: dict[str, dict[int, int]] = field(
        default_factory=lambda: {
            "global": {605: 5, 3660: 60, 29400: 600, 86400: 1800},
            "basic": {605: 5, 3600: 60},
            "detailed": {605: 5},
        }
    )
    disable_basic_auth: bool = False
    operator_policies_locked: bool = False
    metrics_path: str = "/metrics"
    metrics_need_login: bool = False
    per_object_metrics: bool = False


@dataclass
class MqttSettings:
    vhost: str = "/"
    exchange: str = "amq.topic"
    allow_anonymous: bool = True
    ignore_colons: bool = False
    disconnect_on_unauthorized: bool = True
    certificate_login: bool = False
    # Where in its certificate a client's id must be, if anywhere.
    client_id_from: str = ""
    certificate_name_type: str = "dns"
    certificate_name_index: int = 0
    login_timeout: int = 0  # Without one, that of every handshake holds.
    max_first_packet: int = 64 * 1024
    max_packet: int = 16 * 1024 * 1024
    max_session_expiry: int = 86400
    max_aliases: int = 16
    max_qos0_backlog: int = 100_000
    prefetch: int = 10
    queue_type: str = "classic"
    retains: bool = True
    sparkplug: bool = False
    stamps_client_id: bool = False


@dataclass
class StreamSettings:
    """The stream protocol. An advertised host or port that is not set is empty, or 0."""

    frame_max: int = 1024 * 1024
    heartbeat: int = 60
    advertised_host: str = ""
    advertised_tls_host: str = ""
    advertised_port: int = 0
    advertised_tls_port: int = 0


@dataclass
class StompSettings:
    default_user: str = "guest"  # If it is empty, every client must log in.
    default_password: str = field(default="guest", repr=False)
    default_vhost: str = "/"
    topic_exchange: str = "amq.topic"
    nack_requeues: bool = True
    hides_server: bool = False
    implicit_connect: bool = False
    certificate_login: bool = False
    login_timeout: int = 10_000
    max_frame_size: int = 4 * 1024 * 1024


@dataclass
class WebSocketSettings:
    path: str = "/ws"
    origins: list[str] = field(default_factory=list)  # With none, any page may connect.
    max_connections: int = UNLIMITED
    compress: bool = True
    max_frame_size: int = UNLIMITED
    idle_timeout: int = 0
    sends_text: bool = False
    use_http_auth: bool = False


def _usual_plugin_listeners() -> dict[str, dict[str, list[Endpoint]]]:
    return {
        "rabbitmq_stream": {"stream": [Endpoint(5552)]},
        "rabbitmq_mqtt": {"mqtt": [Endpoint(1883)]},
        "rabbitmq_stomp": {"stomp": [Endpoint(61613)]},
        "rabbitmq_web_mqtt": {"http/web-mqtt": [Endpoint(15675)]},
        "rabbitmq_web_stomp": {"http/web-stomp": [Endpoint(15674)]},
    }


_WITH_OWN_TLS = (
    "amqp/ssl", "https", "https/prometheus", "https/web-mqtt", "https/web-stomp", "resp/ssl",
)  # fmt: skip


@dataclass
class LogOutput:
    enabled: bool = False
    level: str | None = None  # None means that of the whole log.
    formatter: str = "plaintext"
    time_format: str | None = None
    level_format: str | None = None
    # For JSON. Each field's name in the output, or "-" to leave it out. "*" stands for the rest.
    field_map: dict[str, str] = field(default_factory=dict)
    verbosity_map: dict[str, int] = field(default_factory=dict)  # By level, or "*".


@dataclass
class Logs:
    level: str = "info"
    category_levels: dict[str, str] = field(default_factory=dict)
    console: LogOutput = field(default_factory=lambda: LogOutput(enabled=True))
    stdio: str = "stdout"
    file: LogOutput = field(default_factory=LogOutput)
    folder: Path | None = None
    file_name: str | None = None
    rotation_size: int = 0
    rotation_date: str = ""
    rotation_count: int = 5
    rotation_compress: bool = False
    exchange: LogOutput = field(default_factory=LogOutput)
    syslog: LogOutput = field(default_factory=LogOutput)
    syslog_host: str = "127.0.0.1"
    syslog_port: int = 514
    syslog_identity: str = "rabbitmq"
    syslog_facility: str = "daemon"
    motd_file: Path | None = None


@dataclass
class Config:
    host: str | None = None  # None means loopback, over IPv4 and IPv6.
    # By RabbitMQ's names, such as amqp, amqp/ssl and http/prometheus. Ours: resp and resp/ssl.
    listeners: dict[str, list[Endpoint]] = field(default_factory=dict)
    # Those that each plugin adds when it is on, and the plugins that some key is for.
    plugin_listeners: dict[str, dict[str, list[Endpoint]]] = field(
        default_factory=_usual_plugin_listeners
    )
    configured_plugins: list[str] = field(default_factory=list)
    tls: dict[str, Tls] = field(default_factory=lambda: {name: Tls() for name in _WITH_OWN_TLS})
    proxied: set[str] = field(default_factory=set)  # The listeners that expect a PROXY header.
    tls_handshake_timeout: int = 10_000
    backlog: int = 1024
    socket_options: dict[str, int] = field(default_factory=dict)  # For AMQP, by Erlang's names.
    farewell_seconds: float = 0.5  # For clients to answer connection.close at a stop.
    data_dir: Path | None = None
    refuses_emptied_data: bool = False
    store_url: str | None = field(default=None, repr=False)
    peer_address: Endpoint = field(default=Endpoint(0))
    peer_tls: bool = False
    target_cluster_size: int = 1
    control_dirs: list[Path] = field(default_factory=list)
    pid_file: Path | None = None
    files: list[Path] = field(default_factory=list)
    definitions: list[Path | Download | dict[str, Any]] = field(default_factory=list)
    skip_unchanged_definitions: bool = False
    definitions_hashing: str = "sha256"
    embedded: bool = False  # If so, the default user is made whatever the definitions say.
    redis_vhost: str | None = None
    event_exchange: bool = False
    event_vhost: str | None = None
    static_shovels: list[StaticShovel] = field(default_factory=list, repr=False)
    shovels_predeclared: bool = False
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
    node_tags: dict[str, str] = field(default_factory=dict)
    cluster_name: str | None = None
    cluster_tags: dict[str, str] = field(default_factory=dict)
    product_name: str = "RabbitMQ"
    product_version: str | None = None
    logins: LoginSettings = field(default_factory=LoginSettings)
    mqtt: MqttSettings = field(default_factory=MqttSettings)
    streams: StreamSettings = field(default_factory=StreamSettings)
    stomp: StompSettings = field(default_factory=StompSettings)
    websockets: dict[str, WebSocketSettings] = field(
        default_factory=lambda: {
            "mqtt": WebSocketSettings(),
            "stomp": WebSocketSettings(sends_text=True),
        }
    )
    http: Http = field(default_factory=Http)
    logs: Logs = field(default_factory=Logs)
    warnings: list[str] = field(default_factory=list)

    def log_file(self) -> Path:
        return (self.logs.folder or Path()) / (self.logs.file_name or f"{self.node_name}.log")

    def vhost_for_redis(self) -> str:
        return self.redis_vhost or self.default_vhost

    def vhost_for_events(self) -> str:
        return self.event_vhost or self.default_vhost

    def is_on(self, plugin: str) -> bool:
        return not self.listeners.keys().isdisjoint(self.plugin_listeners[plugin])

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
                self.listeners |= self.plugin_listeners.get(f"rabbitmq_{protocol}", {})
                first = next(iter(self.listeners.get(protocol, [])), Endpoint(port))
                self.listeners[protocol] = [first._replace(port=port)]
        if host:
            self.host = host
            for endpoints in self.listeners.values():
                endpoints[:] = dict.fromkeys(Endpoint(each.port) for each in endpoints)


def require_postgres() -> None:
    if find_spec("psycopg") is None:
        raise StartupError("PostgreSQL needs psycopg: install Leveret with the extra [postgres]")
