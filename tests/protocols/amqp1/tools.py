import contextlib

import pytest

from conformance.amqp1.client import Ended


@contextlib.contextmanager
def ended(what, condition, text=""):
    with pytest.raises(Ended) as caught:
        yield
    assert (caught.value.name, caught.value.condition) == (what, f"amqp:{condition}")
    assert text in (caught.value.description or "")


def name_in(address):
    return address.removeprefix("/queues/")


def fill(client, address, *bodies, **fields):
    sender = client.sender(address)
    for body in bodies:
        assert sender.publish(body, **fields).name == "accepted"
    return sender
