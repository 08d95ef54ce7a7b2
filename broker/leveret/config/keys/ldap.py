"""The settings of the LDAP back end."""

import re
from collections.abc import Callable
from typing import TypeVar

from leveret.config import values
from leveret.config.advanced import whole_term
from leveret.config.erlang import Term, parse_list
from leveret.config.given import Attributes, Given
from leveret.config.keys.listeners import read_backend_tls
from leveret.config.ldap import ANONYMOUS, LdapAccount, LdapSettings
from leveret.config.ldap_queries import checked_query, checked_tag_queries
from leveret.config.model import Config
from leveret.core.base.errors import StartupError
from leveret.core.base.tuning import UNLIMITED

T = TypeVar("T")


def _unless_none(text: str) -> str:
    return "" if text == "none" else text


def _timeout(text: str) -> int | None:
    milliseconds = values.integer(1)(text)
    return None if milliseconds == UNLIMITED else milliseconds


def _host(text: str) -> str:
    if not re.fullmatch(r"[\w.-]+|[\w.%]*(:[\w.%]*){2,}", text):
        raise ValueError("a host's name or address, without a scheme or a port")
    return text


_KEYS: Attributes = {
    "port": ("port", values.port),
    "timeout": ("timeout", _timeout),
    "connection_pool_size": ("pool_size", values.integer(1, 10_000)),
    "idle_timeout": ("idle_timeout", values.integer(0)),
    "log": ("log", values.one_of("false", "true", "network", "network_unsafe")),
    "use_ssl": ("use_ssl", values.boolean),
    "use_starttls": ("use_starttls", values.boolean),
    "ssl_options.sni": ("server_name", _unless_none),
    "ssl_options.server_name_indication": ("server_name", _unless_none),
    "user_dn_pattern": ("dn_pattern", str),
    "user_bind_pattern": ("bind_pattern", _unless_none),
    "dn_lookup_attribute": ("lookup_attribute", _unless_none),
    "dn_lookup_base": ("lookup_base", _unless_none),
    "group_lookup_base": ("group_base", _unless_none),
}


def read(config: Config, given: Given) -> None:
    settings = config.logins.ldap
    given.fill(settings, _KEYS, "auth_ldap.")
    given.get("auth_ldap.servers", values.one_of("none", "undefined"))
    settings.servers += given.each("auth_ldap.servers.*", _host).values()
    allows_empty = bool(given.get("auth_ldap.anon_auth", values.boolean))
    settings.lookup_account = _read_account(given, "auth_ldap.dn_lookup_bind", allows_empty)
    settings.other_account = _read_account(given, "auth_ldap.other_bind", allows_empty)
    config.warnings += read_backend_tls(settings.tls, given, "auth_ldap")
    _read_queries(settings, given)
    if settings.log == "network_unsafe":
        config.warnings.append("auth_ldap.log = network_unsafe logs no password here")
    if config.logins.uses("ldap"):
        if settings.use_ssl and settings.use_starttls:
            raise StartupError("auth_ldap.use_ssl and auth_ldap.use_starttls exclude each other")
        if settings.lookup_attribute and not settings.lookup_base:
            raise StartupError("auth_ldap.dn_lookup_attribute needs auth_ldap.dn_lookup_base")
        if not settings.servers:
            config.warnings.append("auth_ldap.servers names no server, so LDAP admits nobody")


def _read_account(given: Given, key: str, allows_empty: bool) -> LdapAccount | None:
    parts = tuple(given.get(f"{key}.{part}", str) for part in ("user_dn", "password"))
    whole = given.get(key, whole_term)
    match parts if whole is None else whole:
        case "as_user" | (None, None):
            return None
        case "anon":
            return ANONYMOUS
        case (str(dn), str(password)):
            if not (allows_empty or (dn and password)):
                raise StartupError(f"{key} has an empty DN or password: for no account, say anon")
            return LdapAccount(dn, password) if dn and password else ANONYMOUS
    raise StartupError(f"{key} must be as_user, anon, or a user_dn and a password")


def _read_queries(settings: LdapSettings, given: Given) -> None:
    settings.group_base = settings.group_base or settings.lookup_base

    def checked(name: str, check: Callable[[Term, bool], T], default: T) -> T:
        key = f"auth_ldap.queries.{name}"
        term = given.get(key, whole_term)
        try:
            if isinstance(term, str):
                term = _parse(term, key)
            return default if term is None else check(term, bool(settings.group_base))
        except ValueError as error:
            raise StartupError(f"{key}: {error}") from None

    anything: Term = ("constant", "true")
    for subject in ("vhost", "resource", "topic"):
        settings.access_queries[subject] = checked(f"{subject}_access", checked_query, anything)
    settings.tag_queries = checked("tags", checked_tag_queries, settings.tag_queries)


def _parse(text: str, key: str) -> Term:
    try:
        [term] = parse_list(f"[{text.strip().removesuffix('.')}\n]", key)
    except (StartupError, ValueError):
        raise ValueError("expected one Erlang term") from None
    return term
