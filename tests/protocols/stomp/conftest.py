import contextlib

import pytest

from conformance.stomp.client import Client


@pytest.fixture
def dial():
    """Connects to a broker of either kind, or to a port."""
    with contextlib.ExitStack() as opened:

        def dial(broker, *arguments, **options):
            port = broker if isinstance(broker, int) else broker.stomp_port
            return opened.enter_context(Client(port, *arguments, **options))

        yield dial


@pytest.fixture
def client(dial, leveret):
    return dial(leveret)
