"""An operator's move loses nothing, and a look shows what a consumer would get."""

import random

import pika
import pytest

from tests.helpers import PERSISTENT, TO_DEAD, Api, bodies, connect, drain_bodies, moved_and_skipped

QUORUM = {"x-queue-type": "quorum"}


def test_move_and_replay_into_a_quorum_queue_that_still_refuses_leave_the_messages(either):
    api, channel = Api(either), connect(either).channel()
    limits = {"x-max-length": 10, "x-overflow": "reject-publish"}
    channel.queue_declare("dead", durable=True)
    channel.queue_declare("full", durable=True, arguments=QUORUM | limits | TO_DEAD)
    for number in range(100):
        channel.basic_publish("", "full", b"%d" % number, PERSISTENT)
        channel.basic_reject(channel.basic_get("full")[0].delivery_tag, requeue=False)
    channel.confirm_delivery()
    for _ in range(11):
        channel.basic_publish("", "full", b"filler")
    with pytest.raises(pika.exceptions.NackError):
        channel.basic_publish("", "full", b"refused")
    for _ in range(2):
        channel.basic_get("full", auto_ack=True)

    assert moved_and_skipped(api.post("queues/%2F/dead/move", destination="full")) == (0, 100)
    assert moved_and_skipped(api.post("queues/%2F/dead/replay")) == (0, 100)
    channel.queue_purge("full")
    assert moved_and_skipped(api.post("queues/%2F/dead/replay")) == (10, 90)
    either.restart()
    assert bodies(either.peek("full") + either.peek("dead")) == [b"%d" % n for n in range(100)]


@pytest.mark.parametrize("restarts", [False, True])
def test_moved_dead_letter_comes_back_from_a_retry_queue_but_cannot_circle(
    leveret, api, channel, restarts
):
    def after_a_second(target):
        return TO_DEAD | {"x-message-ttl": 1000, "x-dead-letter-routing-key": target}

    channel.queue_declare("dead", durable=True)
    channel.queue_declare("jobs", durable=True, arguments=after_a_second("dead"))
    channel.queue_declare(
        "retry", durable=True, arguments=after_a_second("jobs") | {"x-message-ttl": 60_000}
    )
    leveret.publish("", "jobs", b"job", delivery_mode=2)
    leveret.advance(2)
    assert api.post("queues/%2F/dead/move", destination="retry")["moved"] == 1
    if restarts:
        leveret.restart()
    leveret.advance(70)

    [message] = leveret.peek("dead")
    deaths = {each["queue"]: each["count"] for each in message.headers["x-death"]}
    assert deaths == {"jobs": 2, "retry": 1}
    api.put("policies/%2F/round", pattern="^dead$", definition={
        "max-length": 0, "dead-letter-exchange": "", "dead-letter-routing-key": "retry",
    })  # fmt: skip
    assert leveret.peek("dead") == leveret.peek("retry") == []


@pytest.mark.parametrize("kind", [QUORUM, {"x-max-priority": 9}], ids=["quorum", "classic"])
@pytest.mark.parametrize(("count", "size"), [(8, 1), (900, 2000)], ids=["few", "paged"])
def test_peek_lists_messages_in_the_order_of_their_delivery(leveret, channel, kind, count, size):
    luck = random.Random(count)
    channel.queue_declare("q", durable=True, arguments=kind)
    for number in range(count):
        properties = pika.BasicProperties(delivery_mode=2, priority=luck.choice([0, 9]))
        channel.basic_publish("", "q", b"%04d" % number * size, properties)
    for tag in [channel.basic_get("q")[0].delivery_tag for _ in range(3)][::-2]:
        channel.basic_reject(tag)
    shown = bodies(leveret.peek("q"))
    assert len(shown) == count - 1
    assert shown == drain_bodies(channel, "q")


def test_peek_at_a_quorum_queue_gives_two_high_messages_for_each_normal_one(leveret, channel):
    channel.queue_declare("q", durable=True, arguments=QUORUM)
    for number in range(8):
        leveret.publish("", "q", str(number), priority=9 * (number >= 4))
    assert b"".join(bodies(leveret.peek("q"))) == b"45067123"
