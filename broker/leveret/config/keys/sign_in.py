"""How the page signs in through an OAuth 2 provider.

Entries keep RabbitMQ's names until the end, since the API gives them out by those.
"""

import re
from dataclasses import replace
from typing import Any

from leveret.config import values
from leveret.config.given import Given, Readers
from leveret.config.model import Config
from leveret.config.oauth2 import Provider
from leveret.config.sign_in import Registration, is_web_address
from leveret.core.base.errors import StartupError

Entries = dict[str, Any]

_SERVERS = "management.oauth_resource_servers"
_LOGON_TYPE, _BY_PROVIDER = "oauth_initiated_logon_type", "idp_initiated"
_ADDRESSES = ("oauth_provider_url", "oauth_metadata_url")
_PARAMS = ("oauth_authorization_endpoint_params", "oauth_token_endpoint_params")
_SHARED: Readers = {
    **dict.fromkeys(("oauth_client_id", "oauth_client_secret", "oauth_scopes", *_ADDRESSES), str),
    "oauth_response_type": str,
    _LOGON_TYPE: values.one_of("sp_initiated", _BY_PROVIDER),
}
_OWN: Readers = {
    **_SHARED,
    "id": str,
    "label": str,
    "disabled": values.boolean,
    "index": values.integer(0),
}
# In advanced.config a name may have dots.
_MEMBER = re.compile(
    rf"{re.escape(_SERVERS)}\.(.+?)\.({'|'.join(_OWN)}|({'|'.join(_PARAMS)})\..+)", re.IGNORECASE
)


def read(config: Config, given: Given) -> None:
    settings, warnings = config.logins.sign_in, config.warnings
    if not given.get("management.oauth_enabled", values.boolean):
        for each in given.left_over():
            if each.key.lower().startswith("management.oauth_"):
                given.get(each.key, str)
                reason = "since management.oauth_enabled is not on"
                warnings.append(f"{each.where}: ignoring {each.key}, {reason}")
        return
    hides_passwords = given.get("management.oauth_disable_basic_auth", values.boolean) is not False
    shared = _read_entries(given, "management", _SHARED, warnings)
    named = _read_servers(given, warnings)
    offered = _offered(config, shared, named)
    if not offered:
        warnings.append("ignoring management.oauth_enabled, since no provider can be offered")
        return
    if not config.logins.uses("oauth2"):
        warnings.append("management.oauth_enabled is on, but auth_backends does not name oauth2")
    settings.registrations = [
        _registration(name, shared | offered[name], _provider_for(config, name, named))
        for name in sorted(offered, key=lambda name: offered[name].get("index", len(named) + 1))
    ]
    settings.takes_passwords = not (hides_passwords or config.http.disable_basic_auth)
    settings.published = _published(shared, offered) | {"oauth_disable_basic_auth": hides_passwords}


def _read_entries(given: Given, family: str, readers: Readers, warnings: list[str]) -> Entries:
    found: Entries = {name: given.get(f"{family}.{name}", read) for name, read in readers.items()}
    found |= {name: given.each(f"{family}.{name}.*", str) or None for name in _PARAMS}
    if found["oauth_response_type"] not in (None, "code"):
        warnings.append(f"ignoring {family}.oauth_response_type: the page always asks for a code")
    return {name: value for name, value in found.items() if value is not None}


def _read_servers(given: Given, warnings: list[str]) -> dict[str, Entries]:
    """By id. Those in rabbitmq.conf are numbered in the order of their lines."""
    members = {
        match[1]: each.is_checked
        for each in given.left_over()
        if (match := _MEMBER.fullmatch(each.key))
    }
    servers = {}
    for number, (name, is_numbered) in enumerate(members.items(), 1):
        entries = _read_entries(given, f"{_SERVERS}.{name}", _OWN, warnings)
        if is_numbered:
            entries = {"id": name.replace("\\.", "."), "index": number} | entries
        servers[entries["id"] if is_numbered else name] = entries
    return servers


def _offered(config: Config, shared: Entries, named: dict[str, Entries]) -> dict[str, Entries]:
    """Each of the back end's resource servers that has all that it takes."""
    oauth2, offered = config.logins.oauth2, {}
    inherited = {key: shared[key] for key in (*_ADDRESSES, *_PARAMS) if key in shared}
    left_out = dict.fromkeys(named.keys() - oauth2.resource_servers, "auth_oauth2 does not have it")
    for name, server in oauth2.resource_servers.items():
        own = named.get(name, {"id": name})
        entries = _described(oauth2.providers[server.provider]) | inherited | own
        has_client = entries.get("oauth_client_id") or shared.get("oauth_client_id")
        if own.get("disabled"):
            continue
        if "oauth_provider_url" not in entries:
            left_out[name] = "it has neither an issuer nor an oauth_provider_url"
        elif not has_client and (shared | own).get(_LOGON_TYPE) != _BY_PROVIDER:
            left_out[name] = "it has no oauth_client_id"
        else:
            offered[name] = entries
    config.warnings += [
        f"the page does not offer the resource server '{name}', since {reason}"
        for name, reason in sorted(left_out.items())
    ]
    return offered


def _described(provider: Provider) -> Entries:
    if not provider.issuer:
        return {}
    known = {
        "oauth_provider_url": provider.issuer,
        "oauth_metadata_url": provider.discovery_url(),
        "end_session_endpoint": provider.end_session_endpoint,
    }
    return {name: url for name, url in known.items() if url}


def _provider_for(config: Config, name: str, named: dict[str, Entries]) -> Provider:
    """A resource server with an address of its own must send no code to another's endpoints."""
    oauth2 = config.logins.oauth2
    provider = oauth2.providers[oauth2.resource_servers[name].provider]
    if named.get(name, {}).keys().isdisjoint(_ADDRESSES):
        return provider
    return replace(provider, authorization_endpoint="", token_endpoint="")


def _registration(name: str, entries: Entries, provider: Provider) -> Registration:
    for key in _ADDRESSES:
        if key in entries and not is_web_address(entries[key]):
            raise StartupError(f"the {key} for '{name}' must begin with https:// or http://")
    url = entries["oauth_provider_url"]
    return Registration(
        id=name,
        label=entries.get("label"),
        provider=provider,
        metadata_url=entries.get("oauth_metadata_url") or Provider(issuer=url).discovery_url(),
        portal=url if entries.get(_LOGON_TYPE) == _BY_PROVIDER else None,
        client_id=entries.get("oauth_client_id", ""),
        client_secret=entries.get("oauth_client_secret", ""),
        scopes=entries.get("oauth_scopes") or "openid",
        authorization_params=entries.get(_PARAMS[0], {}),
        token_params=entries.get(_PARAMS[1], {}),
    )


def _published(shared: Entries, offered: dict[str, Entries]) -> Entries:
    def public(entries: Entries) -> Entries:
        shown = {name: str(value) if name == "index" else value for name, value in entries.items()}
        shown.pop("oauth_client_secret", None)
        if params := entries.get(_PARAMS[1]):
            shown[_PARAMS[1]] = {k: v for k, v in params.items() if k != "client_secret"}
        return shown

    names = ["oauth_client_id", "oauth_scopes", *_PARAMS]
    if shared.get(_LOGON_TYPE) == _BY_PROVIDER:
        names.append(_LOGON_TYPE)
    return {
        "oauth_enabled": True,
        "oauth_resource_servers": {name: public(entries) for name, entries in offered.items()},
        **public({name: shared[name] for name in names if name in shared}),
    }
