"""How the page signs in through an OAuth 2 provider."""

from dataclasses import dataclass


@dataclass
class SignInSettings:
    pass
