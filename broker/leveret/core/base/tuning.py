"""The numbers and choices that an operator may change. Times are in milliseconds unless named."""

from dataclasses import dataclass

MECHANISMS = ("PLAIN", "AMQPLAIN", "ANONYMOUS", "EXTERNAL")
MAX_UNCOMMITTED = 256 * 1024 * 1024
LARGEST_MAX_MESSAGE_SIZE = 512 * 1024 * 1024


@dataclass
class Tuning:
    heartbeat_seconds: int = 60
    frame_max: int = 131_072
    channel_max: int = 2047
    connection_max: int = 100_000
    consumer_max_per_channel: int = 100_000
    handshake_timeout: int = 10_000
    consumer_timeout: int = 30 * 60 * 1000
    max_message_size: int = 16 * 1024 * 1024
    max_objects: int = 1_000_000  # Of a vhost's queues, its exchanges, and an exchange's bindings.
    default_queue_type: str = "classic"
    loopback_users: frozenset[str] = frozenset({"guest"})
    auth_mechanisms: tuple[str, ...] = ("PLAIN", "AMQPLAIN", "ANONYMOUS")
    anonymous_login: tuple[str, str] | None = ("guest", "guest")
    certificate_login_from: str = "distinguished_name"
    password_algorithm: str = "sha256"

    def max_uncommitted(self) -> int:
        return max(MAX_UNCOMMITTED, 2 * self.max_message_size)
