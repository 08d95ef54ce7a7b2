"""The settings of the OAuth 2 back end."""

from leveret.config.given import Given
from leveret.config.model import Config


def read(config: Config, given: Given) -> None:
    pass
