"""With AMQP1_PEER set to a RabbitMQ's port, the tests that take `port` run on that instead."""

import contextlib
import os
import secrets
from types import SimpleNamespace

import pytest

from conformance.amqp1.client import Client
from leveret import Broker
from tests.helpers import connect


@pytest.fixture(scope="module")
def port():
    if "AMQP1_PEER" in os.environ:
        yield int(os.environ["AMQP1_PEER"])
    else:
        with Broker() as broker:
            yield broker.port


@pytest.fixture(scope="module")
def older(port):
    """A channel of AMQP 0-9-1."""
    with contextlib.closing(connect(SimpleNamespace(port=port))) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        yield channel


@pytest.fixture
def declare(older):
    """Makes a queue with a new name, and returns its address."""

    def declare(queue_type="classic", **arguments):
        name = f"q{secrets.token_hex(6)}"
        arguments = {f"x-{key.replace('_', '-')}": value for key, value in arguments.items()}
        older.queue_declare(name, durable=True, arguments=arguments | {"x-queue-type": queue_type})
        return f"/queues/{name}"

    return declare


@pytest.fixture
def client(port):
    with Client(port) as client:
        yield client
