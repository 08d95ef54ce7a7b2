"""How the page signs in through an OAuth 2 provider."""

from leveret.config.given import Given
from leveret.config.model import Config


def read(config: Config, given: Given) -> None:
    pass
