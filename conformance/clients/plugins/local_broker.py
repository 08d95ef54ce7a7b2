"""Fixtures that point the aiormq and aio-pika suites at localhost in place of a container."""

from types import SimpleNamespace

import pytest
from yarl import URL


def pytest_configure():
    """Replaces the suite's check for Docker."""


def pytest_collection_modifyitems(items):
    """Keeps the tests that use the broker."""
    items[:] = [item for item in items if "rabbitmq_container" in item.fixturenames]


@pytest.fixture(scope="session")
def rabbitmq_container():
    return SimpleNamespace(host="127.0.0.1", ports={"5672/tcp": 5672, "5671/tcp": 5671})


@pytest.fixture(scope="session")
def amqp_direct_url(rabbitmq_container):
    return URL("amqp://guest:guest@127.0.0.1:5672//")
