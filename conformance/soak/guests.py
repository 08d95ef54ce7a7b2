"""Clients that set things up and take them down again, or leave them for the broker to clear.

Nothing that they send is counted. Each `begin`s some things under a name that is never used again,
may `end` them cleanly, and may `part` with a goodbye.
"""

import contextlib
import itertools
import json
from urllib.parse import urlsplit

from conformance.amqp1 import client as amqp1
from conformance.amqp1.manager import Manager
from conformance.bulk import Amqp, Resp, command, declare, message, method
from conformance.links.cases import put
from conformance.mqtt.client import Mqtt, Will
from conformance.process import api
from conformance.stomp import client as stomp
from conformance.stream import client as stream
from conformance.tunnel import web_mqtt, web_stomp

BOUNDED = {"max_length": 50}
SINGLE = {"single_active_consumer": True}
KINDS = {
    "classic": BOUNDED,
    "classic-priority": BOUNDED | {"max_priority": 5},
    "classic-single": BOUNDED | SINGLE,
    "quorum": BOUNDED | {"queue_type": "quorum"},
    "quorum-single": BOUNDED | SINGLE | {"queue_type": "quorum"},
    "stream": {
        "queue_type": "stream",
        "max_length_bytes": 100_000,
        "stream_max_segment_size_bytes": 20_000,
    },
}
# Nothing is ever sent to an idle queue. A held one has a consumer that stays, and never acks.
QUEUES = {f"{use}-{kind}": KINDS[kind] for use in ("idle", "busy", "held") for kind in KINDS}
FED = [name for name in QUEUES if not name.startswith("idle")]
STREAMS = [name for name in QUEUES if name.endswith("stream")]
PREFETCH = 3


def set_up(broker):
    with Amqp(broker.port) as client:
        client.do(*(declare(name, **arguments) for name, arguments in QUEUES.items()))


def hoarder(broker):
    """The consumer of the held queues."""
    held, client = [name for name in QUEUES if name.startswith("held")], Amqp(broker.port)
    client.do(
        method("basic.qos", prefetch_count=10),
        *(method("basic.consume", queue=name) for name in held),
        *(message(name) * 10 for name in held),
    )
    return client


def post_message(broker, queue, text):
    sent = {"routing_key": queue, "payload": text, "payload_encoding": "string"}
    body = json.dumps(sent | {"properties": {"delivery_mode": 2}}).encode()
    assert json.loads(api(broker, "exchanges/%2F/amq.default/publish", body))["routed"]


def redis_port(broker):
    return urlsplit(broker.redis_url).port


class Guest:
    def __init__(self, broker, luck):
        self.broker, self.luck = broker, luck
        self.client = self.connect()

    def end(self):
        pass

    def part(self):
        pass

    def dial(self):
        """In place of a plain socket."""

    def close(self):
        self.client.__exit__(None, None, None)

    def some_queues(self):
        return self.luck.sample(list(QUEUES), 4)

    def body(self):
        return b"x" * self.luck.choice([10, 10, 1000, 20_000])

    def rank_in(self, queue, key="x-priority"):
        return {} if queue.endswith("stream") else {key: self.luck.randrange(3)}


class AmqpGuest(Guest):
    """It consumes on its first channel, which stays, and on a second, which goes."""

    def connect(self):
        client = Amqp(self.broker.port)
        client.do(method("basic.qos", prefetch_count=PREFETCH))
        return client

    def begin(self, name):
        self.own, self.queues = name, self.some_queues()
        mode = self.luck.choice(["confirm.select", "tx.select"])
        marked = {"message_id": name, "delivery_mode": 2, "priority": self.luck.randrange(9)}
        self.client.do(
            method("channel.open", 2),
            method("basic.qos", 2, prefetch_count=PREFETCH),
            method(mode, 2),
            method("exchange.declare", exchange=name, type="topic", auto_delete=True),
            method("queue.declare", queue=name, exclusive=True, arguments={"x-message-ttl": 9999}),
            method("queue.bind", queue=name, exchange=name, routing_key="#"),
            method("queue.bind", queue=name, exchange="amq.topic", routing_key=f"{name}.#"),
            method("basic.consume", 2, queue=name),
            method("basic.consume", 2, queue="amq.rabbitmq.reply-to", no_ack=True),
            *(self._consume(channel, queue) for channel in (1, 2) for queue in self.queues),
            *(
                message(queue, self.body(), channel=channel, **marked)
                for channel in (1, 2)
                for queue in self.luck.sample(FED, 4)
            ),
            message(name, self.body(), name, **marked),
            message(name, b"", "amq.topic", 2, reply_to="amq.rabbitmq.reply-to"),
            message(f"nowhere-{name}", **marked),
            method("basic.get", queue=self.luck.choice(["busy-classic", "held-quorum"])),
        )

    def _consume(self, channel, queue):
        tag, arguments = f"{self.own}-{queue}", self.rank_in(queue)
        return method("basic.consume", channel, queue=queue, consumer_tag=tag, arguments=arguments)

    def end(self):
        self.client.do(
            *(method("basic.cancel", consumer_tag=f"{self.own}-{queue}") for queue in self.queues),
            method("basic.nack", multiple=True, requeue=self.luck.random() < 0.5),
            method("queue.delete", queue=self.own),
        )
        self.client.until(method("channel.close-ok", 2), sending=method("channel.close", 2))

    def part(self):
        self.client.until(method("connection.close-ok", 0), sending=method("connection.close", 0))


class Amqp1Guest(Guest):
    """It has links on its first session, which stays, and on another, which goes."""

    def connect(self):
        client = amqp1.Client(self.broker.port, timeout=60)
        self.manager = Manager(client)
        return client

    def begin(self, name):
        client, own = self.client, {"dynamic": True, "capabilities": ["temporary-queue"]}
        client.handles = itertools.count(self.manager.replies.handle + 1)
        replies = {"dynamic": True, "capabilities": ["rabbitmq:volatile-queue"]}
        replies["expiry_policy"] = "link-detach"
        self.links = [client.receiver(None, PREFETCH, source=own)]
        self.links += [client.receiver(None, PREFETCH, source=replies, snd_settle_mode=1)]
        for queue in self.some_queues():
            ranked = self.rank_in(queue, "rabbitmq:priority")
            self.links.append(client.receiver(f"/queues/{queue}", PREFETCH, properties=ranked))
        for queue in self.luck.sample(FED, 2):
            self.links.append(sender := client.sender(f"/queues/{queue}"))
            sender.send(amqp1.message(self.body(), durable=True, message_id=name))
        self.manager.replies.grant(1)
        self.manager("GET", "/queues/busy-quorum")
        source = amqp1.Item("source", address=f"/queues/{self.luck.choice(FED)}")
        window = {"incoming_window": 100, "outgoing_window": 100, "next_outgoing_id": 0}
        client.send("begin", channel=2, **window)
        client.send("attach", channel=2, link_name=name, handle=0, role=True, source=source)
        client.send("flow", channel=2, handle=0, delivery_count=0, link_credit=PREFETCH, **window)
        client.expect("attach", link_name=name)

    def end(self):
        for link in self.links:
            link.detach()
        self.client.send("end", channel=2)
        self.client.expect("end", channel=2)
        self.client.unclaimed.clear()

    def part(self):
        self.client.close()


class StreamGuest(Guest):
    def connect(self):
        return stream.StreamClient(self.broker.stream_port, timeout=60).log_in()

    def begin(self, name):
        client, fed = self.client, self.luck.choice(STREAMS[1:])
        client.declare_publisher(0, fed)
        for number, each in enumerate(STREAMS):
            group = {"single-active-consumer": "true", "name": self.luck.choice([name, "group"])}
            properties = self.luck.choice([{}, group, {"filter.0": name}])
            assert client.subscribe(number, each, stream.LAST, 1, properties) == stream.OK
        client.publish(0, 0, [stream.amqp(self.body())] * 3)
        client.store_offset("guests", fed, 0)

    def end(self):
        while stream.CONSUMER_UPDATE in self.client.pushed():
            self.client.answer_update(stream.LAST)
        for number in range(len(STREAMS)):
            assert self.client.code(stream.UNSUBSCRIBE, bytes([number])) == stream.OK
        assert self.client.code(stream.DELETE_PUBLISHER, b"\0") == stream.OK
        self.client.unread.clear()

    def part(self):
        self.client.code(stream.CLOSE, b"\0\1" + stream.string(""))


class MqttGuest(Guest):
    """Its session may outlive it for a second, and so may its will."""

    def connect(self):
        name = f"device-{self.luck.getrandbits(64):x}"
        will = Will(f"guests/{name}", b"gone", 1, properties={"delay": self.luck.randrange(2)})
        # It pings only when its turn comes, which may take minutes.
        options = {"will": will, "keep_alive": 900, "session_expiry": self.luck.randrange(2)}
        return Mqtt(
            self.broker.mqtt_port, name, self.luck.choice([4, 5]), sock=self.dial(), **options
        )

    def begin(self, name):
        self.filters = [f"{name}/#", f"guests/+/{name}", "$share/guests/guests/+"]
        for each in self.filters:
            assert self.client.subscribe(each, self.luck.randrange(2)) < 128
        self.client.publish(f"{name}/kept", self.body(), 1, retain=True, expiry=1)
        self.client.publish(f"{name}/kept", b"", 1, retain=True)
        self.client.publish(f"guests/{name}", self.body(), self.luck.randrange(3))

    def end(self):
        for each in self.filters:
            self.client.unsubscribe(each)
        while messages := self.client.ping():
            for each in messages:
                self.client.acknowledge(each)

    def part(self):
        self.client.disconnect()


class StompGuest(Guest):
    def connect(self):
        return stomp.Client(self.broker.stomp_port, timeout=60, sock=self.dial())

    def begin(self, name):
        client, self.own = self.client, name
        self.places = [f"/topic/{name}", *(f"/amq/queue/{each}" for each in self.some_queues())]
        for place in self.places:
            options = {"prefetch_count": PREFETCH, **self.rank_in(place)}
            client.send(
                "SUBSCRIBE", destination=place, id=name + place, ack="client-individual", **options
            )
        client.send("BEGIN", transaction=name)
        client.send("SEND", self.body(), destination=f"/topic/{name}", transaction=name)
        for place in (f"/topic/{name}", f"/amq/queue/{self.luck.choice(FED)}"):
            client.do("SEND", self.body(), destination=place, reply_to="/temp-queue/replies")

    def end(self):
        """It settles in its transaction, or else more would come before it had unsubscribed."""
        for each in self.client.sync():
            if each.headers["subscription"].startswith(self.own):
                verb = self.luck.choice(["ACK", "NACK"])
                self.client.send(verb, id=each.headers["ack"], transaction=self.own)
        for place in self.places:
            self.client.send("UNSUBSCRIBE", id=self.own + place)
        self.client.do("COMMIT", transaction=self.own)

    def part(self):
        self.client.do("DISCONNECT")


class WebMqttGuest(MqttGuest):
    def dial(self):
        return web_mqtt(self.broker)


class WebStompGuest(StompGuest):
    def dial(self):
        return web_stomp(self.broker)


class RedisGuest(Guest):
    """It is left waiting, for a key, a queue or a channel."""

    SCRIPT = """
        redis.call('HSET', KEYS[1], ARGV[1], cjson.encode(ARGV))
        redis.call('PEXPIRE', KEYS[1], 500)
    """

    def connect(self):
        return Resp(redis_port(self.broker))

    def begin(self, name):
        queue = self.luck.choice([each for each in QUEUES if each.endswith(("classic", "quorum"))])
        self.client.do(
            command("EVAL", self.SCRIPT, 1, f"hash-{name}", name, self.body()),
            command("MULTI"),
            command("RPUSH", f"list-{name}", *range(20)),
            command("PEXPIRE", f"list-{name}", 500),
            command("XADD", "events", "MAXLEN", 100, "*", "name", name),
            command("XGROUP", "CREATE", "events", name, 0),
            command("XREADGROUP", "GROUP", name, name, "COUNT", 5, "STREAMS", "events", ">"),
            command("XGROUP", "DESTROY", "events", name),
            command("EXEC"),
            command("LPUSH", "amqp:busy-quorum", self.body()),
            command("XADD", "amqp:busy-stream", "*", "body", self.body()),
            command("PUBLISH", f"guests.{name}", self.body()),
            command("WATCH", name),
        )
        waits = [
            ("SUBSCRIBE", name),
            ("PSUBSCRIBE", "guests.*", f"{name}*"),
            ("BLPOP", name, 0.01),
            ("BRPOP", f"amqp:{queue}", 0.01),
            ("XREAD", "BLOCK", 10, "STREAMS", f"amqp:{self.luck.choice(STREAMS)}", "$"),
        ]
        self.client.socket.sendall(command(*self.luck.choice(waits)))

    def end(self):
        self.client.do(command("RESET"))

    def part(self):
        self.client.socket.sendall(command("QUIT"))


class Operator(Guest):
    """It takes down all that it has set up, since no connection owns that."""

    LISTS = ("overview", "queues", "connections", "channels", "consumers", "bindings", "shovels")

    def connect(self):
        return contextlib.nullcontext()

    def begin(self, name):
        rights = dict.fromkeys(("configure", "write", "read"), ".*")
        ends = {"src-uri": "amqp://", "dest-uri": self.luck.choice(["amqp://", self.broker.url])}
        ends |= {"src-queue": self.luck.choice(list(QUEUES)), "dest-queue": name}
        kind = {"x-queue-type": self.luck.choice(["classic", "quorum", "stream"])}
        made = {
            f"vhosts/{name}": {},
            f"users/{name}": {"password": name, "tags": ""},
            f"permissions/{name}/{name}": rights,
            f"queues/{name}/{name}": {"durable": True, "arguments": kind},
            f"queues/%2F/{name}": {"durable": True, "arguments": kind},
            f"policies/%2F/{name}": {"pattern": f"^{name}$", "definition": {"max-length": 9}},
            f"parameters/shovel/%2F/{name}": {"value": ends},
        }
        for path, body in made.items():
            put(self.broker, path, **body)
        post_message(self.broker, name, name)
        taken = {"count": 2, "ackmode": "ack_requeue_true", "encoding": "auto"}
        api(self.broker, "queues/%2F/busy-classic/get", json.dumps(taken).encode())
        api(self.broker, self.luck.choice(self.LISTS))
        for path in reversed(made):
            api(self.broker, path, method="DELETE")


GUESTS = AmqpGuest, Amqp1Guest, StreamGuest, MqttGuest, StompGuest, RedisGuest
WEB_GUESTS = WebMqttGuest, WebStompGuest


class Crowd:
    """Guests of one kind. A regular stays, and the others come and go, a few at a time."""

    PRESENT = 2

    def __init__(self, kind, broker, luck):
        self._arrive, self._luck = lambda: kind(broker, luck), luck
        self._names = (f"guest-{luck.getrandbits(64):x}" for _ in itertools.count())
        self._regular, self._present = self._arrive(), []

    def turn(self):
        self._regular.begin(next(self._names))
        self._present.append(self._arrive())
        self._present[-1].begin(next(self._names))
        self._regular.end()
        if len(self._present) > self.PRESENT:
            self._see_off(self._present.pop(self._luck.randrange(self.PRESENT)))

    def _see_off(self, guest):
        with contextlib.closing(guest):
            if self._luck.random() < 0.4:
                guest.end()
            if self._luck.random() < 0.5:
                guest.part()

    def thin_out(self):
        """Only the regular is left."""
        while self._present:
            self._present.pop().close()

    def close(self):
        self.thin_out()
        self._regular.close()
