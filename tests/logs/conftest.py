import pytest

from tests.config.conftest import configured

__all__ = ["configured"]


@pytest.fixture
def lines(caplog):
    """Finds the lines of the log that hold some words."""
    caplog.set_level("INFO", "leveret")
    return lambda words: [line for line in caplog.messages if words in line]
