"""Every queue argument and policy key that is accepted either acts, or is warned about."""

import contextlib

import pika
import pytest

from leveret.core.queues.arguments import IDLE, QUEUE_ARGUMENTS
from leveret.core.queues.policies import FEDERATION_KEYS, RULES
from tests.helpers import TO_DEAD, Api, bodies, connect, count


def waits(broker, channel):
    broker.advance(100)


def overflows(broker, channel):
    for _ in range(40):
        channel.basic_publish("", "q", b"x" * 1000)


def returns(broker, channel):
    channel.basic_reject(channel.basic_get("q")[0].delivery_tag)


def holds(broker, channel):
    channel.basic_get("q")
    broker.advance(100)


def has_two_consumers(broker, channel):
    channel.basic_qos(prefetch_count=1)
    for _ in range(2):
        channel.basic_consume("q", lambda *_: None)


def outlives_a_later_one(broker, channel):
    broker.publish("", "q", "brief", expiration="1000")
    waits(broker, channel)


def ages(broker, channel):
    overflows(broker, channel)
    waits(broker, channel)
    overflows(broker, channel)


EXPIRING = TO_DEAD | {"x-message-ttl": 1000}
SEGMENTS = {"x-stream-max-segment-size-bytes": 2000}
QUEUES = ("classic", "quorum")
# Each setting: a value, the types it is for, what else it needs, and what brings out its effect.
EFFECTS = {
    "expires": (1000, QUEUES, {}, waits),
    "message-ttl": (1000, QUEUES, {}, waits),
    "expire-on-time": (True, QUEUES, {}, outlives_a_later_one),
    "dead-letter-exchange": ("amq.fanout", QUEUES, {"x-message-ttl": 1000}, waits),
    "dead-letter-routing-key": (
        "dead", QUEUES, {"x-message-ttl": 1000, "x-dead-letter-exchange": ""}, waits,
    ),
    "dead-letter-strategy": (
        "at-least-once", ("quorum",),
        EXPIRING | {"x-dead-letter-exchange": "missing", "x-overflow": "reject-publish"}, waits,
    ),
    "max-length": (5, QUEUES, {}, overflows),
    "max-length-bytes": (5000, (*QUEUES, "stream"), {}, overflows),
    "overflow": ("reject-publish", QUEUES, {"x-max-length": 5}, overflows),
    "delivery-limit": (0, ("quorum",), {}, returns),
    "consumer-timeout": (60_000, QUEUES, {}, holds),
    "max-age": ("10s", ("stream",), SEGMENTS, ages),
    "stream-max-segment-size-bytes": (2000, ("stream",), {"x-max-length-bytes": 5000}, overflows),
    "max-priority": (9, ("classic",), {}, waits),
    "single-active-consumer": (True, QUEUES, {}, has_two_consumers),
}  # fmt: skip
CASES = [
    (key, queue_type, way)
    for key, (_, types, _, _) in EFFECTS.items()
    for queue_type in types
    for way in ("argument", "policy")
    if way == "argument" or key in RULES
]


def outcome(broker, arguments, action):
    with connect(broker) as connection:
        channel = connection.channel()
        channel.queue_declare("dead")
        channel.queue_bind("dead", "amq.fanout")
        channel.queue_declare("q", durable=True, arguments=arguments)
        for priority in range(2):
            broker.publish("", "q", str(priority), priority=priority)
        action(broker, channel)
        with contextlib.suppress(pika.exceptions.ChannelClosed):
            count(channel, "dead")
        found = {
            each["name"]: (each["messages"], bodies(broker.peek(each["name"])))
            for each in Api(broker).get("queues")
        }
        for name in found:
            connection.channel().queue_delete(name)
    return found


def test_every_accepted_setting_is_tested_here():
    accepted = {key.removeprefix("x-") for key in QUEUE_ARGUMENTS} | RULES.keys()
    idle = {key.removeprefix("x-") for key in IDLE}
    tested_elsewhere = {"queue-type", "alternate-exchange", *FEDERATION_KEYS}
    assert accepted - idle - EFFECTS.keys() == tested_elsewhere


@pytest.mark.parametrize(("key", "queue_type", "way"), CASES)
def test_setting_makes_a_difference(leveret, api, key, queue_type, way):
    value, _, others, action = EFFECTS[key]
    arguments = others | {"x-queue-type": queue_type}
    if queue_type == "stream" and key == "max-length-bytes":
        arguments |= SEGMENTS
    without = outcome(leveret, arguments, action)
    if way == "policy":
        api.put("policies/%2F/p", pattern="^q$", definition={key: value})
    else:
        arguments[f"x-{key}"] = value
    assert outcome(leveret, arguments, action) != without


def test_alternate_exchange_can_come_from_a_policy(leveret, api, channel):
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.fanout")
    assert not leveret.publish("amq.direct", "key", b"")
    api.put("policies/%2F/p", pattern="direct", definition={"alternate-exchange": "amq.fanout"})
    assert leveret.publish("amq.direct", "key", b"")


def test_setting_without_effect_is_warned_about_once(api, channel, caplog):
    for number in range(5):
        channel.queue_declare(f"q{number}", arguments={"x-queue-mode": "lazy"})
    api.put("policies/%2F/p", pattern="q", definition={"queue-version": 2})
    assert caplog.text.count("x-queue-mode is ignored") == 1
    assert "ignoring 'queue-version'" in caplog.text


def test_policy_with_a_key_that_a_type_lacks_gives_way_to_the_next(api, channel, caplog):
    api.put("policies/%2F/low", pattern="", definition={"max-length": 1})
    api.put("policies/%2F/high", pattern="", definition={"delivery-limit": 1}, priority=9)
    for name in ("classic", "quorum"):
        channel.queue_declare(name, durable=True, arguments={"x-queue-type": name})
    assert [each["policy"] for each in api.get("queues")] == ["low", "high"]
    assert "'high' does not apply, since a classic queue has no 'delivery-limit'" in caplog.text
