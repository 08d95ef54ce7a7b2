"""The settings of the OAuth 2 back end."""

from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

from leveret.config.tls import Tls

ROOT = ""  # The name of the provider that is described directly under `auth_oauth2`.


class GivenKey(NamedTuple):
    form: str  # One of pem_file, pem and json.
    text: str


@dataclass
class Provider:
    family: str = "auth_oauth2"  # What its keys begin with, for errors.
    issuer: str = ""
    discovery_path: str = ".well-known/openid-configuration"
    discovery_params: dict[str, str] = field(default_factory=dict)
    jwks_uri: str = ""
    # These three are for the page.
    authorization_endpoint: str = ""
    token_endpoint: str = ""
    end_session_endpoint: str = ""
    tls: Tls = field(default_factory=lambda: Tls(verify=True))
    signing_keys: dict[str, GivenKey] = field(default_factory=dict, repr=False)
    default_key: str | None = None
    algorithms: list[str] = field(default_factory=list)  # If it is empty, any that fits the key.

    def publishes_keys(self) -> bool:
        return bool(self.jwks_uri or self.issuer)

    def discovery_url(self) -> str:
        """Only if it has an issuer."""
        parts = urlsplit(self.issuer)
        path = f"{parts.path.removesuffix('/')}/{self.discovery_path.removeprefix('/')}"
        query = "&".join(filter(None, [parts.query, urlencode(self.discovery_params)]))
        return parts._replace(path=path, query=query).geturl()


@dataclass
class ResourceServer:
    """An audience, and how its tokens are read."""

    id: str = ""
    provider: str = ROOT
    verify_aud: bool = True
    scope_prefix: str | None = None  # By default, its id and a dot.
    scope_aliases: dict[str, list[str]] = field(default_factory=dict)
    scope_claims: list[str] = field(default_factory=list)  # Besides `scope`. Each may be a path.
    name_claims: list[str] = field(default_factory=lambda: ["sub", "client_id"])
    type: str = ""  # Of the rich authorization requests that are meant for it.


@dataclass
class OAuth2Settings:
    resource_servers: dict[str, ResourceServer] = field(default_factory=dict)  # By id.
    providers: dict[str, Provider] = field(default_factory=lambda: {ROOT: Provider()})
    default_provider: str = ROOT
