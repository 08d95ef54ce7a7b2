from conformance.amqp1.client import Client
from conformance.mqtt import conversions
from tests.helpers import TO_DEAD

EVERYTHING = {
    "payload_format": 1, "content_type": "tëxt".encode(), "response_topic": b"a.b/*",
    "correlation": b"\xff\0", "user": [("b", "1"), ("a", "2"), ("b", "3"), ("CC", "q")],
}  # fmt: skip


def test_messages_convert_as_on_rabbitmq(leveret):
    ours, theirs = conversions.observe(leveret.port, leveret.mqtt_port), conversions.recorded()
    assert ours.keys() == theirs.keys()
    differing = {case: read for case, read in ours.items() if read != theirs[case]}
    assert differing.keys() == {"MQTT to 0-9-1: an expiry", "MQTT to 1.0: an expiry"}
    assert all("600000" in read for read in differing.values())


def test_mqtt_to_mqtt_loses_nothing_through_the_store(disk, dial):
    subscriber = dial(disk, "reader", session_expiry=60)
    subscriber.subscribe("#", 2)
    subscriber.disconnect()
    dial(disk).publish("v1.2//*/é", b"\0", 2, expiry=50, **EVERYTHING)
    disk.restart()
    disk.advance(20)
    found = dial(disk, "reader", clean=False).receive()
    assert (found.topic, found.qos, found.body) == ("v1.2//*/é", 2, b"\0")
    assert 20 < found.properties.pop("expiry") <= 30
    assert found.properties == EVERYTHING


def test_a_dead_letter_keeps_its_properties_and_gains_its_history(leveret, channel, mqtt):
    arguments = {"x-dead-letter-exchange": "amq.topic", "x-dead-letter-routing-key": "late"}
    channel.queue_declare("q", arguments=arguments)
    channel.queue_declare("dead", arguments=TO_DEAD)
    channel.queue_bind("q", "amq.topic", "early")
    channel.queue_bind("dead", "amq.topic", "late")
    client = mqtt()
    client.subscribe("late", 2)
    client.publish("early", b"x", 2, expiry=5, **EVERYTHING)
    leveret.advance(6)
    found = client.receive()
    assert (found.qos, found.properties) == (2, EVERYTHING)
    assert leveret.peek("dead")[0].headers["x-death"][0]["original-expiration"] == "5000"
    with Client(leveret.port) as newer:
        assert b"x-opt-deaths" in newer.receiver("/queues/dead", 1).receive().encoded


def test_a_key_that_is_no_topic_is_percent_encoded(leveret, mqtt):
    client = mqtt()
    client.subscribe("#")
    for key in ("a.*.#", "a+b\0", "", "a/b.+"):
        leveret.publish("amq.topic", key, b"")
    assert [each.topic for each in client.take(4)] == ["a/%2B/%23", "a%2Bb%00", "%", "a.b/*"]
