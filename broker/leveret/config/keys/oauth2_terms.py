"""Turns the OAuth 2 back end's maps in advanced.config into the keys of rabbitmq.conf."""

import json
from collections.abc import Iterator

from leveret.config.advanced import whole_term
from leveret.config.conf import Setting
from leveret.config.erlang import Term
from leveret.config.given import is_within
from leveret.core.base.errors import StartupError

FAMILY = "auth_oauth2"
_RENAMED = {"extra_scopes_source": "additional_scopes_key"}
_IN_KEY_CONFIG = [
    f"{FAMILY}.{name}"
    for name in ("algorithms", "default_key", "https", "jwks_url", "signing_keys")
]
_KEY_FORMS = "{pem, Text}, {pem_file, Path}, {json, Text} or {map, Map}"

Lines = Iterator[tuple[str, str]]


def unfold(settings: list[Setting], warnings: list[str]) -> list[Setting]:
    """As on RabbitMQ, key_config replaces all the keys that would have gone into it."""
    if any(each.key == f"{FAMILY}.key_config" for each in settings):
        replaced = [each for each in settings if is_within(each.key, _IN_KEY_CONFIG)]
        warnings += [
            f"{each.where}: ignoring {each.key}, since key_config in advanced.config replaces it"
            for each in replaced
        ]
        settings = [each for each in settings if each not in replaced]
    return [
        each._replace(key=key, value=value)
        for each in settings
        for key, value in _entry(FAMILY, each.key.partition(".")[2], whole_term(each.value))
    ]


def _entry(family: str, name: str, term: Term) -> Lines:
    key = f"{family}.{_RENAMED.get(name, name)}"
    if isinstance(term, str):
        yield key, term
    elif name == "key_config":
        for inner, value in _pairs(key, term):
            is_own = inner == "jwks_uri" or is_within(f"{family}.{inner}", _IN_KEY_CONFIG)
            yield from _entry(family if is_own else f"{family}.https", inner, value)
    elif name in ("resource_servers", "oauth_providers"):
        for member, entries in _pairs(key, term):
            yield from _member(f"{key}.{_escaped(member)}", member, entries)
    elif name == "signing_keys":
        for key_id, value in _pairs(key, term):
            yield _signing_key(f"{key}.{_escaped(key_id)}", value)
    elif name == "scope_aliases":
        # Even an empty map stands in place of the aliases that would be inherited.
        for place, (alias, value) in enumerate(_pairs(key, term) or [("", [])]):
            scopes = [value] if isinstance(value, str) else _texts(key, value)
            yield f"{key}.{place}.alias", alias
            yield f"{key}.{place}.scope", " ".join(each.replace(" ", "%20") for each in scopes)
    elif name in ("algorithms", "preferred_username_claims") and term:
        yield from ((f"{key}.{place:03}", each) for place, each in enumerate(_texts(key, term)))
    elif name in ("https", "discovery_endpoint_params"):
        for inner, value in _pairs(key, term):
            yield from _entry(key, _escaped(inner), value)
    else:
        raise StartupError(f"advanced.config: Leveret cannot use what is given for {key}")


def _member(family: str, name: str, entries: Term) -> Lines:
    """The first line says that it exists, since it may have no entries."""
    yield f"{family}.id", name
    for inner, value in _pairs(family, entries):
        yield from _entry(family, inner, value)


def _signing_key(key: str, term: Term) -> tuple[str, str]:
    match term:
        case ("pem_file", str(path)):
            return key, path
        case ("pem" | "json" as form, str(text)):
            return f"{key}.{form}", text
        case ("map" | "json", list(fields)):
            return f"{key}.json", json.dumps(dict(_pairs(key, fields)))
    raise StartupError(f"advanced.config: {key} must be {_KEY_FORMS}")


def _pairs(key: str, term: Term) -> list[tuple[str, Term]]:
    found = [
        (each[0], each[1])
        for each in (term if isinstance(term, list) else ())
        if isinstance(each, tuple) and len(each) == 2 and isinstance(each[0], str)
    ]
    if not isinstance(term, list) or len(found) != len(term):
        raise StartupError(f"advanced.config: {key} must be a map, or a list of {{key, value}}")
    return found


def _texts(key: str, term: Term) -> list[str]:
    found = [each for each in term if isinstance(each, str)]
    if not isinstance(term, list) or found != term:
        raise StartupError(f"advanced.config: {key} must hold a list of texts")
    return found


def _escaped(name: str) -> str:
    return name.replace(".", "\\.")
