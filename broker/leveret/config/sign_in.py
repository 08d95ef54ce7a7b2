"""How the page signs in through an OAuth 2 provider."""

import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from leveret.config.oauth2 import Provider

_WEB_ADDRESS = re.compile(
    r"(?ai)https?://([^\s/?#@\\\[\]]+@)?([\w.-]+|\[[0-9a-f:.]+\])(:\d+)?([/?#].*)?"
)


@dataclass
class Registration:
    """The page as a provider's client, for one resource server."""

    id: str  # The resource server's.
    label: str | None
    provider: Provider  # For its TLS options, and the endpoints that need no discovery.
    metadata_url: str
    portal: str | None  # Where a login begins, if the provider is the one to begin it.
    client_id: str
    client_secret: str = field(repr=False)
    scopes: str
    authorization_params: dict[str, str]
    token_params: dict[str, str] = field(repr=False)


@dataclass
class SignInSettings:
    registrations: list[Registration] = field(default_factory=list)  # In the page's order.
    takes_passwords: bool = True  # The page. The API has its own key.
    # The answer to `GET /api/auth`.
    published: dict[str, object] = field(default_factory=lambda: {"oauth_enabled": False})


def is_web_address(text: str) -> bool:
    try:
        return bool(_WEB_ADDRESS.fullmatch(text)) and urlsplit(text).port != 0
    except ValueError:
        return False
