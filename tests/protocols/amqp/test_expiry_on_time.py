"""With `x-expire-on-time`, a message expires even behind one that has not."""

import random

import pika
import pytest

from tests.helpers import TO_DEAD, Api, bodies, connect, count, drain_bodies, refused

ON_TIME = TO_DEAD | {"x-expire-on-time": True}


def publish(channel, body, seconds, **properties):
    expiration = None if seconds is None else str(seconds * 1000)
    properties = pika.BasicProperties(delivery_mode=2, expiration=expiration, **properties)
    channel.basic_publish("", "q", str(body), properties)


def declare(broker, arguments):
    channel = connect(broker).channel()
    channel.queue_declare("dead", durable=True)
    channel.queue_declare("q", durable=True, arguments=arguments)
    return channel


def numbers(broker, queue):
    return [int(body) for body in bodies(broker.peek(queue))]


@pytest.mark.parametrize("where", ["leveret", "paging"])
@pytest.mark.parametrize(
    "arguments", [{}, {"x-max-priority": 3}, {"x-queue-type": "quorum"}], ids=str
)
def test_each_message_expires_at_its_own_time_and_the_rest_keep_their_order(
    request, where, arguments
):
    broker, luck = request.getfixturevalue(where), random.Random(1)
    channel = declare(broker, ON_TIME | arguments)
    ttls = [None] + [luck.choice([None, 1000, 2000, 3000]) for _ in range(600)]
    for number, ttl in enumerate(ttls):
        publish(channel, number, ttl, priority=2)
    count(channel, "q")
    for now in (1000, 2000, 3000):
        broker.advance(1000)
        is_due = [ttl is not None and ttl <= now for ttl in ttls]
        assert sorted(numbers(broker, "dead")) == [n for n, due in enumerate(is_due) if due]
        assert numbers(broker, "q") == [n for n, due in enumerate(is_due) if not due]
        broker.restart()


def test_by_default_it_waits_for_the_head_until_a_policy_says_otherwise(leveret):
    channel = declare(leveret, TO_DEAD)
    publish(channel, 1, 9000)
    publish(channel, 2, 1000)
    leveret.advance(2000)
    assert numbers(leveret, "dead") == []
    Api(leveret).put("policies/%2F/p", pattern="^q$", definition={"expire-on-time": True})
    leveret.advance(0)
    assert (numbers(leveret, "q"), numbers(leveret, "dead")) == ([1], [2])


def test_unacked_message_does_not_expire_until_it_returns(paging):
    channel = declare(paging, ON_TIME)
    publish(channel, 1, None)
    publish(channel, 2, 100)
    channel.basic_get("q")
    channel.basic_get("q")
    paging.advance(200)
    assert count(channel, "dead") == 0
    channel.basic_nack(0, multiple=True)
    paging.advance(0)
    assert (drain_bodies(channel, "q"), drain_bodies(channel, "dead")) == ([b"1"], [b"2"])


@pytest.mark.parametrize("arguments", [{"x-expire-on-time": "yes"}, {"x-queue-type": "stream"}])
def test_it_is_refused_with_a_wrong_value_and_on_a_stream(channel, arguments):
    with refused(406, "x-expire-on-time"):
        channel.queue_declare("q", durable=True, arguments={"x-expire-on-time": True} | arguments)
