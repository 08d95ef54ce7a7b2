"""The ways out of a route. Each connects, and acks the bodies to which `keeps` says yes.

It gives back the others, or leaves with them unacked, but only once the broker has read its acks.
"""

import itertools

from conformance.amqp1 import client as amqp1
from conformance.bulk import Amqp
from conformance.mqtt.client import Mqtt
from conformance.soak.entrances import connect_amqp, connect_redis
from conformance.stomp import client as stomp
from conformance.stream import client as stream
from conformance.tunnel import web_mqtt, web_stomp

BATCH = 30
KEPT_SESSION = {"clean": False, "session_expiry": 3600}
FILE_AWAY = """
local item = redis.call('LPOP', KEYS[1])
while item do
    redis.call('XADD', KEYS[2], '*', 'item', item)
    item = redis.call('LPOP', KEYS[1])
end
"""


def _ready(broker, queue):
    """Nobody else takes from it, so this many are sure to come."""
    with Amqp(broker.port) as client:
        return min(BATCH, client.ready(queue))


def by_amqp(broker, queue, keeps):
    count = _ready(broker, queue)
    with connect_amqp(broker) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=BATCH)
        for delivery, _, body in itertools.islice(channel.consume(queue), count):
            if keeps(body):
                channel.basic_ack(delivery.delivery_tag)
            else:
                channel.basic_nack(delivery.delivery_tag)


def by_amqp1(broker, queue, keeps):
    count = _ready(broker, queue)
    with amqp1.Client(broker.port, timeout=60) as client:
        receiver = client.receiver(f"/queues/{queue}", BATCH)
        for _ in range(count):
            if keeps((delivery := receiver.receive()).body):
                receiver.settle(delivery, "accepted")
        client.sync()


def by_stomp(broker, queue, keeps, sock=None):
    count, options = _ready(broker, queue), {"ack": "client-individual", "prefetch_count": BATCH}
    with stomp.Client(broker.stomp_port, timeout=60, sock=sock) as client:
        client.do("SUBSCRIBE", destination=f"/amq/queue/{queue}", id=1, **options)
        for _ in range(count):
            if keeps((found := client.message()).body):
                client.send("ACK", id=found.headers["ack"])
        client.sync()


def by_web_stomp(broker, queue, keeps):
    by_stomp(broker, queue, keeps, web_stomp(broker))


def by_redis(broker, queue, keeps):
    """Over the bridge to a list, and by a script from there to a stream of Redis's own."""
    taken, filed = f"taken:{queue}", f"filed:{queue}"
    with connect_redis(broker) as client:
        for _ in range(_ready(broker, queue)):
            client.blmove(f"amqp:{queue}", taken, 0)
        client.eval(FILE_AWAY, 2, taken, filed)
        for entry_id, fields in client.xrange(filed):
            if keeps(fields[b"item"]):
                client.xdel(filed, entry_id)


def by_mqtt(broker, client_id, keeps, sock=None):
    """Its acks must keep their order, so it leaves at the first that it does not keep."""
    count = _ready(broker, f"mqtt-subscription-{client_id}qos1")
    with Mqtt(broker.mqtt_port, client_id, sock=sock, **KEPT_SESSION) as client:
        for _ in range(count):
            if not keeps((found := client.receive()).body):
                break
            client.acknowledge(found)
        client.ping()


def by_web_mqtt(broker, client_id, keeps):
    by_mqtt(broker, client_id, keeps, web_mqtt(broker))


class StreamReader:
    """It goes on from the first message that it has not kept."""

    def __init__(self):
        self._next = 0
        self._has_left_one = False  # Then it may be in the middle of the last chunk.

    def __call__(self, broker, name, keeps):
        with stream.StreamClient(broker.stream_port, timeout=60).log_in() as client:
            last = client.stats(name)[1]["committed_chunk_id"]
            client.subscribe(0, name, stream.at_offset(self._next), 2)
            while self._next <= last or self._has_left_one:
                for offset, encoded in client.receive(1).items():
                    if offset >= self._next:
                        self._has_left_one = not keeps(_body_of(encoded))
                        if self._has_left_one:
                            return
                        self._next = offset + 1
                client.store_offset("reader", name, self._next)


def _body_of(encoded):
    transfer = amqp1.Item("transfer")
    transfer.payload = encoded
    return amqp1.Delivery([transfer]).body


FROM_QUEUES = by_amqp, by_amqp1, by_stomp, by_web_stomp, by_redis
FROM_SESSIONS = by_mqtt, by_web_mqtt
