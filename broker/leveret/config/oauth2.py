"""The settings of the OAuth 2 back end."""

from dataclasses import dataclass


@dataclass
class OAuth2Settings:
    pass
