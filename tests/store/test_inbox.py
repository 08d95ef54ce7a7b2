"""Small commits wait in one table, and are filed later."""

import contextlib
import shutil
import sqlite3

import pika
import pytest

from leveret import Broker, BrokerError
from leveret.core.log.batch import Batch
from leveret.store.errors import Full
from leveret.store.inbox import SHORTEST_RUN, Inbox
from leveret.store.removals import Removals
from leveret.store.room import FILING_BYTES
from leveret.store.sqlite import FILE_NAME, SqliteTables
from tests.helpers import Api, connect, connect_redis, drain_bodies


@pytest.fixture
def killed(tmp_path, monkeypatch):
    """The folder as a kill would leave it, with changes of every kind that are not yet filed."""
    monkeypatch.setattr("leveret.store.store.IDLE_SECONDS", 1000)
    with Broker(data_dir=tmp_path / "data") as broker:
        client = connect_redis(broker)
        client.set("gone", "x")
        Api(broker).put("queues/%2F/q", durable=True)
        for number in range(20):
            client.hset("hash", number, "a value that can be found")
            client.rpush("list", f"{number:0300}")
            client.rpush("amqp:q", number)
            client.xadd("stream", {"n": number})
        client.pipeline().delete("gone").lpop("list", 5).xtrim("stream", 3, False).execute()
        return shutil.copytree(tmp_path / "data", tmp_path / "killed")


def check_contents(broker):
    client = connect_redis(broker)
    assert (client.get("gone"), client.hlen("hash")) == (None, 20)
    assert [int(item) for item in client.lrange("list", 0, -1)] == list(range(5, 20))
    assert [fields[b"n"] for _, fields in client.xrange("stream")] == [b"17", b"18", b"19"]
    assert drain_bodies(connect(broker).channel(), "q") == [b"%d" % each for each in range(20)]


def test_what_was_not_yet_filed_survives_a_kill(killed):
    with Broker(data_dir=killed) as broker:
        check_contents(broker)


def test_messages_confirmed_one_by_one_survive_a_kill_before_they_are_filed(tmp_path, monkeypatch):
    monkeypatch.setattr("leveret.store.store.IDLE_SECONDS", 1000)
    bodies = [b"%d" % number for number in range(2 * SHORTEST_RUN)]
    with Broker(data_dir=tmp_path / "data") as broker:
        channel = connect(broker).channel()
        channel.queue_declare("q", durable=True)
        channel.confirm_delivery()
        for body in bodies:
            channel.basic_publish("", "q", body, pika.BasicProperties(delivery_mode=2))
        killed = shutil.copytree(tmp_path / "data", tmp_path / "killed")
    looked_at = shutil.copytree(killed, tmp_path / "looked at") / FILE_NAME
    with contextlib.closing(sqlite3.connect(looked_at)) as database:
        assert database.execute("SELECT count(*) FROM inbox").fetchone()[0] >= SHORTEST_RUN
    with Broker(data_dir=killed) as broker:
        assert drain_bodies(connect(broker).channel(), "q") == bodies


@pytest.fixture
def refused_counts(monkeypatch):
    """The write-ahead log has room for filing only one batch at a time."""

    def file_batches(tables, count):
        if count > 1:
            counts.append(count)
            full = sqlite3.OperationalError("database or disk is full")
            full.sqlite_errorcode = sqlite3.SQLITE_FULL
            raise full
        healthy(tables, count)

    counts, healthy = [], SqliteTables._file_batches
    monkeypatch.setattr(SqliteTables, "_file_batches", file_batches)
    return counts


def test_batches_are_filed_one_at_a_time_if_there_is_no_room_for_all(killed, refused_counts):
    with Broker(data_dir=killed) as broker:
        check_contents(broker)
    assert refused_counts[0] > 80


@pytest.mark.usefixtures("refused_counts")
def test_room_for_filing_is_kept_after_a_kill_too(tmp_path):
    # These fill their pages, so each of the scattered ones splits a page.
    fields = {b"%04d" % number: bytes(4050) for number in range(1000)}
    scattered = {b"%04d+" % number: bytes(180) for number in range(0, 1000, 10)}
    with contextlib.closing(SqliteTables(tmp_path / "data")) as tables:
        tables.open()
        for some in (fields, scattered, {b"last": b"x"}):
            tables.commit("/", Batch({"vhost": {}}, fields=some))
        killed = shutil.copytree(tmp_path / "data", tmp_path / "killed")
    with contextlib.closing(SqliteTables(killed)) as tables:
        assert dict(tables.open()["/"].fields) == fields | scattered | {b"last": b"x"}


def test_first_batch_that_does_not_fit_keeps_no_room_for_filing(tmp_path, monkeypatch):
    def no_room(*_):
        raise Full("the disk is full")

    tables = SqliteTables(tmp_path)
    tables.open()
    monkeypatch.setattr(Inbox, "add", no_room)
    with contextlib.closing(tables):
        with pytest.raises(Full):
            tables.commit("/", Batch(fields={b"name": b"value"}))
        tables.tidy(idle=True)
        assert (tmp_path / "leveret.db-wal").stat().st_size < FILING_BYTES


def test_damaged_batch_is_refused(killed):
    with contextlib.closing(sqlite3.connect(killed / "leveret.db")) as database, database:
        database.execute("UPDATE inbox SET data = substr(data, 2) WHERE id = 9")
    with pytest.raises(BrokerError, match="batch 9 of the inbox fails its checksum"):
        Broker(data_dir=killed).start()


def test_removals_that_were_only_noted_are_made_at_the_next_start(tmp_path, monkeypatch):
    def no_room(*_):
        full = sqlite3.OperationalError("database or disk is full")
        full.sqlite_errorcode = sqlite3.SQLITE_FULL
        raise full

    with Broker(data_dir=tmp_path) as broker:
        connect_redis(broker).mset(dict.fromkeys("abcde", "x" * 40_000))
        connect_redis(broker).sadd("set", *range(5000))
    with Broker(data_dir=tmp_path) as broker, monkeypatch.context() as patch:
        patch.setattr(SqliteTables, "_set_aside", no_room)
        patch.setattr(Removals, "step", no_room)
        connect_redis(broker).pipeline().delete("a", "b", "d", "set").set("f", 1).execute()
        killed = shutil.copytree(tmp_path, tmp_path / "killed")
    with Broker(data_dir=killed) as broker:
        client = connect_redis(broker)
        assert {key: client.strlen(key) for key in client.keys("*")} == {
            b"c": 40_000, b"e": 40_000, b"f": 1,
        }  # fmt: skip
