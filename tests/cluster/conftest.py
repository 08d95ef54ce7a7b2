import contextlib

import pytest

from conformance.process import BrokerProcess


@pytest.fixture
def start(store_url):
    with contextlib.ExitStack() as stack:

        def start_node(name, *flags, url=store_url):
            node = BrokerProcess(
                "--redis-port",
                0,
                *flags,
                env={"RABBITMQ_NODENAME": f"n@{name}", "LEVERET_STORE": url},
            )
            stack.callback(node.kill)
            return node

        yield start_node


@pytest.fixture
def database(store_url):
    return store_url.rpartition("/")[2]
