"""A disk that is really full: a limit on file size or, under `make full-disk`, a file system."""

import contextlib
import os
import sys
import tempfile
from functools import partial

import pytest
import redis

from conformance.bulk import DELIVER, Amqp, declare, message, method
from conformance.process import BrokerProcess
from leveret import Broker
from tests.helpers import Api, connect_redis, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the reserve is Linux's")
resource = pytest.importorskip("resource", reason="the reserve is Linux's")

SMALL_DISK = os.environ.get("SMALL_DISK")
DISK_BYTES = 12_000_000
BODY = b"x" * 50_000
CONFIRM = method("basic.ack")[:11]


@pytest.fixture
def broker(tmp_path):
    config = tmp_path / "rabbitmq.conf"
    config.write_text("disk_free_limit.absolute = 0\n")
    with tempfile.TemporaryDirectory(dir=SMALL_DISK or tmp_path) as folder:
        flags = "--data-dir", folder, "--redis-port=0"
        started = BrokerProcess(*flags, env={"RABBITMQ_CONFIG_FILE": str(config)})
        if not SMALL_DISK:
            resource.prlimit(started.process.pid, resource.RLIMIT_FSIZE, (DISK_BYTES, DISK_BYTES))
        started.folder = folder
        yield started
        started.kill()


def is_blocked(broker):
    return Api(broker).request("GET", "health/checks/alarms").status_code == 503


def fill(broker, scale=1, **arguments):
    """Returns a publisher that is waiting for a confirm, and how many it has had."""
    publisher, confirmed = Amqp(broker.port), 0
    publisher.do(declare("q", **arguments), method("confirm.select"))
    while True:
        publisher.socket.settimeout(30)
        publisher.socket.sendall(message("q", BODY * scale, delivery_mode=2))
        publisher.socket.settimeout(0.05)
        while True:
            with contextlib.suppress(TimeoutError):
                assert publisher.socket.recv(1000).startswith(CONFIRM)
                break
            if is_blocked(broker):
                assert confirmed * len(BODY) * scale > DISK_BYTES / 2
                return publisher, confirmed
        confirmed += 1
        assert confirmed * len(BODY) * scale < 3 * DISK_BYTES, "the disk never filled"


def drain(worker, count):
    worker.until(DELIVER, count, method("basic.consume", queue="q"))
    worker.do(method("basic.ack", delivery_tag=count, multiple=True))


WAYS_OUT = {
    "drain": drain,
    "purge": lambda worker, _: worker.do(method("queue.purge", queue="q")),
    "delete": lambda worker, _: worker.do(method("queue.delete", queue="q")),
}


@pytest.mark.parametrize("way", WAYS_OUT)
@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_broker_gets_out_by_itself_and_what_left_stays_away(broker, way, queue_type):
    publisher, confirmed = fill(broker, queue_type=queue_type)
    with Amqp(broker.port) as newcomer, Amqp(broker.port) as worker:
        newcomer.do(declare("new"))
        worker.do(declare("q", queue_type=queue_type))
        WAYS_OUT[way](worker, confirmed)
        publisher.until(CONFIRM)
    publisher.until(CONFIRM, sending=declare("next") + message("next", BODY, delivery_mode=2))
    assert broker.stop() == 0
    with Broker(data_dir=broker.folder) as reopened:
        left = {each["name"]: each["messages"] for each in Api(reopened).get("queues")}
    assert left == {"new": 0, "next": 1} | {"drain": {"q": 1}, "purge": {"q": 0}}.get(way, {})


def test_stop_that_cannot_store_says_so_and_keeps_what_was_confirmed_and_acked(broker):
    with Amqp(broker.port) as early:
        early.do(
            declare("small"),
            method("tx.select"),
            message("small", delivery_mode=2),
            method("tx.commit"),
        )
    _publisher, confirmed = fill(broker, scale=10)
    with Amqp(broker.port) as worker:
        worker.until(b"\x00\x3c\x00\x47", sending=method("basic.get", queue="small"))
        worker.do(method("basic.ack", delivery_tag=1))
    assert broker.stop() == 1
    assert "could not be stored" in broker.log
    with Broker(data_dir=broker.folder) as reopened:
        assert (len(reopened.peek("q")), reopened.peek("small")) == (confirmed, [])


def test_popping_clears_a_disk_that_a_list_has_filled(broker):
    client, pushed = connect_redis(broker), 0
    with contextlib.suppress(redis.exceptions.OutOfMemoryError):
        for _ in range(3 * DISK_BYTES // len(BODY)):
            pushed = client.rpush("list", BODY)
    assert DISK_BYTES / 2 < pushed * len(BODY) < 2 * DISK_BYTES
    assert [client.lpop("list") for _ in range(pushed)] == [BODY] * pushed
    eventually(lambda: client.ping() and not is_blocked(broker))
    assert client.rpush("list", BODY) == 1
    assert broker.stop() == 0


def fill_with(add):
    """Returns how many were stored."""
    for count in range(3 * DISK_BYTES // 20_000):
        try:
            add(count, BODY[:20_000])
        except redis.exceptions.OutOfMemoryError:
            return count
    pytest.fail("the disk never filled")


@pytest.mark.parametrize("way", ["flush", "every other key", "hash"])
def test_one_large_deletion_clears_a_disk_that_values_have_filled(broker, way):
    client = connect_redis(broker, socket_timeout=30)
    connect_redis(broker, db=1).set("kept", BODY)
    count = fill_with(partial(client.hset, "hash") if way == "hash" else client.set)
    if way == "flush":
        client.flushdb()
    else:
        client.delete("hash", *range(0, count, 2))
    eventually(lambda: client.ping() and not is_blocked(broker))
    assert client.set("next", BODY)
    assert broker.stop() == 0
    with Broker(data_dir=broker.folder) as reopened:
        left = [b"%d" % each for each in range(1, count, 2)] if way == "every other key" else []
        assert set(connect_redis(reopened).keys()) == {b"next", *left}
        assert connect_redis(reopened, db=1).get("kept") == BODY
