"""A request that must wait for a verdict is done once, in its turn, and holds up nobody else."""

import contextlib
import secrets
import threading
import time
from types import SimpleNamespace

import pika
import pytest
import redis

from conformance.amqp1.client import Client as Amqp1
from conformance.amqp1.client import message
from conformance.amqp1.manager import Manager
from conformance.logins import expiry, probes
from conformance.logins.brokers import on_leveret
from conformance.logins.judge import Judge, usual_rule
from conformance.logins.recordings import differences_from_recording
from conformance.mqtt import client as mqtt
from conformance.mqtt.client import Mqtt, Will
from conformance.stomp.client import Client as Stomp
from conformance.stomp.client import frame
from conformance.stream.client import OK, StreamClient, amqp
from tests.helpers import Api, connect, connect_redis, drain_bodies, eventually, refused

CHAIN = "auth_backends.1 = internal\nauth_backends.2 = http\n"
BOB = ("bob+policymaker", "right")
NUMBERS = [b"%d" % number for number in range(30)]


@pytest.fixture(scope="module")
def site():
    with Judge() as judge, on_leveret(CHAIN + judge.settings) as broker:
        yield SimpleNamespace(judge=judge, broker=broker)
    assert "Traceback" not in broker.leveret.log


@pytest.fixture
def judge(site):
    site.judge.rule, site.judge.asked = usual_rule, []
    return site.judge


@pytest.fixture
def broker(site, judge):
    return site.broker


@pytest.fixture
def own(broker):
    """A channel of the internal guest."""
    with connect(broker) as connection:
        yield connection.channel()


@pytest.fixture
def word(own):
    """A queue of this name gets whatever has a topic that begins with it."""
    name = f"w{secrets.token_hex(4)}"
    own.queue_declare(name, durable=True)
    own.queue_bind(name, "amq.topic", f"{name}.#")
    return name


@pytest.fixture
def keys(broker):
    with connect_redis(broker.leveret, username=BOB[0], password=BOB[1]) as client:
        yield client


@contextlib.contextmanager
def hanging(judge, name):
    """On whatever question has this name."""

    def rule(subject, asked):
        if name in (asked.get("name"), asked.get("routing_key")):
            reached.set()
            over.wait(30)
        return usual_rule(subject, asked)

    reached, over, judge.rule = threading.Event(), threading.Event(), rule
    try:
        yield reached
    finally:
        over.set()


def over_amqp(broker, word):
    with connect(broker, *BOB) as connection:
        channel = connection.channel()
        for body in NUMBERS:
            copies = pika.BasicProperties(headers={"CC": [f"cc.{body}"]})
            channel.basic_publish("amq.topic", f"{word}.{body}", body, copies)


def over_amqp1(broker, word):
    with contextlib.closing(Amqp1(broker.port, *BOB)) as client:
        sender = client.sender("/exchange/amq.topic")
        for body in NUMBERS:
            sender.send(message(body, subject=f"{word}.{body}"), settled=True)


def over_mqtt(broker, word):
    with Mqtt(broker.mqtt_port, login=BOB) as client:
        topics = enumerate(NUMBERS, 1)
        client.send(b"".join(mqtt.publish(5, f"{word}/{n}", b, n % 3, n) for n, b in topics))
        client.disconnect()


def over_stomp(broker, word):
    with Stomp(broker.stomp_port, login=BOB[0], passcode=BOB[1]) as client:
        sends = [
            frame(
                "SEND",
                body,
                destination=f"/topic/{word}.{n}",
                **{"transaction": "t"} if n > 9 else {},
            )
            for n, body in enumerate(NUMBERS)
        ]
        client.socket.sendall(frame("BEGIN", transaction="t") + b"".join(sends))
        client.do("COMMIT", transaction="t")


def over_the_api(broker, word):
    rows = [
        {"exchange": "amq.topic", "routing_key": f"{word}.{body}", "payload": body.decode()}
        for body in NUMBERS
    ]
    answer = Api(broker, *BOB).post("republish/%2F", messages=rows)
    assert answer == {"published": len(NUMBERS), "error": None}


def over_a_shovel(broker, word):
    with connect(broker) as connection:
        channel, source = connection.channel(), f"to {word}"
        channel.queue_declare(source, durable=True)
        channel.queue_bind(source, "amq.fanout")
        for body in NUMBERS:
            channel.basic_publish("amq.fanout", f"{word}.{body}", body)
    uri = "amqp://bob:right@"
    value = {"src-uri": uri, "src-queue": source, "dest-uri": uri, "dest-exchange": "amq.topic"}
    value |= {"src-delete-after": len(NUMBERS), "ack-mode": "on-publish"}
    Api(broker).put(f"parameters/shovel/%2F/{word}", value=value)
    eventually(lambda: Api(broker).get("parameters/shovel") == [])


@pytest.mark.parametrize(
    "send", [over_amqp, over_amqp1, over_mqtt, over_stomp, over_the_api, over_a_shovel]
)
def test_messages_that_each_need_a_verdict_arrive_once_and_in_order(broker, judge, own, word, send):
    send(broker, word)
    assert drain_bodies(own, word) == NUMBERS
    topics = [asked["routing_key"] for _, subject, asked in judge.asked if subject == "topic"]
    assert len(topics) == len(set(topics)) >= len(NUMBERS)


def test_large_message_survives_the_wait(broker, own, word):
    with connect(broker, *BOB) as connection:
        connection.channel().basic_publish("", word, large := secrets.token_bytes(400_000))
    assert drain_bodies(own, word) == [large]


def test_queue_that_the_broker_names_is_made_once(broker):
    api = Api(broker)
    before = api.get("overview")["churn_rates"]["queue_created"]
    with (
        Amqp1(broker.port, *BOB) as client,
        Stomp(broker.stomp_port, login=BOB[0], passcode=BOB[1]) as stomp,
        Mqtt(broker.mqtt_port, login=BOB) as device,
    ):
        client.receiver(None, source={"dynamic": True, "capabilities": ["temporary-queue"]})
        client.receiver("/exchange/amq.topic/a")
        volatile = {"capabilities": ["rabbitmq:volatile-queue"], "expiry_policy": "link-detach"}
        replies = [
            client.receiver(None, source={"dynamic": True, **volatile}, snd_settle_mode=1)
            for _ in range(2)
        ]
        assert replies[0].attached.source.address != replies[1].attached.source.address
        assert Manager(client)("PUT", "/queues/managed", {"exclusive": True})[0] == 201
        stomp.do("SUBSCRIBE", destination="/topic/a", id=1)
        stomp.do("SEND", destination="/topic/b", reply_to="/temp-queue/r")
        device.send(mqtt.subscribe(5, [("a", 1), ("b", 1), ("c", 1)]))
        assert device.expect(mqtt.SUBACK).body == bytes([1, 1, 1])
        assert device.unsubscribe("b") == [0]
        assert api.get("overview")["churn_rates"]["queue_created"] == before + 6


def test_management_request_is_answered_during_an_alarm(broker, word):
    with Amqp1(broker.port, *BOB) as client:
        manager = Manager(client)
        Api(broker).post("test/block")
        try:
            assert manager("DELETE", f"/queues/{word}/messages")[0] == 200
        finally:
            Api(broker).post("test/unblock")


def test_permission_is_asked_once_and_again_after_a_minute(broker, judge, word):
    with connect(broker, *BOB) as connection:
        channel = connection.channel()
        channel.confirm_delivery()
        for _ in range(20):
            channel.basic_publish("", word, b"")
        assert [subject for _, subject, _ in judge.asked] == ["user", "vhost", "resource"]
        judge.rule = lambda subject, asked: "deny"
        channel.basic_publish("", word, b"")
        Api(broker).post("test/advance", seconds=61)
        with refused(403, "write access to exchange 'amq.default'"):
            channel.basic_publish("", word, b"")


def test_stream_publisher_is_asked_about_again_without_a_loss(broker, judge):
    with StreamClient(broker.stream_port).log_in(*BOB) as client:
        assert (client.create("log"), client.declare_publisher(0, "log")) == (OK, OK)
        Api(broker).post("test/advance", seconds=61)
        judge.take_asked()
        assert client.publish(0, 0, [amqp(b"a"), amqp(b"b")]) == [0, 1]
        assert (len(judge.asked), client.authenticate(*BOB)) == (1, OK)
        assert (client.subscribe(0, "log"), len(client.receive(2))) == (OK, 2)


def test_client_that_waits_holds_up_nobody_and_may_leave(broker, judge, own, word, keys):
    with hanging(judge, f"{word}.slow") as reached, Mqtt(broker.mqtt_port, login=BOB) as device:
        device.publish(f"{word}/slow", b"slow")
        assert reached.wait(30)
        with connect(broker, *BOB) as connection:
            connection.channel().basic_publish("", word, b"quick")
        assert (drain_bodies(own, word), keys.incr(word)) == ([b"quick"], 1)
        Api(broker).call("DELETE", f"connections/username/{BOB[0]}")
        device.last_words()


def test_crowd_of_one_user_leaves_room_for_another(broker, judge, word):
    def rule(subject, asked):
        return (
            over.wait(30) and "deny" if asked["username"] == "crowd" else usual_rule(subject, asked)
        )

    over, judge.rule = threading.Event(), rule
    with contextlib.ExitStack() as crowd:
        crowd.callback(over.set)
        for _ in range(300):
            client = crowd.enter_context(Stomp(broker.stomp_port, None))
            client.send("CONNECT", login="crowd", passcode="right")
        eventually(lambda: len(judge.asked) >= 256)
        assert (probes.log_in(broker, *BOB), len(judge.asked)) == (probes.OK, 256 + 2)
        over.set()
        eventually(lambda: len(judge.asked) == 300 + 2)


def test_will_is_judged_when_it_is_sent(broker, judge, own, word):
    for topic in ("secret", "open"):
        with Mqtt(broker.mqtt_port, login=BOB, will=Will(f"{word}/{topic}", topic.encode())) as one:
            one.drop()
    assert next(own.consume(word, auto_ack=True, inactivity_timeout=30))[2] == b"open"
    eventually(lambda: "the will was not published: write access to topic" in broker.leveret.log)


def test_device_that_connects_again_overtakes_nothing_of_its_last_connection(broker, own, word):
    def device():
        return Mqtt(broker.mqtt_port, word, login=BOB, will=Will(f"{word}/state", b"will"))

    for body in NUMBERS[:5]:
        with device() as leaving:
            leaving.send(mqtt.publish(5, f"{word}/{body}", body) + mqtt.packet(mqtt.DISCONNECT))
    with device() as stale, device() as fresh:
        stale.last_words()
        fresh.publish(f"{word}/state", b"back", 1)
        fresh.disconnect()
    assert drain_bodies(own, word) == [*NUMBERS[:5], b"will", b"back"]


def test_internal_namesake_gives_no_rights_and_takes_none(broker, word):
    api = Api(broker)
    api.add_user("namesake")
    with connect(broker, "namesake", "right") as connection:
        with refused(403):
            connection.channel().queue_declare("secret", durable=True)
        with pytest.raises(redis.exceptions.NoPermissionError):
            connect_redis(broker.leveret, username="namesake", password="right").set("secret", 1)
        api.call("DELETE", "users/namesake")
        connection.channel().queue_purge(word)


def test_redis_key_is_judged_as_a_queue(broker, judge, own, word, keys):
    connect_redis(broker.leveret).set(f"{word} secret", 1)
    assert keys.mset({f"{word}{n}": n for n in range(20)})
    assert len(keys.keys(f"{word}*")) == 20
    assert keys.pipeline().incr(f"{word}a").lpush(f"amqp:{word}", "x").execute() == [1, 1]
    assert drain_bodies(own, word) == [b"x"]
    for refusal in (lambda: keys.get(f"{word} secret"), keys.flushdb):
        with pytest.raises(redis.exceptions.NoPermissionError, match="secret"):
            refusal()
    assert {asked.get("resource") for _, _, asked in judge.asked} == {None, "queue", "exchange"}


def test_transaction_waits_for_its_verdicts_before_it_begins(broker, judge, word, keys):
    with hanging(judge, f"{word}b") as reached:
        line = keys.connection_pool.get_connection()
        commands = [["MULTI"], ["INCR", f"{word}a"], ["INCR", f"{word}b"], ["EXEC"]]
        line.send_packed_command(line.pack_commands(commands))
        assert reached.wait(30)
        assert connect_redis(broker.leveret).incr(f"{word}a") == 1
    assert [line.read_response() for _ in commands][-1] == [2, 1]


def test_script_gives_up_on_a_slow_verdict_for_a_key_that_it_did_not_name(judge, word, keys):
    script = "return redis.call('INCR', ARGV[1])"
    with hanging(judge, word), pytest.raises(redis.ResponseError, match="back end is too slow"):
        keys.eval(script, 0, word)
    assert keys.eval(script, 1, word, word) == 1
    judge.rule = lambda subject, asked: time.sleep(0.1) or "allow"
    with pytest.raises(redis.ResponseError, match="back end is too slow"):
        keys.eval("for n = 1, 5 do redis.call('GET', ARGV[1] .. n) end", 0, word)


def test_redis_subscription_is_judged_as_a_binding(broker, judge, word, keys):
    publisher = connect_redis(broker.leveret)
    publisher.config_set("notify-keyspace-events", "E$")
    with keys.pubsub(ignore_subscribe_messages=False) as subscriber:
        subscriber.psubscribe(f"{word}.*", "__keyevent@0__:set")
        heard = subscriber.listen()
        assert [next(heard)["type"] for _ in range(2)] == ["psubscribe"] * 2
        publisher.pipeline().mset({"secret": 1, word: 1}).publish(f"{word}.a", "news").execute()
        assert [next(heard)["data"] for _ in range(2)] == [word.encode(), b"news"]
        subscriber.psubscribe("secret.*")
        with pytest.raises(redis.exceptions.NoPermissionError):
            next(heard)
    publisher.config_set("notify-keyspace-events", "")


def test_new_login_must_allow_the_subscriptions_that_it_takes_over(broker):
    line = connect_redis(broker.leveret, protocol=3).connection_pool.get_connection()
    line.send_packed_command(line.pack_commands([["PSUBSCRIBE", "secret*"], ["AUTH", *BOB]]))
    line.read_response(push_request=True)
    with pytest.raises(redis.exceptions.NoPermissionError, match="topic 'secret"):
        line.read_response()
    line.disconnect()


def test_request_for_many_verdicts_ends_with_the_first_failure(judge, word, keys):
    keys.ping()
    judge.rule, judge.asked = lambda subject, asked: (503, ""), []
    with pytest.raises(redis.exceptions.NoPermissionError, match="back end gave no answer"):
        keys.mget([f"{word}{n}" for n in range(5000)])
    assert len(judge.asked) <= 16


def test_token_ends_or_is_renewed_as_on_rabbitmq():
    assert differences_from_recording(expiry.while_consuming) == {}


def test_relay_forwards_the_identity_so_that_a_login_is_asked_about_once(configured, store_url):
    with Judge() as judge:
        flags = "--store", store_url, "--mqtt-port=0", "--stomp-port=0", "--stream-port=0"
        _, relay = (configured(CHAIN + judge.settings, *flags, "--redis-port=0") for _ in range(2))
        with connect(relay, *BOB) as connection:
            assert probes.claim(connection, BOB[0]) == probes.OK
            with refused(403):
                connection.channel().queue_declare("secret", durable=True)
        with Amqp1(relay.port, *BOB), StreamClient(relay.stream_port).log_in(*BOB):
            pass
        assert probes.mqtt_log_in(relay, *BOB) == 0
        assert probes.stomp_log_in(relay, *BOB) == "CONNECTED"
        assert connect_redis(relay, username=BOB[0], password=BOB[1]).set("a", 1)
        assert probes.api(relay, "queues/%2F/secret", BOB, "PUT", json={})[0] == 401
        subjects = [subject for _, subject, _ in judge.asked]
        assert (subjects.count("user"), subjects.count("vhost")) == (7, 7)
        assert {asked.get("tags") for _, _, asked in judge.asked} == {None, "policymaker"}
