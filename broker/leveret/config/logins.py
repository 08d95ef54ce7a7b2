"""The chain of back ends that a login goes along."""

from dataclasses import dataclass, field
from typing import NamedTuple

from leveret.config.ldap import LdapSettings
from leveret.config.oauth2 import OAuth2Settings
from leveret.config.sign_in import SignInSettings
from leveret.config.tls import Tls
from leveret.core.auth.identity import INTERNAL

CACHED = "cached "  # Before the name of a back end that is asked through the cache.


class Pairing(NamedTuple):
    authn: str  # The back end that says who a client is.
    authz: str  # The one that says what it may do.


ONLY_INTERNAL = [Pairing(INTERNAL, INTERNAL)]


@dataclass
class CacheSettings:
    lifetime: int = 15_000
    keeps_refusals: bool = False


@dataclass
class HttpBackendSettings:
    method: str = "get"
    urls: dict[str, str] = field(default_factory=dict, repr=False)  # By the kind of question.
    request_timeout: int = 15_000
    connection_timeout: int = 15_000
    tls: Tls = field(default_factory=lambda: Tls(verify=True))
    server_name: str = ""


@dataclass
class LoginSettings:
    chain: list[Pairing] = field(default_factory=ONLY_INTERNAL.copy)
    api_chain: list[Pairing] = field(default_factory=list)  # If it is empty, `chain` holds.
    cache: CacheSettings = field(default_factory=CacheSettings)
    http: HttpBackendSettings = field(default_factory=HttpBackendSettings)
    ldap: LdapSettings = field(default_factory=LdapSettings)
    oauth2: OAuth2Settings = field(default_factory=OAuth2Settings)
    sign_in: SignInSettings = field(default_factory=SignInSettings)

    def uses(self, backend: str) -> bool:
        chain = self.chain + self.api_chain
        return backend in [name.removeprefix(CACHED) for pairing in chain for name in pairing]
