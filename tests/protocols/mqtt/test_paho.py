import contextlib
from queue import Queue

import paho.mqtt.client as paho
import pytest
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties

from tests.helpers import PERSISTENT


@contextlib.contextmanager
def connected(broker, version, topic_filter, qos):
    client = paho.Client(paho.CallbackAPIVersion.VERSION2, "sensor", protocol=version)
    heard = Queue()
    client.on_subscribe = lambda client, data, mid, codes, properties: heard.put(codes[0].value)
    client.on_message = lambda client, data, message: heard.put(message)
    client.connect("127.0.0.1", broker.mqtt_port)
    client.loop_start()
    try:
        client.subscribe(topic_filter, qos)
        assert heard.get(timeout=20) == qos
        yield client, lambda: heard.get(timeout=20)
    finally:
        client.disconnect()
        client.loop_stop()


@pytest.mark.parametrize("version", [paho.MQTTv31, paho.MQTTv311, paho.MQTTv5])
@pytest.mark.parametrize("qos", [0, 1, 2])
def test_messages_arrive_in_order_at_the_lower_qos(leveret, version, qos):
    with connected(leveret, version, "home/+/heat", qos) as (client, hear):
        for sent_qos in (0, 1, 2):
            bodies = [b"%d" % number for number in range(25)] + [bytes(100_000)]
            for body in bodies:
                client.publish("home/hall/heat", body, sent_qos)
            found = [hear() for _ in bodies]
            assert [each.payload for each in found] == bodies
            assert {(m.topic, m.qos) for m in found} == {("home/hall/heat", min(qos, sent_qos))}
        leveret.wait_until_idle()


def test_a_sensor_and_a_worker_talk_through_amq_topic(leveret, channel):
    channel.queue_declare("readings")
    channel.queue_bind("readings", "amq.topic", "home.*.heat")
    with connected(leveret, paho.MQTTv5, "orders/#", 1) as (client, hear):
        properties = Properties(PacketTypes.PUBLISH)
        properties.UserProperty = ("unit", "C")
        client.publish("home/hall/heat", b"21", 1, properties=properties).wait_for_publish(20)
        delivery, given, body = channel.basic_get("readings", auto_ack=True)
        assert (delivery.routing_key, given.headers, body) == (
            "home.hall.heat",
            {"unit": "C"},
            b"21",
        )
        channel.basic_publish("amq.topic", "orders.hall", b"warmer", PERSISTENT)
        message = hear()
        assert (message.topic, message.payload, message.qos) == ("orders/hall", b"warmer", 1)
