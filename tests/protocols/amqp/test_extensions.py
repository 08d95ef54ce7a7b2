"""RabbitMQ's extensions, where the scenarios cannot go: moved time, restarts and paged backlogs."""

import random

import pika
import pytest

from conformance.bulk import DELIVER, Amqp, message, method
from leveret.store.tables import Tables
from tests.helpers import TO_DEAD, bodies, connect, count, drain, drain_bodies, refused

# Enough to be paged out, with a body that tells its number.
BACKLOG = [b"%05d" % number * 400 for number in range(3000)]
ENDINGS = {
    "channel": method("channel.close"),
    "connection": method("connection.close", 0),
    "error": method("queue.declare", queue="missing", passive=True),
}


def declare_with_dead_letters(broker, arguments):
    channel = connect(broker).channel()
    channel.queue_declare("dead", durable=True)
    channel.queue_declare("jobs", durable=True, arguments=TO_DEAD | arguments)
    return channel


def fill(broker, queue, properties=lambda number: {}):
    with Amqp(broker.port) as publisher:
        publisher.do(
            *(
                message(queue, body, delivery_mode=2, **properties(number))
                for number, body in enumerate(BACKLOG)
            )
        )


@pytest.mark.parametrize(
    ("pattern", "key"),
    [
        ("a.*.c.#", "a.b.c"),
        ("#.text", "text"),
        ("#.text", "x.y.text"),
        ("#." * 100 + "a", "a." * 120 + "a"),
    ],
)
def test_hash_matches_no_word_or_many(leveret, channel, pattern, key):
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.topic", pattern)
    assert leveret.publish("amq.topic", key, b"")


def test_ttl_dead_letters_without_a_consumer_and_removes_expiration(either):
    channel = declare_with_dead_letters(either, {})
    channel.basic_publish("", "jobs", b"late", pika.BasicProperties(expiration="60000"))
    either.advance(50)
    assert either.peek("dead") == []
    either.advance(10)
    [message] = either.peek("dead")
    [death] = message.headers["x-death"]
    assert (message.expiration, death["reason"], death["original-expiration"]) == (
        None,
        "expired",
        "60000",
    )


def test_reject_without_requeue_adds_x_death_and_leaves_other_headers_alone(leveret):
    channel = declare_with_dead_letters(leveret, {})
    headers = {"raw": b"\xff\xfe", "nested": {"list": [1, "two", None]}}
    channel.basic_publish("", "jobs", b"", pika.BasicProperties(headers=headers))
    channel.basic_reject(channel.basic_get("jobs")[0].delivery_tag, requeue=False)
    received = channel.basic_get("dead")[1].headers
    assert received["x-death"][0]["reason"] == "rejected"
    assert {name: received[name] for name in headers} == headers


def test_unroutable_mandatory_publish_returns_312(channel):
    channel.confirm_delivery()
    with pytest.raises(pika.exceptions.UnroutableError) as caught:
        channel.basic_publish("amq.direct", "nobody", b"", mandatory=True)
    assert caught.value.messages[0].method.reply_code == 312


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
def test_backlog_expires_in_order_after_a_restart(either, queue_type):
    declare_with_dead_letters(either, {"x-message-ttl": 3_600_000, "x-queue-type": queue_type})
    fill(either, "jobs")
    either.restart()
    either.advance(3600)
    assert (either.peek("jobs"), bodies(either.peek("dead"))) == ([], BACKLOG)


def test_length_limit_drops_the_head_of_a_backlog(either):
    channel = declare_with_dead_letters(either, {"x-max-length": 2000})
    fill(either, "jobs")
    either.wait_for("dead", 1000)
    assert drain_bodies(channel, "dead") + drain_bodies(channel, "jobs") == BACKLOG


def test_priorities_hold_in_a_backlog_and_across_a_restart(either):
    declare_with_dead_letters(either, {"x-max-priority": 2})
    fill(either, "jobs", lambda number: {"priority": number % 2})
    either.restart()
    assert drain_bodies(connect(either).channel(), "jobs") == BACKLOG[1::2] + BACKLOG[::2]


def test_delivery_count_survives_a_restart_and_ends_at_the_limit(either):
    channel = declare_with_dead_letters(either, {"x-queue-type": "quorum", "x-delivery-limit": 1})
    channel.basic_publish("", "jobs", b"poison")
    channel.basic_nack(channel.basic_get("jobs")[0].delivery_tag)
    either.restart()
    channel = connect(either).channel()
    delivery, properties, _ = channel.basic_get("jobs")
    assert properties.headers == {"x-delivery-count": 1}
    channel.basic_nack(delivery.delivery_tag)
    assert either.wait_for("dead")[0].headers["x-first-death-reason"] == "delivery_limit"


def test_unused_queue_expires(leveret, channel):
    channel.queue_declare("temporary", arguments={"x-expires": 60_000})
    leveret.advance(50)
    count(channel, "temporary")
    leveret.advance(50)
    count(channel, "temporary")
    leveret.advance(60)
    with refused(404):
        count(channel, "temporary")


def test_consumer_that_never_acks_loses_its_channel(leveret, channel):
    channel.queue_declare("jobs")
    channel.basic_publish("", "jobs", b"slow")
    next(channel.consume("jobs"))
    leveret.advance(30 * 60)
    with refused(406, "timed out"):
        count(channel, "jobs")
    assert [message.redelivered for message in leveret.peek("jobs")] == [True]


def read_stream(broker, offset, wanted):
    channel = connect(broker).channel()
    channel.basic_qos(prefetch_count=5000)
    deliveries = channel.consume("log", arguments={"x-stream-offset": offset})
    return [next(deliveries)[1:] for _ in range(wanted)]


def test_stream_is_read_from_any_offset_after_a_restart(either):
    channel = connect(either).channel()
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    fill(either, "log")
    either.restart()
    assert [body for _, body in read_stream(either, "first", 3000)] == BACKLOG
    [(properties, body)] = read_stream(either, 1234, 1)
    assert (properties.headers["x-stream-offset"], body) == (1234, BACKLOG[1234])


def test_stream_is_trimmed_by_size_and_by_age(either):
    channel = connect(either).channel()
    limits = {
        "x-max-length-bytes": 1_000_000,
        "x-stream-max-segment-size-bytes": 100_000,
        "x-max-age": "1h",
    }
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream", **limits})
    fill(either, "log")
    kept = bodies(either.peek("log"))
    assert 400 < len(kept) <= 500
    assert kept == BACKLOG[-len(kept) :]
    either.advance(3601)
    channel.basic_publish("", "log", b"new")
    assert bodies(either.peek("log")) == [b"new"]


def test_delayed_messages_are_durable_listed_and_released_by_due_time(either):
    channel = connect(either).channel()
    channel.exchange_declare(
        "later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "fanout"}
    )
    channel.queue_declare("due", durable=True)
    channel.queue_bind("due", "later")
    for body, seconds in ((b"third", 300), (b"first", 100), (b"second", 200)):
        channel.basic_publish(
            "later", "", body, pika.BasicProperties(headers={"x-delay": seconds * 1000})
        )
    either.restart()
    either.advance(150)
    assert bodies(either.peek("later", state="delayed")) == [b"second", b"third"]
    either.advance(150)
    released = drain(connect(either).channel(), "due")
    assert [(p.headers["x-delay"], body) for _, p, body in released] == [
        (-100_000, b"first"), (-200_000, b"second"), (-300_000, b"third"),
    ]  # fmt: skip


def test_delayed_messages_on_disk_come_due_in_any_order_at_a_small_cost_each(disk, monkeypatch):
    channel = connect(disk).channel()
    channel.exchange_declare(
        "later", "x-delayed-message", durable=True, arguments={"x-delayed-type": "fanout"}
    )
    delays = random.Random(1).sample(range(100, 300_100, 100), 3000)
    for seconds in delays:
        properties = pika.BasicProperties(headers={"x-delay": seconds * 1000})
        channel.basic_publish("later", "", str(seconds), properties)
    chunks, read = [], Tables.read
    monkeypatch.setattr(Tables, "read", lambda *a: chunks.extend(got := read(*a)) or got)
    disk.restart()
    channel = connect(disk).channel()
    channel.queue_declare("due")
    channel.queue_bind("due", "later")

    disk.advance(400_000)

    assert [int(body) for body in bodies(disk.peek("due"))] == sorted(delays)
    assert 0 < sum(len(chunk.data) for chunk in chunks) < 4096 * len(delays)


def test_consistent_hash_sends_a_key_to_the_same_queue_after_a_restart(disk):
    channel = connect(disk).channel()
    channel.exchange_declare("shards", "x-consistent-hash", durable=True)
    for name in "cab":
        channel.queue_declare(name, durable=True)
        channel.queue_bind(name, "shards", "1")
    before = [disk.explain("shards", str(key)).queues for key in range(60)]
    disk.restart()
    assert [disk.explain("shards", str(key)).queues for key in range(60)] == before
    assert {name for (name,) in before} == set("abc")


@pytest.mark.parametrize("queue_type", ["classic", "quorum"])
@pytest.mark.parametrize("ending", [*ENDINGS, "timeout"])
def test_successor_of_a_single_active_consumer_first_gets_what_that_held(
    leveret, channel, queue_type, ending
):
    arguments = {"x-queue-type": queue_type, "x-single-active-consumer": True}
    channel.queue_declare("q", durable=True, arguments=arguments)
    subscribe = method("basic.qos", prefetch_count=1), method("basic.consume", queue="q")
    # Not through pika, which cancels its consumers before it closes a channel.
    with Amqp(leveret.port) as active, Amqp(leveret.port) as successor:
        active.do(*subscribe)
        successor.do(*subscribe)
        for body in (b"m1", b"m2"):
            leveret.publish("", "q", body)
        if ending == "timeout":
            leveret.advance(1801)
        else:
            active.socket.sendall(ENDINGS[ending])
        successor.until(DELIVER)
        assert bodies(leveret.peek("q", state="unacked")) == [b"m1"]
