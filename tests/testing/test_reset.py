import pytest

from tests.helpers import TO_DEAD, bodies, connect, connect_redis, count

LATE = {
    "ack": lambda channel, tag: channel.basic_ack(tag),
    "ack many": lambda channel, tag: channel.basic_ack(tag, multiple=True),
    "requeue": lambda channel, tag: channel.basic_nack(tag, multiple=True),
    "reject": lambda channel, tag: channel.basic_reject(tag, requeue=False),
}


@pytest.mark.parametrize("kind", ["classic", "quorum"])
@pytest.mark.parametrize("late", LATE)
def test_unacked_messages_go_and_settling_them_late_does_no_harm(either, kind, late):
    channel = connect(either).channel()
    channel.queue_declare("dead")
    channel.queue_declare("jobs", durable=True, arguments=TO_DEAD | {"x-queue-type": kind})
    channel.basic_qos(prefetch_count=1)
    for body in (b"held", b"ready"):
        either.publish("", "jobs", body, delivery_mode=2)
    deliveries = channel.consume("jobs")
    old = next(deliveries)[0].delivery_tag
    either.reset()
    either.wait_until_idle(0)
    either.publish("", "jobs", b"next test", delivery_mode=2)
    assert next(deliveries)[2] == b"next test"
    LATE[late](channel, old)
    assert count(channel, "dead") == 0
    assert [message.fate for message in either.published] == ["jobs: delivered"]
    either.restart()
    assert bodies(either.peek("jobs")) == [b"next test"]


def test_ack_in_an_open_transaction_holds_nothing_back(leveret, channel):
    channel.queue_declare("jobs")
    leveret.publish("", "jobs", b"old")
    channel.tx_select()
    channel.basic_ack(channel.basic_get("jobs")[0].delivery_tag)
    leveret.reset()
    leveret.wait_until_idle(0)
    channel.tx_commit()
    channel.close()
    assert leveret.peek("jobs") == []


def test_stream_consumer_gets_nothing_that_was_read_ahead(leveret, channel):
    channel.queue_declare("log", durable=True, arguments={"x-queue-type": "stream"})
    for _ in range(5):
        leveret.publish("", "log", b"old")
    channel.basic_qos(prefetch_count=1)
    deliveries = channel.consume("log", arguments={"x-stream-offset": "first"})
    next(deliveries)
    leveret.reset()
    leveret.publish("", "log", b"new")
    assert next(deliveries)[2] == b"new"


def test_what_a_blocked_publisher_has_sent_goes_too(leveret, channel):
    channel.queue_declare("jobs")
    leveret.block()
    channel.basic_publish("", "jobs", b"held up")
    leveret.reset()
    assert leveret.peek("jobs") == leveret.published == []


def test_unacked_messages_on_disk_stay_gone(paging):
    channel = connect(paging).channel()
    channel.queue_declare("jobs", durable=True)
    for number in range(20):
        paging.publish("", "jobs", bytes(100_000), delivery_mode=1 + number % 2)
        channel.basic_get("jobs")
    paging.advance(1)
    paging.reset()
    paging.restart()
    assert paging.peek("jobs") == []


def test_delayed_messages_waiting_letters_and_redis_keys_go(either):
    channel, client = connect(either).channel(), connect_redis(either, db=3)
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    careful = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
    arguments = TO_DEAD | careful | {"x-queue-type": "quorum", "x-message-ttl": 0}
    channel.queue_declare("jobs", durable=True, arguments=arguments)
    channel.queue_bind("jobs", "later")
    either.publish("later", "", b"delayed", headers={"x-delay": 60_000})
    either.publish("", "jobs", b"expired")
    client.xadd("events", {"a": 1})
    client.xgroup_create("events", "workers", "0")
    client.xreadgroup("workers", "first", {"events": ">"})
    either.reset()
    channel.queue_declare("dead")
    either.advance(60)
    assert either.peek("dead") == client.keys() == []
    client.xgroup_create("events", "workers", "0", mkstream=True)
    assert client.xpending("events", "workers")["pending"] == 0
