"""What `trace` tells of a message."""

import json

import pika
import pytest

from tests.helpers import TO_DEAD, Api, connect, refused, run_command

QUORUM = {"x-queue-type": "quorum"}
TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


def with_id(name, **properties):
    return pika.BasicProperties(message_id=name, delivery_mode=2, **properties)


def trace(api, name):
    return api.get(f"trace?id={name}")


def kinds(api, name):
    return [event["event"] for event in trace(api, name)["events"]]


def texts(api, name):
    return [event["text"] for event in trace(api, name)["events"]]


def whereabouts(api, name):
    return [(each["state"], each.get("queue"), each["count"]) for each in trace(api, name)["now"]]


def test_message_is_followed_through_a_retry_to_its_death(leveret, api):
    shop = connect(leveret, client_properties={"connection_name": "shop"}).channel()
    worker = connect(leveret, client_properties={"connection_name": "worker"}).channel()
    to_retry = TO_DEAD | {"x-dead-letter-routing-key": "retry"}
    shop.queue_declare("jobs", arguments=to_retry)
    shop.queue_declare(
        "retry", arguments=TO_DEAD | {"x-dead-letter-routing-key": "last", "x-message-ttl": 5000}
    )
    shop.queue_declare("last", arguments={"x-message-ttl": 60_000})
    shop.basic_publish("", "jobs", b"work", with_id("job-1"))
    delivery, _, _ = next(worker.consume("jobs"))
    [held] = trace(api, "job-1")["now"]
    assert (held["state"], held["connection_name"]) == ("unacked", "worker")
    worker.basic_reject(delivery.delivery_tag, requeue=False)
    leveret.advance(5)
    assert whereabouts(api, "job-1") == [("ready", "last", 1)]
    leveret.advance(60)

    events = trace(api, "job-1")["events"]
    assert [(each["event"], each.get("queue")) for each in events] == [
        ("published", None), ("queued", "jobs"), ("delivered", "jobs"), ("rejected", "jobs"),
        ("dead_lettered", "jobs"), ("queued", "retry"), ("expired", "retry"),
        ("dead_lettered", "retry"), ("queued", "last"), ("expired", "last"), ("dropped", "last"),
    ]  # fmt: skip
    assert (events[0]["user"], events[0]["connection_name"]) == ("guest", "shop")
    assert events[2]["consumer_tag"] == delivery.consumer_tag
    assert events[0]["time"] < events[6]["time"] < events[9]["time"]
    assert whereabouts(api, "job-1") == [("dropped", "last", 1)]
    lines = run_command(leveret, "trace", "job-1").stdout.splitlines()
    assert all(event["text"] in line for event, line in zip(events, lines, strict=False))
    assert "A restart empties it" in lines[-1]
    assert json.loads(run_command(leveret, "trace", "job-1", "--json").stdout)["events"] == events


@pytest.mark.parametrize(
    ("properties", "name"),
    [
        ({"correlation_id": "c"}, "c"),
        ({"correlation_id": "c", "message_id": "m"}, "c"),
        ({"headers": {"lang": "py", "id": "task"}, "correlation_id": "task"}, "task"),
        ({"headers": {"task_id": "task"}}, "task"),
        ({"headers": {"id": 1042}}, "1042"),
        (
            {"correlation_id": f"00-{TRACE_ID}-00f067aa0ba902b7-01"},
            f"00-{TRACE_ID}-00f067aa0ba902b7-01",
        ),
        ({"headers": {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01"}}, TRACE_ID),
        (
            {"headers": {"traceparent": f"00-{TRACE_ID}-00f067aa0ba902b7-01".encode()}},
            f"00-{TRACE_ID}-b7ad6b7169203331-00",
        ),
    ],
)
def test_each_kind_of_id_finds_it(leveret, api, channel, properties, name):
    channel.queue_declare("q")
    channel.basic_publish("", "q", b"", pika.BasicProperties(**properties))
    channel.basic_publish("", "q", b"", with_id(f"{name}-other", headers={"id": 5}))
    channel.basic_get("q", auto_ack=True)
    assert kinds(api, name) == ["published", "queued", "consumed"]
    assert trace(api, name)["now"] == []


def test_it_says_why_a_message_reached_no_queue(leveret, api, connection):
    channel = connection.channel()
    channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    channel.queue_bind("full", "amq.topic", "a.*")
    channel.basic_publish("amq.topic", "b", b"", with_id("miss"))
    channel.basic_publish("", "absent", b"", with_id("absent"), mandatory=True)
    channel.basic_publish("", "full", b"", with_id("full"))
    channel.tx_select()
    channel.basic_publish("", "full", b"", with_id("undone"))
    channel.tx_rollback()
    with refused(404):
        channel.basic_publish("nope", "", b"", with_id("nope"))
        channel.tx_commit()
    channel = connection.channel()
    with refused(406):
        channel.basic_publish("", "full", bytes(16 * 2**20 + 1), with_id("huge"))
        channel.tx_select()

    assert texts(api, "miss")[-1].endswith(
        "'amq.topic' leads to a queue for the key 'b'; discarded"
    )
    assert texts(api, "absent")[-1].endswith("no queue 'absent'; returned to its publisher")
    assert kinds(api, "full") == ["published", "refused", "dropped"]
    assert kinds(api, "undone") == ["published", "rolled_back"]
    assert "no exchange 'nope'" in texts(api, "nope")[0]
    assert "larger than configured max size" in texts(api, "huge")[0]


def test_requeues_purges_and_deletions_are_told(leveret, api, connection):
    channel = connection.channel()
    for name in ("a", "b", "c"):
        channel.queue_declare(name)
        channel.queue_bind(name, "amq.fanout")
    channel.basic_publish("amq.fanout", "", b"", with_id("m"))
    other = connection.channel()
    other.basic_get("a")
    channel.queue_purge("a")
    other.close()
    api.call("DELETE", "queues/%2F/b/contents")
    channel.queue_delete("c")
    requeued, purged, deleted = texts(api, "m")[-3:]
    assert requeued.endswith("its channel closed")
    assert purged == "purged from queue 'b' by user 'guest' on the HTTP API"
    assert deleted.startswith("deleted together with queue 'c'")
    assert whereabouts(api, "m") == [("ready", "a", 1)]


def test_delays_streams_and_waiting_dead_letters_are_told(leveret, api, channel):
    channel.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "fanout"})
    safely = {"x-dead-letter-strategy": "at-least-once", "x-overflow": "reject-publish"}
    channel.queue_declare(
        "q", durable=True, arguments=QUORUM | TO_DEAD | safely | {"x-message-ttl": 0}
    )
    channel.queue_declare(
        "s", durable=True, arguments={"x-queue-type": "stream", "x-max-age": "1m"}
    )
    for name in "qs":
        channel.queue_bind(name, "later")
    channel.basic_publish("later", "", b"", with_id("m", headers={"x-delay": 1000}))
    assert whereabouts(api, "m") == [("waiting", None, 1)]
    leveret.advance(1)
    assert sorted(whereabouts(api, "m")) == [("ready", "s", 1), ("waiting", "q", 1)]
    assert "dead-lettered to the default exchange with the key 'dead'" in texts(api, "m")
    assert [row["id"] for row in api.get("queues/%2F/q/peek?state=waiting")] == ["m"]
    channel.queue_declare("dead")
    leveret.advance(61)
    assert whereabouts(api, "m") == [("ready", "dead", 1)]
    assert texts(api, "m")[-1] == "removed from stream 's' by its retention"


def test_broker_tells_the_same_until_it_is_reset(leveret, api, channel):
    channel.queue_declare("q", arguments={"x-max-length": 0})
    leveret.publish("", "q", "work", message_id="m")
    assert leveret.trace("m") == trace(api, "m")
    assert leveret.trace("m")["events"][0]["text"].endswith("by the test")
    leveret.reset()
    assert leveret.trace("m")["events"] == leveret.trace("m")["now"] == []


def test_direct_reply_is_told(leveret, api, channel):
    channel.queue_declare("rpc")
    channel.basic_consume("amq.rabbitmq.reply-to", lambda *_: None, auto_ack=True)
    asking = pika.BasicProperties(correlation_id="c", reply_to="amq.rabbitmq.reply-to")
    channel.basic_publish("", "rpc", b"", asking)
    address = channel.basic_get("rpc", auto_ack=True)[1].reply_to
    channel.basic_publish("", address, b"", pika.BasicProperties(correlation_id="c"))
    assert kinds(api, "c")[-2:] == ["published", "handed_over"]


def test_after_a_restart_the_queues_are_searched(disk):
    channel, api = connect(disk).channel(), Api(disk)
    channel.queue_declare("q", durable=True)
    for number in range(3000):
        channel.basic_publish("", "q", bytes(1000), with_id(f"m{number}"))
    before = trace(api, "m2999")["since"]
    disk.advance(1)
    disk.restart()
    assert (kinds(api, "m2999"), whereabouts(api, "m2999")) == ([], [("ready", "q", 1)])
    assert trace(api, "m2999")["since"] > before
    holder = connect(disk).channel()
    holder.basic_get("q")
    assert whereabouts(api, "m0") == [("unacked", "q", 1)]
    disk.publish("amq.fanout", "", b"", correlation_id="m1")
    assert sorted(whereabouts(api, "m1")) == [("ready", "q", 1), ("unroutable", None, 1)]
    api.call("DELETE", "queues/%2F/q/contents")
    [note] = trace(api, "m1000")["notes"]
    assert "it may have been purged from queue 'q' by user 'guest'" in note


def test_hops_between_exchanges_and_an_open_transaction_are_told(api, channel):
    channel.exchange_declare("first", arguments={"alternate-exchange": "second"})
    channel.exchange_declare("second", "fanout")
    channel.exchange_bind("amq.direct", "second")
    channel.tx_select()
    channel.basic_publish("first", "", b"", with_id("m"))
    channel.basic_qos()
    assert trace(api, "m")["notes"] == ["Its transaction has not been committed yet."]
    channel.tx_commit()
    assert texts(api, "m")[1:] == [
        "routed to exchange 'second' as the alternate of exchange 'first'",
        "routed to exchange 'amq.direct' from exchange 'second'",
        "routed to no queue: exchange 'first' has no bindings, "
        "and its alternate exchange 'second' leads to no queue; discarded",
    ]


def test_ring_keeps_to_its_size_and_says_how_far_it_reaches(configured):
    broker = configured("history.size = 64KB")
    api, channel = Api(broker), connect(broker).channel()
    start = trace(api, "m")["since"]
    for number in range(5000):
        channel.basic_publish("amq.fanout", "", b"", with_id(f"m{number}"))
    channel.tx_select()
    assert (kinds(api, "m0"), kinds(api, "m4999")) == ([], ["published", "unroutable"])
    assert trace(api, "m0")["since"] > start


def test_keys_turn_it_off(configured):
    broker = configured("history.size = 0\ndropped.size = 0")
    channel = connect(broker).channel()
    channel.queue_declare("q", arguments={"x-max-length": 1})
    for _ in range(2):
        channel.basic_publish("", "q", b"", with_id("m"))
    channel.tx_select()
    answer = trace(Api(broker), "m")
    assert (answer["events"], whereabouts(Api(broker), "m")) == ([], [("ready", "q", 1)])
    assert "turned off" in answer["notes"][0]


def test_id_that_very_many_share_gives_the_latest(leveret, api, channel):
    channel.queue_declare("q")
    for _ in range(1500):
        channel.basic_publish("", "q", b"", with_id("same"))
    answer = trace(api, "same")
    assert (len(answer["events"]), answer["now"][0]["count"]) == (1000, 1500)
    assert "latest 1000" in answer["notes"][0]


def test_user_sees_only_what_they_may_read(leveret, api, channel):
    for name in ("mine", "theirs"):
        channel.queue_declare(name)
        channel.queue_bind(name, "amq.topic", "#")
    channel.basic_publish("amq.topic", "secret", b"", with_id("m"))
    api.add_user("ann", "management", ("", "", "^mine$"))
    api.add_user("bob", "management", ("", "", "^amq"))
    api.add_user("outsider", "administrator", None)
    ann, bob = Api(leveret, "ann", "ann"), Api(leveret, "bob", "bob")
    assert (texts(ann, "m"), whereabouts(ann, "m")) == (
        ["queued in queue 'mine'"],
        [("ready", "mine", 1)],
    )
    assert kinds(bob, "m") == ["published"]
    api.put("topic-permissions/%2F/bob", exchange="amq.topic", write="", read="^public")
    for name in ("mine", "theirs"):
        channel.queue_delete(name)
    for key in ("secret", "public"):
        leveret.publish("amq.topic", key, b"", message_id=key)
    assert [row["id"] for row in bob.get("unroutable/%2F?reason=no_route")] == ["public"]
    assert trace(bob, "secret")["now"] == []
    assert kinds(bob, "m") == kinds(Api(leveret, "outsider", "outsider"), "m") == []


def test_vhost_that_is_made_again_has_no_past(leveret, api):
    api.put("vhosts/v")
    connect(leveret, vhost="v").channel().basic_publish("", "", b"", with_id("m"))
    assert [each["vhost"] for each in api.get("trace/v?id=m")["events"]] == ["v", "v"]
    assert api.get("trace/%2F?id=m")["events"] == []
    api.call("DELETE", "vhosts/v")
    api.put("vhosts/v")
    assert kinds(api, "m") == []


@pytest.mark.parametrize("query", ["", "id=", f"id={'x' * 256}", "id=m&vhost=v"])
def test_bad_question_is_refused(api, query):
    assert "id" in api.refusal("GET", f"trace?{query}")
