"""A suspend or a change of the system's clock, simulated by moving what the broker reads."""

import signal
import socket
import time

import pytest

from conformance.amqp.wire import PROTOCOL_HEADER
from conformance.process import BrokerProcess
from leveret import Broker
from leveret.server import loop
from tests.helpers import TO_DEAD, Gate, bodies, connect, connect_redis, count, posix_only, refused

HOUR = 3600


class Machine:
    shift = 0

    def read(self, real):
        return lambda *which: real(*which) + self.shift

    def set_clock(self, seconds):
        time.sleep(0.02)  # As in any real suspend, the loop's own clock moves a little too.
        self.shift += seconds


@pytest.fixture
def machine(monkeypatch):
    machine, (day, steady, coarse) = Machine(), loop._REAL
    monkeypatch.setattr(loop, "_REAL", (machine.read(day), steady, machine.read(coarse)))
    return machine


@pytest.fixture
def broker(machine):
    queues = [{"name": "dead"}, {"name": "q", "arguments": TO_DEAD}]
    with Broker(definitions={"queues": queues}) as broker:
        yield broker


def lead(broker):
    """By how many hours the broker's time is ahead of the real one."""
    return round((connect_redis(broker).time()[0] - time.time()) / HOUR, 2)


def test_what_came_due_in_a_suspend_happens_on_waking(machine, broker):
    broker.publish("", "q", b"due", expiration=f"{HOUR * 1000}")
    broker.publish("", "q", b"not due", expiration=f"{3 * HOUR * 1000}")
    machine.set_clock(2 * HOUR)
    assert bodies(broker.wait_for("dead")) == [b"due"]
    assert lead(broker) == 2


def test_first_message_after_a_suspend_gets_its_whole_life(machine, broker):
    machine.set_clock(2 * HOUR)
    broker.publish("", "q", b"fresh", expiration="60000")
    broker.advance(50)
    assert (bodies(broker.peek("q")), lead(broker)) == ([b"fresh"], 2.01)


def test_suspend_counts_against_no_consumer_and_no_unused_queue(machine, broker):
    channel = connect(broker).channel()
    channel.queue_declare("unused", arguments={"x-expires": 60_000})
    broker.publish("", "q", b"work")
    next(channel.consume("q"))
    machine.set_clock(2 * HOUR)
    broker.advance(50)
    assert (lead(broker), count(channel, "unused")) == (2.01, 0)
    broker.advance(1800)
    with refused(406, "timed out"):
        count(channel, "q")


def test_suspend_does_not_fail_a_command_that_waits_for_the_disk(machine, paging, monkeypatch):
    client = connect_redis(paging)
    client.rpush("list", *[bytes(1000)] * 100)
    paging.restart()
    gate, waiting = (
        Gate(monkeypatch, "read"),
        connect_redis(paging).connection_pool.get_connection(),
    )
    gate.open.clear()
    waiting.send_command("LINDEX", "list", 50)
    assert gate.reached.wait(10)
    machine.set_clock(HOUR)
    assert not waiting.can_read(0.4)
    gate.open.set()
    assert waiting.read_response() == bytes(1000)


def test_clock_set_back_stops_nothing_and_setting_it_right_fires_nothing(machine, broker):
    broker.publish("", "q", b"soon", expiration="100")
    broker.publish("", "q", b"later", expiration="60000")
    machine.set_clock(-HOUR)
    assert bodies(broker.wait_for("dead")) == [b"soon"]
    assert lead(broker) == 0
    machine.set_clock(HOUR)
    assert (lead(broker), bodies(broker.peek("q"))) == (0, [b"later"])


def test_advance_and_suspend_add_up(machine, broker):
    broker.advance(5 * HOUR)
    machine.set_clock(HOUR)
    assert lead(broker) == 6


@posix_only
def test_time_in_which_the_broker_is_stopped_is_not_the_clients(tmp_path):
    (tmp_path / "rabbitmq.conf").write_text("handshake_timeout = 1500")
    with (
        BrokerProcess("--in-memory", "--config", tmp_path / "rabbitmq.conf") as broker,
        connect(broker, heartbeat=1) as beating,
        socket.create_connection(("127.0.0.1", broker.port), 10) as greeting,
    ):
        channel = beating.channel()
        broker.process.send_signal(signal.SIGSTOP)
        time.sleep(2.6)
        broker.process.send_signal(signal.SIGCONT)
        assert channel.queue_declare("q")
        greeting.sendall(PROTOCOL_HEADER)
        answer = greeting.makefile("rb").read()  # It ends at the deadline, which still holds.
        assert b"Leveret" in answer
