import asyncio
import contextlib
import shutil
import sqlite3
import sys
from unittest import mock

import aio_pika
import pytest

from conformance.bulk import Amqp, declare, message, method
from conformance.process import BrokerProcess
from leveret import Broker, BrokerError
from leveret.core.log.lane import IDLE_BYTES
from leveret.store.errors import Full
from leveret.store.sqlite import SqliteTables
from tests.helpers import PERSISTENT, Api, Gate, connect, count, drain_bodies, eventually


@pytest.fixture
def folder(tmp_path):
    with Broker(data_dir=tmp_path) as broker:
        connect(broker).channel().queue_declare("q", durable=True)
        broker.publish("", "q", b"a body that can be found", delivery_mode=2)
    return tmp_path


def refusal_leaves_data_alone(folder, reason):
    before = (folder / "leveret.db").read_bytes()
    with pytest.raises(BrokerError, match=reason):
        Broker(data_dir=folder).start()
    return (folder / "leveret.db").read_bytes() == before


def test_second_broker_on_a_folder_is_refused(folder):
    with BrokerProcess("--data-dir", folder) as first:
        with pytest.raises(RuntimeError, match=r"status 1: leveret: .*another broker is using"):
            BrokerProcess("--data-dir", folder)
        assert count(connect(first).channel(), "q") == 1


def test_first_start_may_end_after_any_commit(tmp_path, monkeypatch):
    remains, commit = [], SqliteTables.commit

    def commit_and_copy(tables, scope, batch):
        commit(tables, scope, batch)
        remains.append(shutil.copytree(tmp_path / "data", tmp_path / str(len(remains))))

    monkeypatch.setattr(SqliteTables, "commit", commit_and_copy)
    with Broker(data_dir=tmp_path / "data"):
        pass
    monkeypatch.undo()
    assert len(remains) > 1
    for each in remains:
        with Broker(data_dir=each) as broker:
            assert connect(broker).channel().queue_declare("q", durable=True)


def test_newer_format_is_refused(folder):
    with contextlib.closing(sqlite3.connect(folder / "leveret.db")) as database:
        database.execute("PRAGMA user_version = 99")
    assert refusal_leaves_data_alone(folder, "format version 99")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data.replace(b"can be found", b"cam be found"),
        lambda data: data.replace(b'"auto_delete": false', b'"auto_delete": true '),
        lambda data: b"not a database" + data[14:],
        lambda data: data[: len(data) // 2],
    ],
    ids=["body", "definition", "header", "cut short"],
)
def test_damaged_file_is_refused(folder, damage):
    file = folder / "leveret.db"
    file.write_bytes(damage(file.read_bytes()))
    assert refusal_leaves_data_alone(folder, "is damaged")


@pytest.mark.skipif(sys.platform != "linux", reason="prlimit is Linux's")
async def test_full_disk_confirms_only_what_it_stored_and_recovers(tmp_path):
    import resource

    def limit_files_to(size):
        resource.prlimit(broker.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    async def publish_until_stuck():
        nonlocal confirmed
        while True:
            message = aio_pika.Message(b"%05d" % confirmed * 20_000, delivery_mode=2)
            sending = asyncio.ensure_future(channel.default_exchange.publish(message, "q"))
            while not (await asyncio.wait([sending], timeout=0.05))[0]:
                if Api(broker).request("GET", "health/checks/alarms").status_code == 503:
                    return sending
            sending.result()
            confirmed += 1

    confirmed, broker = 0, BrokerProcess("--data-dir", tmp_path)
    try:
        channel = await (await aio_pika.connect(broker.url)).channel()
        await channel.declare_queue("q", durable=True)
        limit_files_to(2_000_000)
        stuck = await publish_until_stuck()
        limit_files_to(4_000_000)
        await stuck
        confirmed += 1
        stuck = await publish_until_stuck()
    finally:
        broker.kill()
    await asyncio.gather(stuck, return_exceptions=True)
    assert "cannot write to the store" in broker.log
    with Broker(data_dir=tmp_path) as reopened:
        assert [int(m.body[:5]) for m in reopened.peek("q")] == list(range(confirmed))


@pytest.mark.parametrize(
    ("limit", "reason"), [("memory_limit", "low on memory"), ("disk_limit", "low on disk")]
)
def test_alarm_blocks_publishers_serves_consumers_and_clears(disk, limit, reason):
    publisher, consumer, events = connect(disk), connect(disk).channel(), []
    publisher.add_on_connection_blocked_callback(
        lambda _, frame: events.append(frame.method.reason)
    )
    publisher.add_on_connection_unblocked_callback(lambda *_: events.append("unblocked"))
    channel = publisher.channel()
    channel.queue_declare("q", durable=True)
    disk.publish("", "q", b"before")
    resources = disk._server.resources
    usual = getattr(resources, limit)

    setattr(resources, limit, 0 if limit == "memory_limit" else 2**62)
    while not Api(disk).get("nodes")[0]["alarms"]:
        publisher.process_data_events(0.01)
    channel.basic_publish("", "q", b"during", PERSISTENT)
    assert drain_bodies(consumer, "q") == [b"before"]

    setattr(resources, limit, usual)
    while len(events) < 2:
        publisher.process_data_events(0.01)
    assert events == [reason, "unblocked"]
    assert [message.body for message in disk.wait_for("q")] == [b"during"]


def test_health_fails_while_a_commit_hangs(tmp_path, monkeypatch):
    def is_healthy():
        return Api(broker).request("GET", "health/checks/is-in-service").ok

    monkeypatch.setattr("leveret.store.store.LOOK_SECONDS", 0.05)
    gate = Gate(monkeypatch)
    with Broker(data_dir=tmp_path) as broker, Amqp(broker.port) as client:
        client.do(declare("q"), method("tx.select"))
        gate.open.clear()
        client.socket.sendall(message("q", delivery_mode=2) + method("tx.commit"))
        eventually(lambda: not is_healthy(), 10)
        gate.open.set()
        client.until(method("tx.commit-ok"))
        eventually(is_healthy)


@contextlib.contextmanager
def no_room_for_messages(disk):
    """Yields the states of logs that are stored meanwhile. One message, in `stuck`, waits."""
    written, commit = [], SqliteTables.commit

    def commit_if_empty(tables, scope, batch):
        if batch.chunks:
            raise Full("no room")
        written.extend(batch.logs)
        commit(tables, scope, batch)

    with Amqp(disk.port) as publisher:
        publisher.do(declare("stuck"), method("tx.select"))
        with mock.patch.object(SqliteTables, "commit", commit_if_empty):
            publisher.socket.sendall(message("stuck", delivery_mode=2) + method("tx.commit"))
            while Api(disk).request("GET", "health/checks/alarms").ok:
                pass
            yield written
        publisher.until(method("tx.commit-ok"))


def test_each_purge_on_a_full_disk_is_stored_once(disk):
    names = [f"q{number}" for number in range(100)]
    with Amqp(disk.port) as client:
        client.do(*map(declare, names), method("tx.select"))
        client.do(*[message(name, delivery_mode=2) for name in names], method("tx.commit"))
        with no_room_for_messages(disk) as written:
            for name in names:
                client.do(method("queue.purge", queue=name))
            assert len(written) == len(names)
    disk.restart()
    assert [name for name in [*names, "stuck"] if disk.peek(name)] == ["stuck"]


def test_purge_of_what_a_full_disk_never_saw_leaves_the_count_right(disk, tmp_path):
    channel = connect(disk).channel()
    into_q = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "q"}
    for name, arguments in ("q", {}), ("source", into_q):
        channel.queue_declare(name, durable=True, arguments=arguments)
        disk.publish("", name, b"before", delivery_mode=2)
    channel.basic_get("q")
    disk.publish("", "q", bytes(IDLE_BYTES), delivery_mode=2)  # What follows it is paged out.
    with no_room_for_messages(disk):
        # Publishers are blocked by now, but a dead letter still arrives.
        channel.basic_reject(channel.basic_get("source")[0].delivery_tag, requeue=False)
        assert channel.queue_purge("q").method.message_count == 2
        remains = shutil.copytree(tmp_path / "data", tmp_path / "killed")
    with Broker(data_dir=remains) as reopened:
        assert count(connect(reopened).channel(), "q") == len(reopened.peek("q")) == 1
