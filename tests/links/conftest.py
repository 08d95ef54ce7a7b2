import pytest

from leveret import Broker


@pytest.fixture
def far():
    """Another broker, for the far end of a link."""
    with Broker() as broker:
        yield broker
