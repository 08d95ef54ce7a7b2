import pika
import pytest

from tests.helpers import TO_DEAD, connect_redis, count, drain


@pytest.fixture
def traces(api, channel):
    channel.queue_declare("traces")
    channel.queue_bind("traces", "amq.rabbitmq.trace", "#")
    api.put("vhosts/%2F", tracing=True)

    def take():
        count(channel, "traces")  # They arrive a turn after what causes them.
        return drain(channel, "traces")

    return take


def keys(messages):
    return [delivery.routing_key for delivery, _, _ in messages]


def test_publish_and_deliveries_have_rabbitmqs_headers(api, channel, traces):
    channel.queue_declare("q")
    channel.queue_bind("q", "amq.direct", "k")
    given = {"delivery_mode": 2, "message_id": "m", "headers": {"a": 1, "CC": ["c"]}}
    channel.basic_publish("amq.direct", "k", b"hi", pika.BasicProperties(**given))
    channel.basic_nack(channel.basic_get("q")[0].delivery_tag)
    channel.basic_get("q", auto_ack=True)
    [connection] = api.get("connections")
    common = {
        "channel": 1, "connection": connection["name"], "exchange_name": "amq.direct",
        "node": connection["node"], "properties": given, "routing_keys": ["k", "c"],
        "user": "guest", "vhost": "/",
    }  # fmt: skip
    assert [(each.routing_key, p.headers, body) for each, p, body in traces()] == [
        ("publish.amq.direct", common | {"routed_queues": ["q"]}, b"hi"),
        ("deliver.q", common | {"redelivered": 0}, b"hi"),
        ("deliver.q", common | {"redelivered": 1}, b"hi"),
    ]
    assert traces() == []


@pytest.mark.parametrize(
    ("kind", "no_ack"), [("classic", True), ("quorum", False), ("stream", False)]
)
def test_consumers_of_every_type_are_traced(connection, traces, kind, no_ack):
    channel = connection.channel()
    channel.queue_declare("q", durable=True, arguments={"x-queue-type": kind})
    channel.basic_qos(prefetch_count=1)
    channel.basic_publish("", "q", b"")
    arguments = {"x-stream-offset": "first"} if kind == "stream" else None
    next(channel.consume("q", no_ack, arguments=arguments))
    assert keys(traces()) == ["publish.", "deliver.q"]


def test_redis_bridge_is_traced(leveret, channel, traces):
    channel.queue_declare("q")
    client = connect_redis(leveret)
    client.rpush("amqp:q", "a")
    client.lpop("amqp:q")
    assert keys(traces()) == ["publish.", "deliver.q"]


def test_dead_trace_is_not_traced_again(channel, traces):
    channel.queue_declare("dead")
    channel.queue_declare("brief", arguments=TO_DEAD | {"x-max-length": 0})
    channel.queue_bind("brief", "amq.rabbitmq.trace", "#")
    channel.basic_publish("", "nowhere", b"")
    assert keys(traces()) == ["publish."]
    assert (len(drain(channel, "dead")), traces()) == (1, [])


def test_longest_name_and_deepest_header_cost_the_client_nothing(api, channel, traces):
    name, deep = "x" * 255, {}
    for _ in range(100):
        deep = {"a": deep}
    channel.exchange_declare(name)
    channel.basic_publish(name, "", b"", pika.BasicProperties(timestamp=2**40))
    message = {"routing_key": "", "payload": "", "payload_encoding": "string"}
    api.post("exchanges/%2F/amq.default/publish", **message, properties={"headers": deep})
    assert keys(traces()) == [f"publish.{name}"[:255]]


def test_tracing_lasts_until_it_is_turned_off_or_the_broker_restarts(leveret, api, channel, traces):
    api.put("vhosts/%2F", description="other")
    assert api.get("vhosts/%2F")["tracing"] is True
    api.put("vhosts/%2F", tracing=False)
    channel.basic_publish("", "nowhere", b"")
    assert traces() == []
    api.post("definitions", vhosts=[{"name": "/", "tracing": True}])
    assert api.get("vhosts/%2F")["tracing"] is True
    leveret.restart()
    assert api.get("vhosts/%2F")["tracing"] is False
