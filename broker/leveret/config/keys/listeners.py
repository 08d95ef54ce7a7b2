"""Ports, sockets and TLS."""

import re
from dataclasses import replace

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.model import Config, Endpoint, HttpListener
from leveret.config.tls import Tls
from leveret.core.keys.notifications import read_letters

_VERIFY = values.one_of("verify_peer", "verify_none")
_VERSIONS = values.one_of("tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3")
CLIENT_TLS_KEYS: Attributes = {
    "certfile": ("certfile", str),
    "keyfile": ("keyfile", str),
    "cacertfile": ("cacertfile", str),
    "password": ("password", str),
    "verify": ("verify", lambda text: _VERIFY(text) == "verify_peer"),
}
_SERVER_TLS_KEYS: Attributes = {
    **CLIENT_TLS_KEYS,
    "dhfile": ("dhfile", str),
    "fail_if_no_peer_cert": ("fail_if_no_peer_cert", values.boolean),
    "depth": ("depth", values.integer(0, 255)),
    "honor_cipher_order": ("honor_cipher_order", values.boolean),
    "client_renegotiation": ("client_renegotiation", values.boolean),
}
_LEFT_TO_OPENSSL = """
    client_renegotiation depth dh dhfile fail_if_no_peer_cert honor_cipher_order honor_ecc_order
    log_alert log_level reuse_sessions secure_renegotiate
"""
_HTTP_KEYS: Attributes = {
    "compress": ("compress", values.boolean),
    "idle_timeout": ("idle_timeout", values.integer(0)),
}
_CONFIG_KEYS: Attributes = {
    "tcp_listen_options.backlog": ("backlog", values.integer(1, 2**31 - 1)),
    "ssl_handshake_timeout": ("tls_handshake_timeout", values.integer(1)),
    "cluster.tls": ("peer_tls", values.boolean),
    "redis.vhost": ("redis_vhost", str),
}
_PROXY_KEYS = {
    "proxy_protocol": ("amqp", "amqp/ssl"),
    "management.proxy_protocol": ("http", "https"),
    "prometheus.proxy_protocol": ("http/prometheus", "https/prometheus"),
    "redis.proxy_protocol": ("resp", "resp/ssl"),
}
_SOCKET_OPTIONS = {
    "keepalive": values.boolean,
    "recbuf": values.integer(0, 2**31 - 1),
    "sndbuf": values.integer(0, 2**31 - 1),
    "tos": values.integer(0, 255),
}


def read(config: Config, given: Given) -> None:
    given.fill(config, _CONFIG_KEYS)
    for name, reader in _SOCKET_OPTIONS.items():
        if (value := given.get(f"tcp_listen_options.{name}", reader)) is not None:
            config.socket_options[name] = int(value)
    for family, protocol in (("listeners.tcp", "amqp"), ("listeners.ssl", "amqp/ssl")):
        read_listeners(config.listeners, given, family, protocol)
    read_tls(config, given, "ssl_options", "amqp/ssl")
    _read_management(config, given)
    _read_prometheus(config, given)
    _read_redis(config, given)
    for key, protocols in _PROXY_KEYS.items():
        read_proxied(config, given, key, *protocols)


def read_proxied(config: Config, given: Given, key: str, *protocols: str) -> None:
    if given.get(key, values.boolean):
        config.proxied.update(protocols)


def read_listeners(
    listeners: dict[str, list[Endpoint]], given: Given, family: str, protocol: str
) -> None:
    endpoints = list(dict.fromkeys(given.each(f"{family}.*", _endpoints).values()))
    # `none` beats the others. A bare port is not RabbitMQ's, but it is plain what it means.
    if (alone := given.get(family, _endpoints)) is not None:
        endpoints = [alone]
    if endpoints:
        listeners[protocol] = [each for group in endpoints for each in group]


def read_whole(given: Given, key: str) -> tuple[Endpoint, ...] | None:
    """A key that gives the address and the port at once, or `none`."""
    return given.get(key, _endpoints)


def _endpoints(text: str) -> tuple[Endpoint, ...]:
    return () if text.lower() == "none" else (values.endpoint(text),)


def _read_management(config: Config, given: Given) -> None:
    """As on RabbitMQ, the default listener is there only if no other is asked for."""
    old_is_tls = given.get("management.listener.ssl", values.boolean)
    read_tls(config, given, "management.listener.ssl_opts", "https")
    read_tls(config, given, "management.ssl", "https")
    found: dict[str, list[Endpoint]] = {"http": [], "https": []}
    for family, protocol, port in (
        ("management.tcp", "http", 15672),
        ("management.ssl", "https", 15671),
        ("management.listener", "https" if old_is_tls else "http", 15672),
    ):
        endpoint = read_endpoint(given, family, Endpoint(port))
        _read_http(config, given, family.replace("listener", "listener.server"), protocol)
        if given.has_any(family) and endpoint.port not in [e.port for e in found[protocol]]:
            found[protocol].append(endpoint)
    if any(found.values()):
        config.listeners |= found


def _read_prometheus(config: Config, given: Given) -> None:
    read_tls(config, given, "prometheus.ssl", "https/prometheus")
    whole = read_whole(given, "prometheus.tcp.listener")
    for family, protocol, default in (
        ("prometheus.tcp", "http/prometheus", whole[0] if whole else Endpoint(15692)),
        ("prometheus.ssl", "https/prometheus", Endpoint(15691)),
    ):
        endpoint = read_endpoint(given, family, default)
        _read_http(config, given, family, protocol)
        if given.has_any(family):
            config.listeners[protocol] = [endpoint]
    if whole == ():
        config.listeners["http/prometheus"] = []


def _read_redis(config: Config, given: Given) -> None:
    """Without a certfile of its own, it takes from ssl_options whatever it does not set."""
    given.fill(config.tuning, {"redis.notify_keyspace_events": ("keyspace_events", read_letters)})
    shared = Tls() if given.has_any("redis.ssl.certfile") else config.tls["amqp/ssl"]
    own = config.tls["resp/ssl"] = replace(shared, versions=[], ciphers=[])
    read_tls(config, given, "redis.ssl", "resp/ssl")
    own.versions, own.ciphers = own.versions or shared.versions, own.ciphers or shared.ciphers
    for family, protocol, port in (("redis.tcp", "resp", 6379), ("redis.ssl", "resp/ssl", 6380)):
        endpoint = read_endpoint(given, family, Endpoint(port))
        if given.has_any(family):
            config.listeners[protocol] = [endpoint]


def read_endpoint(given: Given, family: str, default: Endpoint) -> Endpoint:
    port = given.get(f"{family}.port", values.port)
    host = given.get(f"{family}.ip", str)
    return Endpoint(default.port if port is None else port, host or default.host)


def _read_http(config: Config, given: Given, family: str, protocol: str) -> None:
    given.fill(config.http.listeners.setdefault(protocol, HttpListener()), _HTTP_KEYS, f"{family}.")
    # RabbitMQ has no key for these listeners, but advanced.config can tell its web server so.
    read_proxied(config, given, f"{family}.proxy_header", protocol)


def read_tls(config: Config, given: Given, family: str, protocol: str) -> None:
    given.fill(config.tls[protocol], _SERVER_TLS_KEYS, f"{family}.")
    config.warnings += read_tls_choices(config.tls[protocol], given, family)


def read_backend_tls(tls: Tls, given: Given, backend: str) -> list[str]:
    """Returns warnings."""
    family = f"{backend}.ssl_options"
    given.fill(tls, CLIENT_TLS_KEYS, f"{family}.")
    # A wildcard in a certificate is always understood.
    for key in (f"{family}.hostname_verification", f"{backend}.ssl_hostname_verification"):
        given.get(key, values.one_of("wildcard", "none"))
    return read_tls_choices(tls, given, family) + [
        f"ignoring {family}.{name}, which Leveret leaves to OpenSSL"
        for name in _LEFT_TO_OPENSSL.split()
        if given.get(f"{family}.{name}", str) is not None
    ]


def read_tls_choices(tls: Tls, given: Given, family: str) -> list[str]:
    """Returns warnings."""
    tls.versions += given.each(f"{family}.versions.*", _VERSIONS).values()
    ciphers = given.each(f"{family}.ciphers.*", str).values()
    usable = [name for name in ciphers if re.fullmatch(r"(?!TLS_)[A-Z][\w-]*", name)]
    tls.ciphers += usable
    warnings = []
    if len(usable) < len(ciphers):
        warnings.append(
            f"ignoring some of {family}.ciphers: only those of TLS 1.2 can be chosen, "
            "by OpenSSL's names"
        )
    if {"tlsv1", "tlsv1.1"}.intersection(tls.versions):
        warnings.append(f"ignoring some of {family}.versions: the oldest served is tlsv1.2")
    return warnings
