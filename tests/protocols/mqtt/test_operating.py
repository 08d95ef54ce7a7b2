import pytest
import requests

from conformance.mqtt.client import PUBACK, publish
from conformance.process import BrokerProcess
from tests.helpers import Api, bodies, count, posix_only, run_tool


def test_it_shows_in_connections_consumers_metrics_and_history(leveret, mqtt, api):
    client = mqtt("sensor", keep_alive=30, user=("model", "x1"))
    client.subscribe("a", 1)
    client.publish("a", b"x", 1, correlation="job-1")
    client.take(1), client.ping()
    mqtt("old", 3).publish("nowhere", qos=1)
    shown = {each["protocol"]: each for each in api.get("connections")}
    assert (shown["MQTT 5-0"]["timeout"], shown["MQTT 3-1"]["client_id"]) == (30, "old")
    assert shown["MQTT 5-0"]["client_properties"]["user_property"] == {"model": "x1"}
    consumers = [(each["queue"]["name"], each["prefetch_count"]) for each in api.get("consumers")]
    assert consumers == [("mqtt-subscription-sensorqos1", 10)]
    metrics = requests.get(f"{leveret.http_url}/metrics", auth=api.login, timeout=60).text
    for line in (
        'consumers{protocol="mqtt50"} 1',
        'publishers{protocol="mqtt310"} 1',
        'messages_confirmed_total{protocol="mqtt50"} 1',
        'messages_unroutable_dropped_total{protocol="mqtt310"} 1',
        'messages_acknowledged_total{protocol="mqtt50",queue_type="rabbit_classic_queue"} 1',
    ):
        assert f"rabbitmq_global_{line}.0" in metrics.splitlines()
    kinds = [event["event"] for event in leveret.trace("job-1")["events"]]
    assert kinds == ["published", "queued", "delivered", "acked"]
    api.call("DELETE", f"connections/{shown['MQTT 5-0']['name']}")
    assert client.last_words().code == 0x98


@posix_only
def test_rabbitmqctl_lists_its_connections(tmp_path, dial):
    env = {"RABBITMQ_MNESIA_BASE": str(tmp_path)}
    with BrokerProcess("--mqtt-port", 0, env=env) as broker:
        dial(broker, "sensor", 4)
        words = "rabbitmqctl", "-s", "list_mqtt_connections", "client_id", "protocol"
        done = run_tool(env, *words)
    assert done.stdout == "sensor\t{'MQTT',{3,1,1}}\n", done.stderr


def test_an_alarm_holds_publishers_and_not_subscribers(leveret, mqtt, api):
    writer, reader = mqtt("writer"), mqtt("reader")
    leveret.block()
    writer.send(publish(5, "a", b"x", 1))
    leveret.advance(0)
    assert (reader.subscribe("a"), reader.ping()) == (0, [])
    states = {each["client_id"]: each["state"] for each in api.get("connections")}
    assert states == {"writer": "blocked", "reader": "running"}
    leveret.unblock()
    assert (writer.expect(PUBACK).code, reader.receive().body) == (0, b"x")


def test_a_refused_message_is_not_acknowledged(leveret, mqtt):
    newer, older = mqtt(), mqtt(version=4)
    leveret.nack_next(3)
    assert (newer.publish("a", qos=1), newer.publish("a", qos=2)) == (0x83, 0x83)
    older.send(publish(4, "a", qos=1, packet_id=1) + publish(4, "a", qos=1, packet_id=2))
    assert older.expect(PUBACK).id == 2


def test_qos_2_reaches_all_its_queues_or_none(channel, mqtt):
    channel.queue_declare("open")
    channel.queue_declare("full", arguments={"x-max-length": 0, "x-overflow": "reject-publish"})
    channel.queue_bind("open", "amq.topic", "a"), channel.queue_bind("full", "amq.topic", "a")
    client = mqtt()
    assert (client.publish("a", qos=2), count(channel, "open")) == (0x83, 0)
    channel.queue_delete("full")
    assert (client.publish("a", qos=2), count(channel, "open")) == (0, 1)


def test_the_fixtures_faults(leveret, mqtt):
    client = mqtt()
    client.subscribe("a", 2)
    client.publish("a", b"x", 1, retain=True)
    first = client.receive()
    assert leveret.redeliver() == 1
    again = client.receive()
    assert (first.dup, again.dup, again.body) == (False, True, b"x")
    client.acknowledge(first), client.acknowledge(again), client.publish("a", b"y", 2)
    with pytest.raises(TimeoutError):
        leveret.wait_until_idle(0.05)
    client.take(1)
    leveret.wait_until_idle()
    leveret.reset()
    client.subscribe("#")
    assert client.ping() == []
    assert leveret.drop_connections(320, "enough") == 1
    assert client.last_words().properties["reason"] == b"enough"


def test_a_subscriber_that_does_not_read_loses_the_oldest_of_qos_0(mqtt, api, caplog):
    deaf, writer = mqtt("deaf"), mqtt()
    deaf.subscribe("a")
    for _ in range(40):
        writer.publish("a", bytes(2**20))
    writer.publish("a", b"last"), writer.ping()
    assert api.get("queues/%2F/mqtt-subscription-deafqos0")["message_bytes"] <= 16 * 2**20
    assert "dropped a message that overflowed in queue 'mqtt-subscription-deafqos0'" in caplog.text
    while deaf.receive().body != b"last":
        pass


def test_a_cluster_has_one_session_for_a_client_id_and_keeps_it(store_url, dial):
    def node(name):
        env = {"RABBITMQ_NODENAME": f"n@{name}", "LEVERET_STORE": store_url}
        return BrokerProcess("--mqtt-port", 0, env=env)

    kept = {"clean": False, "session_expiry": 600}
    with node("owner") as owner, node("relay") as relay:
        first = dial(owner, "c", **kept)
        first.subscribe("a", 2)
        first.publish("a", "é".encode(), 2, retain=True)
        sent, second = first.receive(), dial(relay, "c", **kept)
        assert (first.last_words().code, second.receive().id) == (0x8E, sent.id)
        assert [each["client_id"] for each in Api(relay).get("connections")] == ["c"]
    with node("successor") as successor:
        third = dial(successor, "c", **kept)
        assert third.take(1)[0].id == sent.id
        third.subscribe("+")
        assert bodies(third.ping()) == ["é".encode()]
