"""AMQP URIs, with RabbitMQ's query parameters. No error repeats one, as it may hold a password."""

import re
from dataclasses import dataclass, field, replace
from urllib.parse import unquote, urlsplit

from leveret.config.tls import Tls
from leveret.core.auth.identity import Identity
from leveret.core.auth.rights import Rights
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.uris import without_secrets
from leveret.core.node import Node
from leveret.core.parameters import NotOffered
from leveret.operations.fields import Fields, checked_name
from leveret.protocols.amqp.frames import MIN_FRAME_MAX

MAX_URIS = 100
MECHANISMS = ("plain", "amqplain", "external", "anonymous")
_PORTS = {"amqp": 5672, "amqps": 5671}
_OPTIONS = ("heartbeat", "connection_timeout", "channel_max", "frame_max", "auth_mechanism")
_AMQP1_OPTIONS = (
    "sasl", "hostname", "container_id", "idle_time_out", "max_frame_size", "connection_timeout",
)  # fmt: skip
_TLS_FILES = ("cacertfile", "certfile", "keyfile")
_TLS_OPTIONS = (*_TLS_FILES, "password", "verify", "server_name_indication")


@dataclass(frozen=True)
class AmqpUri:
    shown: str  # Without its credentials and its query.
    host: str | None  # None means this broker, without a socket.
    port: int = 5672
    vhost: str = "/"
    user: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: Tls | None = None
    server_name: str | None = None  # If not the host. "" means that none is sent or checked.
    mechanism: str = "plain"
    heartbeat: int = 10
    connection_timeout: int = 60_000
    channel_max: int = 0
    frame_max: int = 0
    ignored: tuple[str, ...] = ()  # Query parameters that have no effect.
    # Only for AMQP 1.0.
    is_amqp1: bool = False
    hostname: str = ""
    container_id: str = ""
    idle_time_out: int = 0


def parse_uris(
    value: object, key: str, default_vhost: str = "/", *, amqp1: bool = False
) -> list[AmqpUri]:
    """One URI or a list of them, as the parameter `key` holds. Raises PreconditionFailed."""
    texts = value if isinstance(value, list) else [value]
    if not 0 < len(texts) <= MAX_URIS or not all(isinstance(text, str) for text in texts):
        raise PreconditionFailed(f"'{key}' must be a URI, or a list of 1 to {MAX_URIS} of them")
    try:
        return [parse_uri(str(text), default_vhost, amqp1=amqp1) for text in texts]
    except PreconditionFailed as error:
        raise type(error)(f"'{key}' is not a valid URI: {error}") from None


def parse_uri(text: str, default_vhost: str = "/", *, amqp1: bool = False) -> AmqpUri:
    if not re.fullmatch(r"(?i)amqps?://[^\x00-\x1f\ud800-\udfff]*", text):
        raise PreconditionFailed("it must be one line that begins with amqp:// or amqps://")
    try:
        parts = urlsplit(text.replace("#", "%23"))
        host, port = parts.hostname, parts.port
    except ValueError:
        raise PreconditionFailed(
            "its host or port is malformed. In a password, write / as %2F and ? as %3F"
        ) from None
    if host is None and (port is not None or parts.scheme == "amqps"):
        raise PreconditionFailed("a port or TLS needs a host")
    # What follows a slash in a password would pass for a vhost, and be shown.
    if "/" in parts.path[1:] or ("@" in parts.path and (parts.netloc or ":" in parts.path)):
        raise NotOffered("in a vhost or a password, write / as %2F and @ as %40")
    if "password=" in parts.path.lower():
        raise NotOffered("its options must begin with ?")
    pairs = [pair.partition("=") for pair in parts.query.split("&") if pair]
    query = Fields({name: unquote(value) for name, _, value in reversed(pairs)})
    may_be_password = "@" in parts.query and "@" not in parts.netloc and ":" in parts.netloc
    if may_be_password or not all(re.fullmatch(r"\w+", name) for name in query.values):
        raise NotOffered("its query is unclear. In a password, write ? as %3F and @ as %40")
    is_secure, server_name = parts.scheme == "amqps", query.values.get("server_name_indication")
    options = _AMQP1_OPTIONS if amqp1 else _OPTIONS
    known = () if host is None else options + (_TLS_OPTIONS if is_secure else ())
    uri = AmqpUri(
        shown=str(without_secrets(text)),
        host=host and unquote(host),
        port=_PORTS[parts.scheme] if port is None else port,
        vhost=checked_name(unquote(parts.path[1:]) or default_vhost, "its vhost"),
        user=unquote(parts.username) if parts.username else None,
        password=None if parts.password is None else unquote(parts.password),
        tls=_tls(query) if is_secure else None,
        server_name="" if server_name == "disable" else server_name,
        connection_timeout=_within(query, "connection_timeout", 60_000, 1, 3_600_000),
        ignored=tuple(name for name in query.values if name not in known),
    )
    return _for_amqp1(uri, query) if amqp1 else _for_0_9_1(uri, query)


def _for_0_9_1(uri: AmqpUri, query: Fields) -> AmqpUri:
    return replace(
        uri,
        mechanism=_choice(query, "auth_mechanism", MECHANISMS, "plain"),
        heartbeat=_within(query, "heartbeat", 10, 0, 2**16 - 1),
        channel_max=_within(query, "channel_max", 0, 0, 2**16 - 1),
        frame_max=_within(query, "frame_max", 0, MIN_FRAME_MAX, 2**31),
    )


def _for_amqp1(uri: AmqpUri, query: Fields) -> AmqpUri:
    if uri.host is None:
        raise NotOffered("AMQP 1.0 needs a host")
    usual = "anon" if uri.user is None else "plain"
    sasl = _choice(query, "sasl", ("anon", "plain", "external", "none"), usual)
    sasl = usual if sasl == "none" else sasl  # As on RabbitMQ.
    if sasl == "plain" and uri.user is None:
        raise NotOffered("sasl=plain needs a user and a password")
    return replace(
        uri,
        is_amqp1=True,
        mechanism="anonymous" if sasl == "anon" else sasl,
        hostname=query.name("hostname", uri.host if uri.vhost == "/" else f"vhost:{uri.vhost}"),
        container_id=query.name("container_id", ""),
        idle_time_out=_within(query, "idle_time_out", 10_000, 0, 2**32 - 1),
        frame_max=_within(query, "max_frame_size", 0, 512, 2**31),
    )


def _choice(query: Fields, key: str, choices: tuple[str, ...], default: str) -> str:
    try:
        return query.choice(key, choices, default)
    except PreconditionFailed as error:
        raise NotOffered(str(error)) from None


def _within(query: Fields, key: str, default: int, lowest: int, highest: int) -> int:
    number = query.integer(key, default)
    if number != default and not lowest <= number <= highest:
        raise NotOffered(f"'{key}' must be from {lowest} to {highest}")
    return number


def _tls(query: Fields) -> Tls:
    verify = query.choice("verify", ("verify_peer", "verify_none"), "verify_peer")
    cacertfile, certfile, keyfile = (query.text(key, "") for key in _TLS_FILES)
    password = query.text("password", "")
    return Tls(certfile, keyfile, cacertfile, password=password, verify=verify == "verify_peer")


def check_uris(uris: list[AmqpUri], node: Node, user: Identity | None) -> list[str]:
    """Whoever defines a link must have access to each vhost that it enters without a socket.

    Returns warnings.
    """
    for uri in uris:
        if user is not None and uri.host is None and not _may_enter(node, user, uri.vhost):
            raise PreconditionFailed(f'user "{user.name}" may not connect to vhost "{uri.vhost}"')
    return [f"ignoring {name!r} in a URI" for uri in uris for name in uri.ignored]


def _may_enter(node: Node, user: Identity, vhost_name: str) -> bool:
    """Only the node that serves a vhost knows its permissions."""
    vhost = node.vhosts.get(vhost_name)
    if vhost is None:
        return node.is_clustered and "administrator" in user.tags
    return Rights(node.court, vhost.access, vhost.name, user).may_enter("")
