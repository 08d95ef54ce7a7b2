import pytest


@pytest.fixture
def lines(caplog):
    """Finds the lines of the log that hold some words."""
    caplog.set_level("INFO", "leveret")
    return lambda words: [
        line
        for name, _, line in caplog.record_tuples
        if name.startswith("leveret") and words in line
    ]
