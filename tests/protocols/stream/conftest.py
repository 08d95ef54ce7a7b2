import contextlib

import pytest

from conformance.stream.client import StreamClient


@pytest.fixture
def dial():
    """Gives a client of this broker that has logged in."""
    with contextlib.ExitStack() as stack:

        def log_in(broker, *login, **options):
            return stack.enter_context(StreamClient(broker.stream_port)).log_in(*login, **options)

        yield log_in


@pytest.fixture
def client(leveret, dial):
    """It has made the stream `s`, and is its publisher 0."""
    opened = dial(leveret)
    opened.create("s")
    opened.declare_publisher(0, "s")
    return opened
