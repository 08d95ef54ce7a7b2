import contextlib
import functools
import gc
import logging
import os
import sys
from unittest import mock

import hypothesis
import pika
import pytest

from conformance import process
from conformance.cluster.postgres import Postgres, find_programs
from leveret import Broker
from leveret.core.node import Node
from tests.helpers import Api, connect, need
from tests.nursery import Nursery

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
# No test trusts a public authority, and aiohttp reads them all twice when it is imported.
os.environ["SSL_CERT_FILE"] = os.devnull


def pytest_sessionstart():
    gc.set_threshold(50_000)


def pytest_collection_finish():
    """What has been imported stays, so the collector need not go through it again and again."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _forked_brokers():
    """One that is given options for Popen starts the long way, as all do except on Linux."""
    with contextlib.ExitStack() as ending:

        @functools.cache
        def nursery():
            return ending.enter_context(contextlib.closing(Nursery()))

        def fork(arguments, env, **options):
            return spawn(arguments, env, **options) if options else nursery().fork(arguments, env)

        spawn = process.spawn
        if sys.platform == "linux":
            ending.enter_context(mock.patch.object(process, "spawn", fork))
        yield


@pytest.fixture(autouse=True)
def _no_internal_errors(caplog):
    yield
    records = [r for r in caplog.get_records("call") if r.name.startswith(("leveret", "aiohttp"))]
    assert [r.getMessage() for r in records if r.exc_info and r.levelno >= logging.ERROR] == []


@pytest.fixture
def connection(leveret):
    opened = connect(leveret)
    yield opened
    with contextlib.suppress(pika.exceptions.AMQPError):
        opened.close()


@pytest.fixture
def channel(connection):
    return connection.channel()


@pytest.fixture
def api(leveret):
    return Api(leveret)


@pytest.fixture
def disk(tmp_path):
    with Broker(data_dir=tmp_path / "data") as broker:
        yield broker


@pytest.fixture
def paging(tmp_path, monkeypatch):
    """A broker with no budget, which pages out whatever it can."""

    def small_node(*arguments):
        node = Node(*arguments)
        node.budget.limit = 0
        return node

    # Compiled modules do not see a patch, and the server is never compiled.
    monkeypatch.setattr("leveret.server.server.Node", small_node)
    with Broker(data_dir=tmp_path / "data") as broker:
        yield broker


@pytest.fixture(params=["in memory", "on disk"])
def either(request):
    return request.getfixturevalue("leveret" if request.param == "in memory" else "disk")


@pytest.fixture(scope="session")
def postgres():
    if sys.platform != "linux":
        pytest.skip("the tests can start PostgreSQL only on Linux")
    need(find_programs(), "PostgreSQL")
    # Only a crash of the machine would miss the syncs.
    with contextlib.closing(Postgres(fsync="off", autovacuum="off")) as server:
        yield server


@pytest.fixture
def store_url(postgres):
    return postgres.url(postgres.new_database())


@pytest.fixture
def configured(tmp_path):
    """Starts a broker with these lines as its rabbitmq.conf."""
    with contextlib.ExitStack() as running:

        def start(text, *flags, **env):
            (tmp_path / "rabbitmq.conf").write_text(text)
            flags = flags or ["--in-memory"]
            broker = process.BrokerProcess("--config", tmp_path / "rabbitmq.conf", *flags, env=env)
            return running.enter_context(broker)

        yield start
