"""Where the source is. No error repeats its URL, which may hold a password."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import quote, unquote, urlsplit

import click

from leveret.config.tls import Tls
from leveret.links.uris import AmqpUri
from leveret.operations.entities import Json

# The login ends at the last @, so a password needs no escapes but for %.
_URL = re.compile(r"(?is)(https?://)(?:([^:]*)(?::(.*))?@)?([^@#?\s]+)(?:#[^@]*)?")
CONNECT_MILLISECONDS = 20_000


@dataclass(frozen=True)
class SourceAddress:
    shown: str  # The management URL, without its login.
    host: str
    user: str
    password: str = field(repr=False)
    amqp_port: int
    is_amqps: bool

    def http_url(self) -> str:
        login = ":".join(quote(each, safe="") for each in (self.user, self.password))
        return self.shown.replace("://", f"://{login}@", 1)

    def amqp_uri(self, vhost: str) -> AmqpUri:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return AmqpUri(
            f"{'amqps' if self.is_amqps else 'amqp'}://{host}:{self.amqp_port}",
            self.host, self.amqp_port, vhost, self.user, self.password,
            tls=Tls(verify=True) if self.is_amqps else None,
            connection_timeout=CONNECT_MILLISECONDS,
        )  # fmt: skip

    def as_listed(self, listeners: list[Json]) -> "SourceAddress":
        """The source knows best whether a port has TLS, unless that is mapped to another."""
        kinds = {each["protocol"] for each in listeners if each["port"] == self.amqp_port}
        is_listed = bool(kinds & {"amqp", "amqp/ssl"})
        return replace(self, is_amqps="amqp/ssl" in kinds) if is_listed else self


def parse_address(url: str, amqp_port: int | None) -> SourceAddress:
    try:
        if not (match := _URL.fullmatch(url.strip())):
            raise ValueError
        scheme, user, password, rest = match.groups()
        shown = scheme.lower() + rest.rstrip("/").removesuffix("/api")
        parts = urlsplit(shown)
        if not parts.hostname or parts.port == 0:
            raise ValueError
        url.encode()
    except ValueError:
        raise click.UsageError(
            "the source must be a management URL, as in http://user:password@host:15672"
        ) from None
    if user is None:
        user = password = "guest"
    elif password is None:  # Which keeps it out of the list of processes.
        password = quote(click.prompt("Password", hide_input=True, err=True))
    is_secure = parts.scheme == "https"
    port = amqp_port or (5671 if is_secure else 5672)
    return SourceAddress(shown, parts.hostname, unquote(user), unquote(password), port, is_secure)
