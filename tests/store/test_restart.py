import random
import shutil

import pika
import pytest

from conformance.crash.__main__ import run as run_crashes
from leveret import Broker
from tests.helpers import (
    PERSISTENT,
    Api,
    bodies,
    connect,
    count,
    drain,
    drain_bodies,
    posix_only,
    refused,
)


def test_durable_things_survive_and_transient_ones_do_not(either):
    channel = connect(either).channel()
    for name, durable in (("kept", True), ("lost", False)):
        channel.exchange_declare(name, "topic", durable=durable)
        channel.queue_declare(name, durable=durable)
        channel.queue_bind("kept", name, "a.#")
    channel.queue_declare("quorum", durable=True, arguments={"x-queue-type": "quorum"})
    properties = pika.BasicProperties(delivery_mode=2, headers={"n": 1}, message_id="m")
    channel.basic_publish("kept", "a.b", b"persistent", properties)
    channel.basic_publish("kept", "a.b", b"transient")
    channel.basic_publish("", "quorum", b"kept whatever its mode")

    either.restart()

    channel = connect(either).channel()
    [(delivery, received, body)] = drain(channel, "kept")
    assert (delivery.routing_key, delivery.redelivered, received, body) == (
        "a.b",
        False,
        properties,
        b"persistent",
    )
    assert drain_bodies(channel, "quorum") == [b"kept whatever its mode"]
    assert either.explain("kept", "a.c").queues == ["kept"]
    assert either.explain("lost", "a.c").notes == ["there is no exchange 'lost'"]
    with refused(404):
        count(channel, "lost")


def test_what_may_have_been_delivered_is_marked_and_what_was_acked_is_gone(either):
    channel = connect(either).channel()
    channel.queue_declare("q", durable=True)
    for body in (b"acked", b"requeued", b"unacked", b"untouched"):
        channel.basic_publish("", "q", body, PERSISTENT)
    for _ in range(3):
        channel.basic_get("q")
    channel.basic_ack(1)
    channel.basic_nack(2)
    either.restart()
    assert [(m.body, m.redelivered) for m in either.peek("q")] == [
        (b"requeued", True), (b"unacked", True), (b"untouched", False),
    ]  # fmt: skip


def test_users_permissions_policies_and_vhosts_are_stored(disk):
    api = Api(disk)
    api.put("vhosts/shop", default_queue_type="quorum")
    api.add_user("clerk", "monitoring", ("a", "b", "c"), "shop")
    api.put("topic-permissions/shop/clerk", exchange="amq.topic", write="x", read="y")
    api.put("operator-policies/shop/cap", pattern="", definition={"max-length": 5})
    api.put("vhost-limits/shop/max-queues", value=3)
    api.put("vhosts/gone")
    api.call("DELETE", "vhosts/gone")
    before = api.get("definitions")
    disk.restart()
    assert api.get("definitions") == before


@pytest.mark.parametrize("seed", range(4))
def test_paged_queue_agrees_with_a_list_through_random_work(disk, seed):
    luck, numbers = random.Random(seed), iter(range(10**6))
    channel = connect(disk).channel()
    channel.queue_declare("q", durable=True)
    ready, held, durable = [], {}, set()
    for _ in range(40):
        action = luck.choices(["publish", "get", "settle", "purge", "restart"], [8, 8, 6, 1, 2])[0]
        if action == "publish":
            for _ in range(luck.randint(1, 150)):
                number, mode = next(numbers), luck.choice([1, 2, 2])
                body = b"%06d" % number * luck.choice([1, 5000, 15000])
                channel.basic_publish("", "q", body, pika.BasicProperties(delivery_mode=mode))
                ready.append(number)
                durable |= {number} if mode == 2 else set()
        elif action == "get":
            for _ in range(min(len(ready), luck.randint(1, 150))):
                delivery, _, body = channel.basic_get("q")
                held[delivery.delivery_tag] = ready.pop(0)
                assert int(body[:6]) == held[delivery.delivery_tag]
        elif action == "settle":
            for tag in luck.sample(sorted(held), len(held) * 3 // 4):
                number, requeue = held.pop(tag), luck.random() < 0.3
                channel.basic_nack(tag, requeue=requeue)
                ready = sorted(ready + [number] * requeue)
        elif action == "purge":
            channel.queue_purge("q")
            ready = []
        else:
            disk.restart()
            channel = connect(disk).channel()
            ready, held = sorted({*ready, *held.values()} & durable), {}
        assert count(channel, "q") == len(ready)
    assert [int(body[:6]) for body in drain_bodies(channel, "q")] == ready


def test_space_is_given_back_though_one_old_message_stays_unacked(tmp_path, monkeypatch):
    monkeypatch.setattr("leveret.store.store.IDLE_SECONDS", 0.01)

    def size():
        return sum(file.stat().st_size for file in tmp_path.iterdir())

    with Broker(data_dir=tmp_path) as broker:
        holder, channel = connect(broker).channel(), connect(broker).channel()
        channel.queue_declare("q", durable=True)
        for _ in range(400):
            channel.basic_publish("", "q", bytes(100_000), PERSISTENT)
        broker.wait_for("q", 400)
        holder.basic_get("q")
        assert size() > 40_000_000
        drain(channel, "q")
        while size() > 2_000_000:
            channel.connection.process_data_events(0.01)
        broker.restart()
        assert bodies(broker.peek("q")) == [bytes(100_000)]


async def test_nothing_confirmed_is_lost_to_sigkill():
    totals = await run_crashes(seed=7, kills=4)
    assert totals["confirmed"] > 0
    assert totals["redis"] > 0
    assert totals["streamed"] > 0


@posix_only
def test_short_lives_do_not_lengthen_the_write_ahead_log(tmp_path, monkeypatch):
    monkeypatch.setattr("leveret.store.room.CHECKPOINT_BYTES", 2_000_000)
    for life in range(6):
        with Broker(data_dir=tmp_path / str(life)) as broker, connect(broker) as connection:
            connection.channel().queue_declare("q", durable=True)
            broker.publish("", "q", bytes(1_000_000), delivery_mode=2)
            left_by_a_kill = shutil.copytree(tmp_path / str(life), tmp_path / str(life + 1))
    [log] = left_by_a_kill.glob("*-wal")
    assert log.stat().st_size < 4_500_000
