"""Users, their passwords in RabbitMQ's hash format, and what they may do in a vhost."""

import base64
import hashlib
import hmac
import secrets
from dataclasses import dataclass, field
from ipaddress import ip_address

from leveret.core.auth.identity import Identity
from leveret.core.base.text import to_bytes

ALGORITHMS = ("sha256", "sha512", "md5")
_SALT_BYTES = 4


def hash_password(password: str, algorithm: str, salt: bytes | None = None) -> str:
    salt = secrets.token_bytes(_SALT_BYTES) if salt is None else salt
    digest = hashlib.new(algorithm, salt + to_bytes(password)).digest()
    return base64.b64encode(salt + digest).decode()


def is_loopback(host: str) -> bool:
    address = ip_address(host)
    return bool((getattr(address, "ipv4_mapped", None) or address).is_loopback)


@dataclass(frozen=True)
class User:
    name: str
    password_hash: str = field(repr=False)  # Empty if the user cannot log in with a password.
    algorithm: str = "sha256"
    tags: list[str] = field(default_factory=list)
    limits: dict[str, int] = field(default_factory=dict)

    def identity(self) -> Identity:
        return Identity(self.name, tuple(self.tags))

    def has_password(self, password: str) -> bool:
        salt = base64.b64decode(self.password_hash)[:_SALT_BYTES]
        return hmac.compare_digest(
            hash_password(password, self.algorithm, salt), self.password_hash
        )


@dataclass(frozen=True)
class Permission:
    user: str
    configure: str
    write: str
    read: str


@dataclass(frozen=True)
class TopicPermission:
    user: str
    exchange: str
    write: str
    read: str
