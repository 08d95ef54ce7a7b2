"""The ways into a route. Each connects, sends some numbers, and yields those that are confirmed."""

import pika
import redis

from conformance.amqp1 import client as amqp1
from conformance.crash.keys import item_for
from conformance.mqtt.client import Mqtt
from conformance.soak.guests import post_message
from conformance.stomp import client as stomp
from conformance.stream import client as stream
from conformance.tunnel import web_mqtt, web_stomp

PUSH = "return redis.call('LPUSH', KEYS[1], ARGV[1])"


def connect_amqp(broker):
    return pika.BlockingConnection(pika.URLParameters(broker.url))


def connect_redis(broker):
    """It sends nothing again after a kill."""
    return redis.from_url(broker.redis_url, retry=None, socket_timeout=60)


def by_amqp(broker, queue, numbers):
    with connect_amqp(broker) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for number in numbers:
            marks = pika.BasicProperties(
                delivery_mode=2, message_id=str(number), priority=number % 9
            )
            channel.basic_publish("", queue, item_for(number), marks, mandatory=True)
            yield number


def by_amqp1(broker, queue, numbers):
    with amqp1.Client(broker.port, timeout=60) as client:
        sender = client.sender(f"/queues/{queue}")
        sent = [sender.send(amqp1.message(item_for(number), durable=True)) for number in numbers]
        for number, delivery_id in zip(numbers, sent, strict=True):
            assert sender.outcome(delivery_id).name == "accepted"
            yield number


def by_mqtt(broker, queue, numbers, sock=None):
    """The queue is bound to the topic of its name."""
    with Mqtt(broker.mqtt_port, sock=sock) as client:
        for number in numbers:
            assert client.publish(queue, item_for(number), 1 + number % 2) == 0
            yield number


def by_web_mqtt(broker, queue, numbers):
    return by_mqtt(broker, queue, numbers, web_mqtt(broker))


def by_stomp(broker, queue, numbers, sock=None):
    place = {"destination": f"/amq/queue/{queue}", "persistent": "true"}
    with stomp.Client(broker.stomp_port, timeout=60, sock=sock) as client:
        for number in numbers:
            client.send("SEND", item_for(number), receipt=number, **place)
        for _ in numbers:
            yield int(client.read().headers["receipt-id"])


def by_web_stomp(broker, queue, numbers):
    return by_stomp(broker, queue, numbers, web_stomp(broker))


def by_api(broker, queue, numbers):
    for number in numbers[:3]:
        post_message(broker, queue, item_for(number).decode())
        yield number


def _by_redis(broker, numbers, words_for):
    with connect_redis(broker) as client:
        for number in numbers:
            client.execute_command(*words_for(item_for(number)))
            yield number


def by_push(broker, queue, numbers):
    return _by_redis(broker, numbers, lambda item: ("LPUSH", f"amqp:{queue}", item))


def by_script(broker, queue, numbers):
    return _by_redis(broker, numbers, lambda item: ("EVAL", PUSH, 1, f"amqp:{queue}", item))


def by_xadd(broker, queue, numbers):
    return _by_redis(broker, numbers, lambda item: ("XADD", f"amqp:{queue}", "*", "body", item))


def by_stream(broker, queue, numbers):
    with stream.StreamClient(broker.stream_port, timeout=60).log_in() as client:
        assert client.declare_publisher(0, queue) == stream.OK
        for number in numbers:
            client.send(stream.publish_frame(0, number, [stream.amqp(item_for(number))]))
        yield from client.confirms(len(numbers))


_INTO_ANY = by_amqp, by_amqp1, by_mqtt, by_web_mqtt, by_stomp, by_web_stomp, by_api
INTO_QUEUES = *_INTO_ANY, by_push, by_script
INTO_STREAMS = *_INTO_ANY, by_xadd, by_stream, by_stream
