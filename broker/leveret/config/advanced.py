"""Turns advanced.config and rabbitmq.config into the settings that rabbitmq.conf would hold."""

import re
from collections.abc import Iterator

from leveret.config.conf import Setting
from leveret.config.erlang import Term, parse_list
from leveret.config.given import is_within
from leveret.config.model import StaticShovel
from leveret.core.base.errors import StartupError

_PREFIXES = {
    "rabbit": "",
    "rabbitmq_auth_backend_cache": "auth_cache.",
    "rabbitmq_auth_backend_http": "auth_http.",
    "rabbitmq_auth_backend_ldap": "auth_ldap.",
    "rabbitmq_auth_backend_oauth2": "auth_oauth2.",
    "rabbitmq_web_dispatch": "http_dispatch.",
}
# Each pattern, at the start of a key, and what rabbitmq.conf has in its place.
_RENAMED = {
    r"(stream\.|mqtt\.|stomp\.|)(tcp|ssl)_listeners": r"\1listeners.\2",
    r"num_(tcp|ssl)_acceptors": r"num_acceptors.\1",
    r"stomp\.default_user\.login": "stomp.default_user",
    r"stomp\.default_user\.passcode": "stomp.default_pass",
    r"(web_\w+)\.cowboy_ws_opts": r"\1.ws_opts",
    r"(management|prometheus|web_\w+)\.(tcp|ssl)_config(\.cowboy_opts|\.ssl_opts)?": r"\1.\2",
    r"management\.listener\.cowboy_opts": "management.listener.server",
    r"management\.cors_": "management.cors.",
    r"management\.content_security_policy": "management.csp.policy",
    r"management\.strict_transport_security": "management.hsts.policy",
    r"management\.max_http_body_size": "management.http.max_body_size",
    r"management\.disable_management_stats": "management.disable_stats",
    r"management_agent\.(rates_mode|sample_retention_policies)": r"management.\1",
    r"definitions\.local_path": "definitions.local.path",
    r"definitions\.url": "definitions.https.url",
    r"definitions\.ssl_options": "definitions.tls",
    r"definitions\.hashing_algorithm": "definitions.hashing.algorithm",
    r"disk_free_limit\.mem_relative": "disk_free_limit.relative",
    r"product_(name|version)": r"product.\1",
    r"permit_deprecated_features": "deprecated_features.permit",
    r"(classic|quorum|stream)_queues_enabled": r"queue_types.\1.enabled",
    r"local_random_exchange_enabled": "exchange_types.local_random.enabled",
    r"quorum_relaxed_": "quorum_queue.property_equivalence.relaxed_",
    r"(?:message|incoming_message)_interceptors\.(?:rabbit_msg_interceptor|set_header)_": (
        "message_interceptors.incoming.set_header_"
    ),
    r"cluster_nodes": "cluster_formation.classic_config.nodes",
    r"log\.(console|exchange|syslog)\.enabled": r"log.\1",
    r"log\.file\.file": "log.file",
    r"log\.file\.(date|size|count|compress)": r"log.file.rotation.\1",
    r"log\.categories": "log",
    r"auth_ldap\.(vhost|resource|topic)_access_query": r"auth_ldap.queries.\1_access",
    r"auth_ldap\.tag_queries": "auth_ldap.queries.tags",
    r"auth_ldap\.pool_size": "auth_ldap.connection_pool_size",
}
# What a bare value of these keys stands for.
_BARE = {"vm_memory_high_watermark": "relative", "disk_free_limit": "absolute"}
_SHOVEL = "rabbitmq_shovel"
_ACTIONS = ("configure", "write", "read")
# The entries whose shape no keys can hold. Each is one setting, which `whole_term` reads.
_WHOLE = re.compile(
    r"auth_ldap\.(queries\.\w+|dn_lookup_bind|other_bind)"
    r"|auth_oauth2\.(key_config|scope_aliases|resource_servers|oauth_providers)"
)


class _Whole(str):
    """Its text is what an error shows, since the term may hold a secret."""

    term: Term


def whole_term(value: str) -> Term:
    """A reader for `Given`. A value from rabbitmq.conf stays the text that it is."""
    return value.term if isinstance(value, _Whole) else value


def overlay(settings: list[Setting], text: str, name: str) -> list[Setting]:
    """As on RabbitMQ, an entry here replaces its whole family among the earlier settings."""
    for section in parse_list(text, name):
        match section:
            case tuple((str(application), list(entries))):
                prefix = _PREFIXES.get(application, f"{application.removeprefix('rabbitmq_')}.")
            case _:
                raise StartupError(f"{name}: expected {{application, [settings]}}")
        for entry in entries:
            match entry:
                case tuple(("shovels", _)) if application == _SHOVEL:
                    continue
                case tuple((str(key), term)):
                    family = _renamed(prefix + key)
                case _:
                    raise StartupError(f"{name}: expected {{key, value}} under {application}")
            settings = [each for each in settings if not is_within(each.key, [family.lower()])]
            is_whole = _WHOLE.fullmatch(family) and not isinstance(term, str)
            settings += [
                Setting(_renamed(path), value, name, is_checked=False)
                for path, value in (_keep_whole if is_whole else _flatten)(prefix + key, term)
            ]
    return settings


def static_shovels(text: str, name: str) -> list[StaticShovel]:
    """They are no keys, and stay Erlang's terms until the links read them.

    Call `overlay` first, which checks the file's shape.
    """
    found: list[Term] = []
    for section in parse_list(text, name):
        for entry in section[1] if section[0] == _SHOVEL else ():
            if entry[0] == "shovels":
                found += entry[1] if isinstance(entry[1], list) else [""]
    if not all(isinstance(each, tuple) and len(each) == 2 for each in found):
        raise StartupError(f"{name}: expected {{shovels, [{{name, [settings]}}]}}")
    return [StaticShovel(name, str(each[0]), each[1]) for each in found]


def _renamed(key: str) -> str:
    if key.startswith(("default_limits.", "default_policies.")):
        family, _, last = key.rpartition(".")
        return f"{family}.{last.replace('-', '_')}"
    for pattern, replacement in _RENAMED.items():
        if match := re.match(pattern, key):
            return match.expand(replacement) + key[match.end() :]
    return key


def _keep_whole(key: str, term: Term) -> Iterator[tuple[str, str]]:
    value = _Whole("encrypted:" if _has_encrypted(term) else "the term that is there")
    value.term = term
    yield key, value


def _has_encrypted(term: Term) -> bool:
    match term:
        case tuple(("encrypted", _)):
            return True
    return not isinstance(term, str) and any(map(_has_encrypted, term))


def _flatten(key: str, term: Term) -> Iterator[tuple[str, str]]:
    match term:
        case str(value):
            yield (f"{key}.{_BARE[key]}" if key in _BARE else key), value
        case tuple(("encrypted", _)):
            yield key, "encrypted:"
        case tuple(parts) if key.endswith(".ip") or key.startswith("auth_ldap.servers."):
            yield key, _address(parts)
        case tuple(parts) if key == "auth_cache.cached_backend":
            yield from _flatten_pairing(key, parts)
        case tuple((str(inner), value)):
            yield from _flatten(f"{key}.{inner}", value)
        case list(items) if key.startswith("default_users.") and key.endswith(".tags"):
            yield key, ",".join(map(str, items))
        case list(items) if items:
            yield from _flatten_list(key, items)
        case list():
            if key.endswith(
                (
                    "_listeners",
                    "loopback_users",
                    "default_user_tags",
                    "stomp.default_user",
                    "auth_backends",
                    "auth_mechanisms",
                )
            ):
                yield key, "none"
            elif key == "prometheus.tcp_config":
                yield f"{key}.listener", "none"
        case _:
            yield key, str(term)


def _flatten_list(key: str, items: list[Term]) -> Iterator[tuple[str, str]]:
    for number, item in enumerate(items, 1):
        if key in ("loopback_users", "default_user_tags"):
            yield key + "." + str(item).replace(".", "\\."), "true"
        elif key == "default_permissions" and number <= len(_ACTIONS):
            yield f"{key}.{_ACTIONS[number - 1]}", str(item)
        elif key.endswith("_listeners") and isinstance(item, tuple) and len(item) > 1:
            yield f"{key}.{number}", f"{_address(item[0])}:{item[1]}"
        elif key.endswith("auth_backends") and isinstance(item, tuple):
            yield from _flatten_pairing(f"{key}.{number}", item)
        elif isinstance(item, tuple) and len(item) == 2:
            yield from _flatten(key, item)
        else:
            yield from _flatten(f"{key}.{number}", item)


def _flatten_pairing(key: str, parts: tuple[Term, ...]) -> Iterator[tuple[str, str]]:
    """Several back ends for authorization make a value that is refused."""
    match parts:
        case (str(authn), str(authz) | [str(authz)]):
            yield from ((f"{key}.authn", authn), (f"{key}.authz", authz))
        case _:
            yield key, str(parts)


def _address(term: Term) -> str:
    if isinstance(term, str):
        return term
    numbers = [str(part) for part in term]
    if len(numbers) == 8 and all(re.fullmatch(r"[0-9]{1,5}|16#\w+", each) for each in numbers):
        return ":".join(each[3:] if "#" in each else f"{int(each):x}" for each in numbers)
    return ".".join(numbers)
