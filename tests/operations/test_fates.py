import pika
import pytest

from leveret import Message
from tests.helpers import PERSISTENT, TO_DEAD, connect, connect_redis, drain

QUORUM = {"x-queue-type": "quorum"}
AT_LEAST_ONCE = (
    QUORUM | TO_DEAD | {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
)
LARGE = 200_000


def fates(broker):
    return [message.fate for message in broker.published]


def declare(channel, **queues):
    for name, arguments in queues.items():
        channel.queue_declare(name, durable=True, arguments=arguments)


def declare_delay(channel):
    arguments = {"x-delayed-type": "direct"}
    channel.exchange_declare("later", "x-delayed-message", durable=True, arguments=arguments)
    channel.queue_declare("jobs", durable=True)
    channel.queue_bind("jobs", "later", "jobs")


def reject(channel, queue, requeue=False):
    channel.basic_reject(channel.basic_get(queue)[0].delivery_tag, requeue)


def test_messages_that_look_alike_each_have_their_own_fate(leveret, channel):
    declare(channel, jobs={})
    for _ in range(4):
        channel.basic_publish("", "jobs", b"")
    channel.basic_publish("", "nowhere", b"")
    tags = [channel.basic_get("jobs")[0].delivery_tag for _ in range(3)]
    channel.basic_reject(tags[2], requeue=False)
    channel.basic_ack(tags[1])
    assert fates(leveret) == [
        "jobs: delivered", "jobs: acked", "jobs: dropped (rejected)", "jobs: waiting", "unroutable",
    ]  # fmt: skip
    channel.queue_purge("jobs")
    assert fates(leveret)[::3] == ["jobs: delivered", "jobs: dropped (purged)"]
    channel.queue_delete("jobs")
    assert fates(leveret)[0] == "jobs: dropped (deleted)"


def test_fate_is_no_part_of_equality(leveret, channel):
    declare(channel, jobs={})
    leveret.publish("", "jobs", b"x")
    expected = Message(body=b"x", exchange="", routing_key="jobs")
    assert leveret.published == leveret.peek("jobs") == [expected]


def test_each_queue_of_a_fanout_has_its_fate(leveret, channel):
    full = {"x-max-length": 0}
    queues = {
        "brief": {"x-message-ttl": 60_000},
        "instant": TO_DEAD | {"x-message-ttl": 0},
        "short": full,
        "closed": full | {"x-overflow": "reject-publish"},
        "diverting": TO_DEAD | full | {"x-overflow": "reject-publish-dlx"},
        "log": {"x-queue-type": "stream", "x-max-age": "1h"},
    }
    declare(channel, dead={}, **queues)
    for name in queues:
        channel.queue_bind(name, "amq.fanout")
    channel.basic_publish("amq.fanout", "", b"")
    leveret.advance(60)
    assert fates(leveret)[0].split("; ") == [
        "brief: expired",
        "instant: dead-lettered to dead (expired)",
        "short: dropped (maxlen)",
        "closed: dropped (refused)",
        "diverting: dead-lettered to dead (maxlen)",
        "log: stored",
        "dead: waiting",
        "dead: waiting",
    ]
    leveret.advance(3600)
    assert "log: dropped (retention)" in fates(leveret)[0]


def test_message_is_followed_through_retries_and_a_move(leveret, channel, api):
    declare(
        channel,
        jobs=TO_DEAD | {"x-dead-letter-routing-key": "retry"},
        retry=TO_DEAD | {"x-dead-letter-routing-key": "jobs", "x-message-ttl": 60_000},
        parked={},
    )
    leveret.publish("", "jobs", b"")
    reject(channel, "jobs", requeue=True)
    reject(channel, "jobs")
    leveret.advance(60)
    api.post("queues/%2F/jobs/move", destination="parked")
    channel.basic_get("parked", auto_ack=True)
    [message] = leveret.published
    assert [(f.queue, f.state, f.reason, f.to, f.deliveries) for f in message.fates] == [
        ("jobs", "dead-lettered", "rejected", ("retry",), 2),
        ("retry", "dead-lettered", "expired", ("jobs",), 0),
        ("jobs", "moved", "", ("parked",), 0),
        ("parked", "acked", "", (), 1),
    ]


@pytest.mark.parametrize(
    ("key", "ending"),
    [
        ("missing", "dead-lettered (expired); unroutable"),
        ("jobs", "dead-lettered to jobs (expired); jobs: dropped (cycle)"),
        ("full", "dead-lettered to full (expired); full: dropped (refused)"),
    ],
)
def test_dead_letter_that_does_not_arrive_says_why(leveret, channel, key, ending):
    declare(
        channel,
        jobs=TO_DEAD | {"x-dead-letter-routing-key": key, "x-message-ttl": 0},
        full={"x-max-length": 0, "x-overflow": "reject-publish"},
    )
    leveret.publish("", "jobs", b"")
    assert fates(leveret) == [f"jobs: {ending}"]


def test_letter_that_waits_for_its_target_is_followed_across_a_restart(either):
    channel = connect(either).channel()
    declare(channel, jobs=AT_LEAST_ONCE | {"x-delivery-limit": 0})
    for body in (b"first", b"second"):
        either.publish("", "jobs", body)
    reject(channel, "jobs", requeue=True)
    assert fates(either) == ["jobs: dead-lettered (delivery_limit)", "jobs: waiting"]
    either.restart()
    declare(connect(either).channel(), dead={})
    either.wait_for("dead")
    assert fates(either) == [
        "jobs: dead-lettered to dead (delivery_limit); dead: waiting",
        "jobs: waiting",
    ]


def test_letter_is_not_mistaken_for_the_message_with_its_number(leveret, channel):
    declare(channel, jobs=AT_LEAST_ONCE, dead={})
    for _ in range(2):
        leveret.publish("", "jobs", b"")
    channel.basic_get("jobs")
    reject(channel, "jobs")
    assert fates(leveret) == [
        "jobs: delivered",
        "jobs: dead-lettered to dead (rejected); dead: waiting",
    ]


def test_restart_drops_what_is_transient_and_the_rest_is_still_followed(either):
    channel = connect(either).channel()
    declare_delay(channel)
    channel.basic_publish("", "jobs", b"", PERSISTENT)
    channel.basic_publish("", "jobs", b"")
    either.publish("later", "jobs", b"", headers={"x-delay": 60_000})
    channel.basic_get("jobs")
    either.restart()
    assert fates(either) == ["jobs: waiting", "jobs: dropped (restart)", "later: delayed"]
    either.advance(60)
    connect(either).channel().basic_get("jobs", auto_ack=True)
    assert fates(either)[::2] == ["jobs: acked", "later: released; jobs: waiting"]


def test_messages_are_followed_through_the_disk_and_by_priority(paging):
    channel = connect(paging).channel()
    declare(channel, jobs=TO_DEAD | {"x-max-priority": 2}, dead={})
    for number in range(30):
        properties = pika.BasicProperties(priority=number % 2)
        channel.basic_publish("", "jobs", bytes(LARGE), properties)
    for _ in range(15):
        reject(channel, "jobs")
    paging.wait_for("dead", 15)
    drain(channel, "dead")
    expected = ["jobs: waiting", "jobs: dead-lettered to dead (rejected); dead: acked"]
    assert fates(paging) == expected * 15


def test_delayed_messages_are_followed_though_they_are_sorted(leveret, channel):
    declare_delay(channel)
    for minutes in range(40, 0, -1):
        leveret.publish("later", "jobs", bytes(LARGE), headers={"x-delay": minutes * 60_000})
    leveret.advance(600)
    assert fates(leveret) == ["later: delayed"] * 30 + ["later: released; jobs: waiting"] * 10
    channel.exchange_delete("later")
    assert fates(leveret)[0] == "later: dropped (deleted)"


def test_what_skips_queues_is_sent(leveret):
    client = connect_redis(leveret)
    with client.pubsub() as subscriber:
        subscriber.subscribe("news")
        client.publish("news", "goal")
        assert fates(leveret) == ["sent to Redis subscribers"]


def test_oldest_fates_are_forgotten_at_the_limit(leveret, channel, monkeypatch):
    monkeypatch.setattr("leveret.operations.follower.MAX_FATES", 2)
    declare(channel, jobs={})
    for _ in range(3):
        leveret.publish("", "jobs", b"")
    drain(channel, "jobs")
    assert fates(leveret) == ["forgotten", "jobs: acked", "jobs: acked"]
