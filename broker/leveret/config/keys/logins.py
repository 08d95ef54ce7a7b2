"""The chains of back ends, and the cache. Each outside back end has a module of its own."""

from leveret.config import values
from leveret.config.given import Attributes, Given
from leveret.config.logins import CACHED, Pairing
from leveret.config.model import Config
from leveret.core.auth.identity import INTERNAL
from leveret.core.base.errors import StartupError

_OUTSIDE = ("http", "ldap", "oauth2")
_NAME = values.one_of(INTERNAL, "internal_loopback", *_OUTSIDE, "cache")
_CACHE_KEYS: Attributes = {
    "auth_cache.cache_ttl": ("lifetime", values.integer(0)),
    "auth_cache.cache_refusals": ("keeps_refusals", values.boolean),
}
_CACHE_MODULES = ("dict", "ets", "ets_segmented", "ets_segmented_stateless")


def read(config: Config, given: Given) -> None:
    logins = config.logins
    given.fill(logins.cache, _CACHE_KEYS)
    # They differ only in how Erlang keeps the entries.
    modules = values.one_of(*(f"rabbit_auth_cache_{name}" for name in _CACHE_MODULES))
    given.get("auth_cache.cache_module", modules)
    given.each("auth_cache.cache_module_args.*", str)
    cached = _read_cached(given)
    logins.chain = _read_chain(given, "auth_backends", cached) or logins.chain
    logins.api_chain = _read_chain(given, "http_dispatch.auth_backends", cached)
    config.warnings += [
        f"ignoring auth_{name}.*, since auth_backends does not name {name}"
        for name in _OUTSIDE
        if given.has_any(f"auth_{name}") and not logins.uses(name)
    ]


def _backend(text: str) -> str:
    name = text.lower().removeprefix("rabbit_auth_backend_")
    return _NAME("oauth2" if name == "oauth" else name)


def _read_cached(given: Given) -> Pairing:
    """Internal users are at hand, so a cache would only delay a change to them."""
    key = "auth_cache.cached_backend"
    parts = (given.get(key + part, _backend) for part in ("", ".authn", ".authz"))
    pairing = _pairing(key, *parts)
    if "cache" in pairing:
        raise StartupError(f"{key} cannot be the cache itself")
    return Pairing(*(CACHED + name if name in _OUTSIDE else name for name in pairing))


def _read_chain(given: Given, family: str, cached: Pairing) -> list[Pairing]:
    parts = [given.each(f"{family}.*{part}", _backend) for part in ("", ".authn", ".authz")]
    places = {place for part in parts for place in part}
    if odd := [place for place in places if not (place.isascii() and place.isdecimal())]:
        raise StartupError(f"{family}.{odd[0]}: a place in the chain must be a whole number")
    chain = [
        _pairing(f"{family}.{place}", *(part.get(place) for part in parts))
        for place in sorted(places, key=int)
    ]
    return [
        Pairing(
            cached.authn if authn == "cache" else authn, cached.authz if authz == "cache" else authz
        )
        for authn, authz in chain
    ]


def _pairing(key: str, both: str | None, authn: str | None, authz: str | None) -> Pairing:
    if both and (authn or authz):
        raise StartupError(f"{key} is given whole, and also as .authn or .authz")
    return Pairing(both or authn or authz or INTERNAL, both or authz or authn or INTERNAL)
