"""No wait in the database is for ever, and none of the database's own defaults matters."""

import contextlib
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import psycopg
import pytest

from conformance.cluster.postgres import Postgres
from leveret.cluster.tables import LeasedTables
from leveret.core.base.errors import StartupError
from leveret.core.log.batch import Batch
from leveret.core.node import NODE_SCOPE
from leveret.core.vhost import VHOST_KEY
from leveret.store import link
from leveret.store.errors import Fenced, Unavailable
from leveret.store.store import Store
from tests.helpers import PERSISTENT, Api, connect, drain_bodies, eventually

USERS_LOCK = "SELECT 1 FROM leveret.cluster FOR UPDATE"


def is_healthy(node):
    return Api(node).request("GET", "health/checks/is-in-service").ok


@pytest.fixture
def tables(store_url):
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(contextlib.closing(LeasedTables(store_url)))


@pytest.fixture
def pool():
    threads = ThreadPoolExecutor()
    yield threads
    threads.shutdown(wait=False)


def has_stopped(node):
    """Its store's thread may run on for a moment after the signal."""
    threads = psutil.Process(node.process.pid).threads()
    return {psutil.Process(each.id).status() for each in threads} == {psutil.STATUS_STOPPED}


def test_node_frozen_in_a_user_change_holds_nobody_up_for_long(start, postgres, database, pool):
    owner, frozen = start("a"), start("b")
    channel = connect(owner).channel()
    channel.queue_declare("q", durable=True)
    channel.confirm_delivery()
    with postgres.holding(USERS_LOCK, database):
        pool.submit(Api(frozen).put, "users/ann", password="ann", tags="")
        eventually(postgres.has_waiter)
        frozen.process.send_signal(signal.SIGSTOP)
        eventually(lambda: has_stopped(frozen))
    change = pool.submit(Api(owner).add_user, "bob")
    eventually(postgres.has_waiter)
    # Sooner than the database would end the frozen node's transaction by itself.
    pool.submit(channel.basic_publish, "", "q", b"", PERSISTENT).result(9)
    change.result(9)
    frozen.process.send_signal(signal.SIGCONT)
    eventually(
        lambda: [user["name"] for user in Api(owner).get("users")] == ["ann", "bob", "guest"]
    )


def test_health_fails_while_a_stranger_holds_a_lock(start, postgres, database, pool):
    node = start("a")
    with postgres.holding(USERS_LOCK, database):
        change = pool.submit(Api(node).add_user, "ann")
        eventually(lambda: not is_healthy(node), 10)
        eventually(lambda: "lock timeout" in node.log, 10)  # Another thread reads the log.
    change.result(10)
    eventually(lambda: is_healthy(node))


def test_transaction_that_is_left_open_is_ended(tables, monkeypatch):
    monkeypatch.setattr(link, "IDLE_SECONDS", 0.3)
    stuck, other = tables(), tables()
    stuck.open()
    stuck.finish_setup()
    stuck.execute("BEGIN")
    stuck.execute(USERS_LOCK)
    other.commit(NODE_SCOPE, Batch({"key": {}}))
    assert other.load(NODE_SCOPE)[NODE_SCOPE].definitions == {"key": {}}


def test_long_statement_is_ended_unless_the_work_is_known_to_be_long(tables, monkeypatch):
    monkeypatch.setattr(link, "STATEMENT_SECONDS", 0.2)
    session = tables().link
    with session.long_transaction():
        session.execute("SELECT pg_sleep(0.3)")
    with pytest.raises(psycopg.errors.QueryCanceled):
        session.execute("SELECT pg_sleep(0.3)")


async def test_session_that_never_answers_is_given_up(tables, monkeypatch):
    monkeypatch.setattr(link, "ANSWER_SECONDS", 0.2)
    monkeypatch.setattr("leveret.store.store.LOOK_SECONDS", 0.05)
    store = Store(backend := tables())
    [(pid,)] = backend.rows("SELECT pg_backend_pid()")
    os.kill(pid, signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable):
            await store.run(backend.rows, "SELECT 1")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert await store.run(backend.rows, "SELECT 1") == [(1,)]
    await store.close()


def test_wait_for_a_standby_outlasts_the_limits(postgres, pool, monkeypatch):
    with contextlib.closing(Postgres()) as server:
        with contextlib.closing(LeasedTables(server.url())) as first:
            first.open()
        server.require_standby()
        for limit in ("STATEMENT_SECONDS", "LOCK_SECONDS", "IDLE_SECONDS"):
            monkeypatch.setattr(link, limit, 0.3)
        waiting = "SELECT 1 FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        waiting += " AND query_start < now() - interval '0.6 s'"
        with contextlib.closing(LeasedTables(server.url())) as tables:
            commit = pool.submit(tables.commit, "v", Batch({VHOST_KEY: {}}))
            while not server.execute(waiting):
                if commit.done():  # The setting takes a moment to reach commits.
                    commit.result()
                    commit = pool.submit(tables.commit, "v", Batch({VHOST_KEY: {}}))
            server.require_standby(False)
            assert commit.result(30) is None


def test_node_frozen_while_it_starts_is_passed_and_then_stores_nothing(tables, monkeypatch, pool):
    monkeypatch.setattr(link, "IDLE_SECONDS", 0.3)
    frozen = tables()
    with monkeypatch.context() as patch:
        patch.setattr(link.Link, "_show_life", lambda *_: None)
        frozen.open()
    pool.submit(tables().open).result(10)
    with pytest.raises(psycopg.OperationalError):
        frozen.commit(NODE_SCOPE, Batch({"first user": {}}))
    with pytest.raises(Fenced):
        frozen.commit(NODE_SCOPE, Batch({"first user": {}}))


def test_slow_setup_keeps_its_turn_and_the_others_say_why_they_give_up(tables, monkeypatch, caplog):
    monkeypatch.setattr(link, "IDLE_SECONDS", 0.5)
    monkeypatch.setattr("leveret.store.postgres.SETUP_SECONDS", 1)
    slow, waiting = tables(), tables()
    slow.open()
    with slow.link.long_transaction(), pytest.raises(StartupError, match="another node"):
        waiting.open()
    assert "waiting for another node" in caplog.text
    slow.finish_setup()
    waiting.open()


@pytest.mark.parametrize("encoding", ["SQL_ASCII", "LATIN1"])
def test_any_encoding_keeps_names_and_messages(start, postgres, encoding):
    url = postgres.url(postgres.new_database(f"ENCODING {encoding} LOCALE 'C' TEMPLATE template0"))
    first = start("a", url=url)
    channel = connect(first).channel()
    channel.queue_declare("队列", durable=True)
    channel.confirm_delivery()
    channel.basic_publish("", "队列", b"\xff", PERSISTENT)
    assert first.stop() == 0
    assert drain_bodies(connect(start("a", url=url)).channel(), "队列") == [b"\xff"]


def test_defaults_of_the_database_are_not_inherited(tables, postgres, database, pool):
    for default in (
        "default_transaction_isolation = serializable",
        "statement_timeout = 100",
        "idle_session_timeout = 100",
    ):
        postgres.execute(f"ALTER DATABASE {database} SET {default}")
    first, second = tables(), tables()
    first.open()
    first.finish_setup()
    time.sleep(0.2)
    with first.transaction():
        first.execute("UPDATE cluster SET shared_version = 1")
        commit = pool.submit(second.commit, NODE_SCOPE, Batch({"key": {}}))
        first.execute("SELECT pg_sleep(0.3)")
    commit.result(10)
    assert first.rows("SELECT shared_version FROM cluster") == [(2,)]
