"""The settings of the OAuth 2 back end."""

import re
from collections.abc import Iterator
from dataclasses import replace

from leveret.config import values
from leveret.config.given import Attributes, Given, is_within
from leveret.config.keys import unused
from leveret.config.keys.listeners import CLIENT_TLS_KEYS
from leveret.config.keys.oauth2_terms import FAMILY, unfold
from leveret.config.model import Config
from leveret.config.oauth2 import ROOT, GivenKey, OAuth2Settings, Provider, ResourceServer
from leveret.core.base.errors import StartupError

_SERVER_KEYS: Attributes = {
    "verify_aud": ("verify_aud", values.boolean),
    "scope_prefix": ("scope_prefix", str),
    "additional_scopes_key": ("scope_claims", str.split),
    "resource_server_type": ("type", str),
}
_PROVIDER_KEYS: Attributes = {
    "discovery_endpoint_path": ("discovery_path", str),
    "default_key": ("default_key", str),
}
_ADDRESSES = {
    "issuer": "issuer",
    "jwks_url": "jwks_uri",
    "jwks_uri": "jwks_uri",
    "authorization_endpoint": "authorization_endpoint",
    "token_endpoint": "token_endpoint",
    "end_session_endpoint": "end_session_endpoint",
}
_TLS_KEYS: Attributes = {
    "peer_verification": CLIENT_TLS_KEYS["verify"],
    "verify": CLIENT_TLS_KEYS["verify"],
    "cacertfile": CLIENT_TLS_KEYS["cacertfile"],
}


def read(config: Config, given: Given) -> None:
    unfolded = Given(unfold(given.take_family(FAMILY), config.warnings))
    _read_all(config, unfolded)
    config.warnings += unused.judge(unfolded)


def _read_all(config: Config, given: Given) -> None:
    settings = config.logins.oauth2
    families = {ROOT: FAMILY} | _members(given, f"{FAMILY}.oauth_providers")
    settings.providers = {
        name: _read_provider(given, family, config.warnings) for name, family in families.items()
    }
    root = _read_server(given, FAMILY, ResourceServer(), config.warnings)
    root.id = given.get(f"{FAMILY}.resource_server_id", str) or ""
    known = values.one_of(*(name for name in families if name != ROOT))

    def provider(text: str) -> str:
        try:
            return known(text)
        except ValueError:
            raise ValueError(f"a name under {FAMILY}.oauth_providers") from None

    settings.default_provider = given.get(f"{FAMILY}.default_oauth_provider", provider) or ROOT
    root.provider = settings.default_provider
    for name, family in _members(given, f"{FAMILY}.resource_servers").items():
        server = _read_server(given, family, replace(root, id=name), config.warnings)
        given.fill(
            server, {"id": ("id", str), "oauth_provider_id": ("provider", provider)}, f"{family}."
        )
        settings.resource_servers[server.id] = server
    if root.id:
        settings.resource_servers[root.id] = root
    if config.logins.uses("oauth2"):
        config.warnings += _gaps(settings)


def _gaps(settings: OAuth2Settings) -> Iterator[str]:
    """RabbitMQ starts with these, too."""
    if not settings.resource_servers:
        yield f"no token is accepted, since {FAMILY}.resource_server_id is not set"
    for server in settings.resource_servers.values():
        provider = settings.providers[server.provider]
        if not (provider.signing_keys or provider.publishes_keys()):
            yield (
                f"no token for '{server.id}' is accepted, "
                f"since {provider.family} has no issuer, jwks_uri or signing_keys"
            )


def _members(given: Given, family: str) -> dict[str, str]:
    """By each name that follows the family's, what its own keys begin with."""
    shape = re.compile(rf"{re.escape(family)}\.((?:\\\.|[^.])+)(?<!\\)\.", re.IGNORECASE)
    names = [match[1] for each in given.left_over() if (match := shape.match(each.key))]
    return {name.replace("\\.", "."): f"{family}.{name}" for name in names}


def _read_server(
    given: Given, family: str, server: ResourceServer, warnings: list[str]
) -> ResourceServer:
    """What it is not given, it keeps."""
    given.fill(server, _SERVER_KEYS, f"{family}.")
    server.name_claims = _read_name_claims(given, family) or server.name_claims
    aliases = given.each(f"{family}.scope_aliases.*", str.split)
    pairs = given.groups(f"{family}.scope_aliases.*", {"alias": str, "scope": str.split})
    for place, pair in pairs.items():
        if len(pair) == 2:
            aliases[pair["alias"]] = pair["scope"]
        else:
            warnings.append(
                f"ignoring {family}.scope_aliases.{place}, which needs .alias and .scope"
            )
    server.scope_aliases = aliases or server.scope_aliases
    return server


def _read_name_claims(given: Given, family: str) -> list[str]:
    """As on RabbitMQ, the first server's go by their lines, and another's by their keys' text."""
    start = f"{family}.preferred_username_claims".lower()
    keys = [each.key for each in given.left_over() if is_within(each.key, [start])]
    return [given.get(key, str) or "" for key in (keys if family == FAMILY else sorted(keys))]


def _read_provider(given: Given, family: str, warnings: list[str]) -> Provider:
    provider = Provider(family)
    if family != FAMILY:
        given.get(f"{family}.id", str)  # It only repeats the name.
    given.fill(provider, _PROVIDER_KEYS, f"{family}.")
    for name, attribute in _ADDRESSES.items():
        if (url := given.get(key := f"{family}.{name}", str)) is not None:
            _check_address(key, url, warnings)
            setattr(provider, attribute, url)
    provider.discovery_params = given.each(f"{family}.discovery_endpoint_params.*", str)
    provider.algorithms = list(given.each(f"{family}.algorithms.*", str).values())
    # Only advanced.config has the keys themselves.
    for suffix, form in (("", "pem_file"), (".pem", "pem"), (".json", "json")):
        for key_id, text in given.each(f"{family}.signing_keys.*{suffix}", str).items():
            provider.signing_keys[key_id] = GivenKey(form, text)
    _read_https(given, f"{family}.https", provider, warnings)
    return provider


def _check_address(key: str, url: str, warnings: list[str]) -> None:
    """It is not quoted, since it may hold a password."""
    scheme = values.web_scheme(url)
    if scheme == "http":
        warnings.append(f"{key} is not https, so whoever is on the way can forge its answers")
    elif scheme != "https":
        raise StartupError(f"{key} must be an address that begins with https://")


def _read_https(given: Given, family: str, provider: Provider, warnings: list[str]) -> None:
    given.fill(provider.tls, _TLS_KEYS, f"{family}.")
    # A wildcard in a certificate is always understood, and a server always has a certificate.
    given.get(f"{family}.hostname_verification", values.one_of("wildcard", "none"))
    given.get(f"{family}.fail_if_no_peer_cert", values.boolean)
    if given.get(f"{family}.depth", values.integer(0)) is not None:
        warnings.append(f"ignoring {family}.depth, which Leveret leaves to OpenSSL")
    if given.get(f"{family}.crl_check", str.lower) not in (None, "false"):
        raise StartupError(f"{family}.crl_check must be false: Leveret reads no revocation lists")
