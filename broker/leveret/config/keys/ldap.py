"""The settings of the LDAP back end."""

from leveret.config.given import Given
from leveret.config.model import Config


def read(config: Config, given: Given) -> None:
    pass
