"""What is let go from memory comes back as it was, and what is stored once lasts for all."""

import contextlib
import dataclasses
import random
import sqlite3

import pika
import pytest

from conformance.bulk import Amqp, declare, message, method
from leveret import Broker
from leveret.store.tables import Tables
from tests.helpers import PERSISTENT, TO_DEAD, Api, Gate, bodies, connect, drain, drain_bodies

QUEUES = [f"queue-{number}" for number in range(20)]


def take(channel, queue, wanted):
    deliveries = channel.consume(queue)
    return [next(deliveries) for _ in range(wanted)]


@pytest.mark.parametrize("mode", [1, 2])
@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_unacked_messages_that_were_let_go_return_and_die_whole(paging, queue_type, mode):
    connection = connect(paging)
    channel, sent = connection.channel(), [b"%03d" % number * 500 for number in range(100)]
    channel.queue_declare("dead", durable=True)
    channel.queue_declare("q", durable=True, arguments=TO_DEAD | {"x-queue-type": queue_type})
    for body in sent:
        properties = pika.BasicProperties(delivery_mode=mode, message_id=body[:3].decode())
        channel.basic_publish("", "q", body, properties)
    take(channel, "q", 100)
    paging.advance(5)
    assert bodies(paging.peek("q", state="unacked")) == sent
    channel.basic_nack(40, multiple=True, requeue=False)
    channel.close()
    paging.advance(5)
    channel = connection.channel()
    found = drain(channel, "dead") + drain(channel, "q")
    assert [(p.message_id.encode(), body) for _, p, body in found] == [(b[:3], b) for b in sent]
    assert [delivery.redelivered for delivery, _, _ in found] == [False] * 40 + [True] * 60


def hold_hollow_messages(broker, **options):
    channel, sent = connect(broker).channel(), [b"%03d" % number * 5000 for number in range(300)]
    channel.queue_declare("dead", durable=True)
    channel.queue_declare("q", durable=True, arguments=TO_DEAD, **options)
    for body in sent:
        channel.basic_publish("", "q", body, PERSISTENT)
    take(channel, "q", len(sent))
    broker.advance(5)
    return channel, sent


@pytest.mark.parametrize("auto_delete", [False, True])
def test_dead_letters_outlive_a_queue_that_goes_just_after_their_nack(paging, auto_delete):
    channel, sent = hold_hollow_messages(paging, auto_delete=auto_delete)
    channel.basic_nack(0, multiple=True, requeue=False)
    if not auto_delete:
        channel.queue_delete("q")
    channel.connection.close()
    assert bodies(paging.peek("dead")) == sent


def test_transaction_that_rejects_what_was_let_go_before_it_is_one_commit(paging, monkeypatch):
    channel, sent = hold_hollow_messages(paging)
    batches, commit = [], Tables.commit
    monkeypatch.setattr(Tables, "commit", lambda *a: batches.append(a[-1]) or commit(*a))
    channel.tx_select()
    channel.basic_nack(0, multiple=True, requeue=False)
    channel.basic_publish("", "dead", b"last", PERSISTENT)
    channel.tx_commit()
    assert [sum(log.messages for log in each.logs) for each in batches if each.chunks] == [301]
    assert sorted(bodies(paging.peek("dead"))) == [*sent, b"last"]


def test_stream_is_readable_after_a_transaction_on_what_its_retention_removed(paging):
    channel = connect(paging).channel()
    limits = {"x-max-length-bytes": 3_000_000, "x-stream-max-segment-size-bytes": 100_000}
    channel.queue_declare("s", durable=True, arguments={"x-queue-type": "stream", **limits})

    def publish(count):
        for _ in range(count):
            channel.basic_publish("", "s", bytes(15_000), PERSISTENT)

    def read(channel, count):
        channel.basic_qos(prefetch_count=count)
        deliveries = channel.consume("s", arguments={"x-stream-offset": "first"})
        return [next(deliveries)[1].headers["x-stream-offset"] for _ in range(count)]

    publish(150)
    assert read(channel, 150) == list(range(150))
    paging.advance(5)
    publish(400)
    paging.advance(5)
    channel.tx_select()
    channel.basic_nack(0, multiple=True, requeue=False)
    channel.tx_commit()
    assert read(channel.connection.channel(), 1)[0] > 150


def test_publisher_waits_for_a_slow_store_though_only_others_are_paged_out(disk, monkeypatch):
    gate, names = Gate(monkeypatch), [f"queue-{number}" for number in range(4000)]
    with Amqp(disk.port) as client:
        client.do(*(declare(name, durable=False) for name in names))
        gate.open.clear()
        client.socket.settimeout(1)
        with pytest.raises(TimeoutError):  # noqa: PT012
            for name in names:
                # Slowly enough that none of them has to be paged out itself.
                client.socket.sendall(message(name, bytes(30_000)) + client.question)
                client.socket.recv(100)
        gate.open.set()


def test_auto_delete_exchange_goes_with_its_last_queue_and_not_after_the_sweep(leveret, channel):
    bindings = [{"source": "x", "destination": "q", "routing_key": str(n)} for n in range(20_000)]
    exchanges = [{"name": "x", "auto_delete": True}]
    Api(leveret).post("definitions", exchanges=exchanges, queues=[{"name": "q"}], bindings=bindings)
    channel.queue_delete("q")
    channel.exchange_declare("x", durable=True, auto_delete=True)
    leveret.advance(1)
    assert Api(leveret).get("exchanges/%2F/x")["auto_delete"]


def test_shared_body_is_stored_once_and_lasts_until_its_last_queue_is_done(tmp_path):
    def stored():
        with contextlib.closing(sqlite3.connect(tmp_path / "leveret.db")) as database:
            rows = database.execute("SELECT data FROM chunks UNION ALL SELECT data FROM bodies")
            return sum(len(data) for (data,) in rows)

    body = random.Random(1).randbytes(100_000)
    with Broker(data_dir=tmp_path) as broker:
        channel = connect(broker).channel()
        for name in ["dead", *QUEUES]:
            channel.queue_declare(name, durable=True, arguments=TO_DEAD)
        for name in QUEUES:
            channel.queue_bind(name, "amq.fanout")
        channel.confirm_delivery()
        channel.basic_publish("amq.fanout", "", body, PERSISTENT)
    assert len(body) < stored() < 2 * len(body)
    with Broker(data_dir=tmp_path) as broker:
        channel = connect(broker).channel()
        channel.queue_purge(QUEUES[0])
        channel.queue_delete(QUEUES[1])
        channel.basic_reject(channel.basic_get(QUEUES[2])[0].delivery_tag, requeue=False)
        assert all(drain_bodies(channel, name) == [body] for name in QUEUES[3:])
        broker.restart()
        assert bodies(broker.peek("dead")) == [body]


def test_bindings_that_are_still_being_swept_neither_route_nor_come_back(disk, monkeypatch):
    def as_if_killed_in_the_sweep(tables, scope, batch):
        kept = {key: record for key, record in batch.definitions.items() if record is not None}
        commit(tables, scope, dataclasses.replace(batch, definitions=kept))

    commit = Tables.commit
    monkeypatch.setattr(Tables, "commit", as_if_killed_in_the_sweep)
    keys = [str(number) for number in range(3000)]
    bindings = [{"source": "amq.direct", "destination": "q", "routing_key": key} for key in keys]
    Api(disk).post("definitions", queues=[{"name": "q"}], bindings=bindings)
    with Amqp(disk.port) as client:
        client.do(  # In one write, so that the sweep has had only one slice.
            method("queue.delete", queue="q"),
            declare("q"),
            method("queue.bind", queue="q", exchange="amq.direct", routing_key=keys[0]),
            *(message(key, exchange="amq.direct") for key in keys[:2]),
        )
        assert client.ready("q") == 1
    disk.restart()
    assert [each["routing_key"] for each in Api(disk).get("queues/%2F/q/bindings")] == [
        "q",
        keys[0],
    ]
