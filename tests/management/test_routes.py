"""What tools rely on beyond the recordings. Each result is RabbitMQ 4.2.5's."""

import time
from collections import Counter

import pika
import pytest

from leveret import Broker
from tests.helpers import Api, connect, count, refused

MESSAGE = {"routing_key": "q", "payload": "", "payload_encoding": "string", "properties": {}}


def test_empty_type_and_empty_exchange_name_mean_the_defaults(api):
    api.put("queues/%2F/q", type="", durable=True)
    assert api.post("exchanges/%2F//publish", **MESSAGE) == {"routed": True}
    assert api.get("exchanges/%2F//")["name"] == ""
    assert [each["routing_key"] for each in api.get("bindings/%2F/e//q/q")] == ["q"]
    assert len(api.get("exchanges/%2F/")) > 1


def test_answers_that_rabbitmqadmin_waits_for(api):
    assert api.get("queues/%2F/absent/bindings") == []
    assert api.get("exchanges/%2F/absent/bindings/source") == []
    refusal = api.request("PUT", "policies/%2F/p", {"pattern": "", "definition": {"a": 1}})
    assert refusal.json()["reason"] == "Validation failed: the policy setting 'a' is not recognised"
    api.call("DELETE", "global-parameters/cluster_tags")
    assert "cluster_tags" not in str(api.get("global-parameters"))


def test_feature_flags_are_on_and_deprecated_features_in_use_are_named(api):
    flags = {each["name"]: each["state"] for each in api.get("feature-flags")}
    assert flags["stream_queue"] == flags["quorum_queue"] == "enabled"
    enabling = [api.request("PUT", f"feature-flags/{n}/enable") for n in ("stream_queue", "absent")]
    assert [each.status_code for each in enabling] == [204, 400]
    assert api.get("deprecated-features/used") == []
    api.put("queues/%2F/q", durable=False)
    assert [each["name"] for each in api.get("deprecated-features/used")] == [
        "transient_nonexcl_queues"
    ]


def test_protected_vhost_stays_through_an_edit_and_a_restart(leveret, api):
    api.put("vhosts/v")
    api.post("vhosts/v/deletion/protection")
    api.put("vhosts/v", description="edited")
    leveret.restart()
    assert api.request("DELETE", "vhosts/v").status_code == 412
    assert api.get("vhosts/v")["protected_from_deletion"] is True
    api.call("DELETE", "vhosts/v/deletion/protection")
    api.call("DELETE", "vhosts/v")


def test_user_put_without_a_password_loses_it(leveret, api):
    api.add_user("ann")
    api.put("users/ann", tags="management", password=None)
    assert connect(leveret, "ann", "ann").is_open
    api.put("users/ann", tags="management")
    with pytest.raises(pika.exceptions.AMQPConnectionError):
        connect(leveret, "ann", "ann")
    [amqp, _] = api.get(f"auth/attempts/{api.get('overview')['node']}")
    assert amqp == {
        "protocol": "amqp091", "auth_attempts": 2, "auth_attempts_failed": 1,
        "auth_attempts_succeeded": 1,
    }  # fmt: skip
    api.put("users/ann", password_hash=api.get("auth/hash_password/new")["ok"])
    assert connect(leveret, "ann", "new").is_open


def test_samples_tell_the_past(monkeypatch):
    def publish_and_see_it_sampled(times):
        for _ in range(times):
            broker.publish("", "q", b"")
        broker.advance(2)
        deadline = time.monotonic() + 30
        while api.get("queues/%2F/q")["messages_details"]["rate"] and time.monotonic() < deadline:
            pass
        broker.advance(600)

    monkeypatch.setattr("leveret.management.app.SAMPLE_SECONDS", 0.01)
    with Broker() as broker:
        api = Api(broker)
        api.put("queues/%2F/q")
        broker.advance(600)
        publish_and_see_it_sampled(1)
        publish_and_see_it_sampled(2)
        ranges = "lengths_age=1800&lengths_incr=60&msg_rates_age=60&msg_rates_incr=30"
        queue, overview = (api.get(f"{path}?{ranges}") for path in ("queues/%2F/q", "overview"))
        assert api.request("GET", "overview?lengths_age=501&lengths_incr=1").status_code == 400
    samples = queue["messages_details"]["samples"]
    assert len(samples) == 31
    assert samples[0]["timestamp"] - samples[1]["timestamp"] == 60_000
    for details in (queue["messages_details"], overview["queue_totals"]["messages_details"]):
        assert list(dict.fromkeys(each["sample"] for each in details["samples"])) == [3, 1, 0]
        assert details["avg_rate"] == pytest.approx(3 / 1800)
    assert len(queue["message_stats"]["publish_details"]["samples"]) == 3


@pytest.mark.parametrize("kind", ["x-local-random", "x-random"])
def test_random_exchange_gives_each_message_to_one_queue(channel, kind):
    channel.exchange_declare("x", kind)
    for name in "ab":
        channel.queue_declare(name)
        channel.queue_bind(name, "x", "")
    for _ in range(100):
        channel.basic_publish("x", "any", b"")
    counts = Counter({name: count(channel, name) for name in "ab"})
    assert (counts.total(), min(counts.values()) > 0) == (100, True)


def test_local_random_exchange_takes_only_classic_queues_and_no_key(connection, channel):
    channel.exchange_declare("x", "x-local-random")
    channel.queue_declare("classic")
    channel.queue_declare("quorum", durable=True, arguments={"x-queue-type": "quorum"})
    with refused(406, "key not permitted"):
        channel.queue_bind("classic", "x", "key")
    with refused(406, "not valid for this exchange type"):
        connection.channel().queue_bind("quorum", "x", "")
