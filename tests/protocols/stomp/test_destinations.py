import queue

import pika
import pytest
import stomp

from conformance.amqp1.client import Client as Amqp1
from conformance.amqp1.client import message
from tests.helpers import bodies, drain, eventually


class Inbox(stomp.ConnectionListener):
    def __init__(self):
        self.frames = queue.Queue()
        self.on_message = self.on_receipt = self.on_error = self.frames.put

    def next(self):
        return self.frames.get(timeout=20)


def queues(api):
    return {q["name"]: (q["durable"], q["exclusive"], q["auto_delete"]) for q in api.get("queues")}


@pytest.mark.parametrize("kind", [stomp.Connection10, stomp.Connection11, stomp.Connection12])
def test_stomp_py_sends_subscribes_and_acks(leveret, kind):
    options = {} if kind is stomp.Connection10 else {"vhost": "/"}
    connection = kind([("127.0.0.1", leveret.stomp_port)], auto_decode=False, **options)
    connection.set_listener("", inbox := Inbox())
    connection.connect("guest", "guest", wait=True)
    connection.send("/queue/jobs", b"a\0b", headers={"when": "12:30"})
    connection.subscribe("/queue/jobs", id="1", ack="client")
    got = inbox.next()
    assert (got.body, got.headers["when"], got.headers["subscription"]) == (b"a\0b", "12:30", "1")
    names = [got.headers["ack" if kind is stomp.Connection12 else "message-id"]]
    connection.ack(*names, *["1"] * (kind is stomp.Connection11), receipt="acked")
    assert inbox.next().headers == {"receipt-id": "acked"}
    connection.disconnect()
    leveret.wait_until_idle()
    assert leveret.peek("jobs") == []


@pytest.mark.parametrize(
    ("subscribed", "sent", "shown"),
    [
        ("plain", "/amq/queue/plain", "/queue/plain"),
        ("/queue/a%2Fb", "/reply-queue/a/b", "/queue/a%2Fb"),
        ("/topic/a.*", "/exchange/amq.topic/a.é%", "/topic/a.%C3%A9%25"),
        ("/exchange/amq.direct/k", "/exchange/amq.direct/k", "/exchange/amq.direct/k"),
        ("/exchange/amq.fanout", "/exchange/amq.fanout", "/exchange/amq.fanout"),
    ],
)
def test_destination_routes_as_on_rabbitmq(client, subscribed, sent, shown):
    client.do("SUBSCRIBE", destination=subscribed, id=1)
    client.send("SEND", b"hello", destination=sent)
    got = client.message()
    assert (got.headers["destination"], got.body) == (shown, b"hello")


def test_durable_subscription_has_rabbitmqs_name_and_lasts_until_it_is_ended(dial, leveret, api):
    durable = {"destination": "/topic/a.b", "id": 1, "durable": "true", "auto_delete": "false"}
    dial(leveret).do("SUBSCRIBE", **durable)
    assert queues(api) == {"stomp-subscription-IAaBHaIHmnqKPfneadh9MA": (True, False, False)}
    leveret.restart()
    client = dial(leveret)
    client.do("SEND", b"missed", destination="/topic/a.b")
    client.do("SUBSCRIBE", **durable)
    assert client.message().body == b"missed"
    client.do("UNSUBSCRIBE", id=1, durable="true")
    assert queues(api) == {}


def test_queues_have_rabbitmqs_lifetimes_and_arguments(client, api):
    client.do("SUBSCRIBE", destination="/queue/kept", id=1, x_max_length=" 3", x_priority=4)
    client.do("SUBSCRIBE", destination="/queue/own", id=2, durable="false")
    client.do("SUBSCRIBE", destination="/topic/t", id=3, x_queue_name="topic")
    client.do("SUBSCRIBE", destination="/exchange/amq.fanout", id=4, x_queue_name="bound")
    assert queues(api) == {
        "kept": (True, False, False),
        "own": (False, True, True),
        "topic": (False, False, True),
        "bound": (False, True, True),
    }
    kept = api.get("queues/%2F/kept")
    assert kept["arguments"]["x-max-length"] == 3
    assert kept["consumer_details"][0]["arguments"] == {"x-priority": 4}
    client.do("DISCONNECT")
    assert list(queues(api)) == ["kept"]


def test_argument_that_rabbitmq_ignores_is_warned_of(client, api, caplog):
    client.do("SUBSCRIBE", destination="q", id=1, x_overflow="reject-publish", x_stream_offset=5)
    assert "x-overflow" not in api.get("queues/%2F/q")["arguments"]
    assert "ignoring x-overflow" in caplog.text
    assert "ignoring x-stream-offset" in caplog.text


def test_failed_subscription_leaves_no_queue(client, api):
    client.send("SUBSCRIBE", destination="/exchange/missing", id=1, exclusive="false", receipt=1)
    [error] = client.rest()
    assert (error.headers["message"], error.headers["receipt-id"]) == ("not_found", "1")
    assert queues(api) == {}


def test_deleted_queue_cancels_its_subscription_and_is_declared_again(client, channel, leveret):
    client.do("SUBSCRIBE", destination="/queue/q", id="a:b")
    channel.queue_delete("q")
    headers = client.expect("ERROR").headers
    assert (headers["message"], headers["subscription"]) == ("Server cancelled subscription", "a:b")
    client.do("SEND", b"again", destination="/queue/q")
    assert bodies(leveret.peek("q")) == [b"again"]


def test_temporary_queue_gets_replies_from_either_protocol(client, dial, leveret, channel):
    server = dial(leveret)
    server.do("SUBSCRIBE", destination="/queue/asks", id=1)
    client.do("SEND", destination="/queue/asks", reply_to="/temp-queue/t")
    reply_to = server.message().headers["reply-to"]
    server.do("SEND", b"one", destination=reply_to)
    channel.basic_publish("", reply_to.removeprefix("/reply-queue/"), b"two")
    replies = [client.message(), client.message()]
    assert bodies(replies) == [b"one", b"two"]
    assert replies[0].headers["subscription"] == "/temp-queue/t"


def test_stream_is_read_from_an_offset_through_a_filter(client):
    stream = {"destination": "/queue/s", "x_queue_type": "stream"}
    for value in "abab":
        client.do("SEND", x_stream_filter_value=value, **stream)
    reading = stream | {"ack": "client", "prefetch_count": 9}
    client.do("SUBSCRIBE", id=1, x_stream_offset="offset=1", x_stream_filter="b,c", **reading)
    assert [client.message().headers["x-stream-offset"] for _ in "13"] == ["1", "3"]
    client.do("SUBSCRIBE", id=2, x_stream_offset="timestamp=1", **reading)
    assert client.message().headers["x-stream-offset"] == "0"


def test_headers_are_properties_both_ways(client, channel):
    texts = ["content-type", "content-encoding", "correlation-id", "type", "app-id"]
    headers = {name: name for name in texts} | {"amqp-message-id": "m", "user-id": "guest"}
    headers |= {"persistent": "true", "priority": "3", "timestamp": "5", "expiration": "60000"}
    headers |= {"reply-to": "/topic/r", "own": "a:\n"}
    client.send("SEND", b"body", headers, destination="/queue/q")
    client.sync()
    [(_, properties, body)] = drain(channel, "q")
    assert properties == pika.BasicProperties(
        **{name.replace("-", "_"): name for name in texts}, message_id="m", user_id="guest",
        delivery_mode=2, priority=3, timestamp=5, expiration="60000", reply_to="/topic/r",
        headers={"own": "a:\n"},
    )  # fmt: skip
    properties.headers |= {"number": -7, "table": {}}
    channel.basic_publish("", "q", body, properties)
    client.do("SUBSCRIBE", destination="/queue/q")
    got = client.message().headers
    assert got.pop("message-id").startswith("Q_/queue/q@@session-")
    ours = {"destination": "/queue/q", "redelivered": "false", "content-length": "4"}
    assert got == headers | ours | {"number": "-7"}


@pytest.mark.parametrize("version", ["1.0", "1.1", "1.2"])
def test_no_publisher_forges_a_header_or_a_frame(dial, leveret, channel, version):
    client, forgery = dial(leveret, version), "\nx:y\r\n\n\0ERROR\n\n"
    client.do("SUBSCRIBE", destination="/topic/#", id=1)
    names = ["destination", "Subscription ", "content-length", "message-id", "ack", "user-id", ""]
    headers = dict.fromkeys(names, "1") | {forgery: forgery, "type": "second"}
    channel.basic_publish("amq.topic", "\n\0", b"", pika.BasicProperties(headers=headers, type="t"))
    got, tamed = client.message().headers, forgery.replace("\0", "\ufffd")
    assert got.pop("message-id").startswith("T_1@@")
    ours = {"subscription": "1", "destination": "/topic/%0A%00", "redelivered": "false"}
    assert got == ours | {tamed: tamed, "type": "t"}
    assert client.sync() == []


def test_message_of_amqp_1_is_converted(client, leveret):
    client.do("SUBSCRIBE", destination="/queue/q", id=1)
    with Amqp1(leveret.port) as other:
        other.sender("/queues/q").send(message(b"body", message_id="m"))
        got = client.message()
    assert (got.headers["amqp-message-id"], got.body) == ("m", b"body")


def test_slow_reader_leaves_the_backlog_in_its_queue_and_then_gets_it_all(client, leveret, api):
    large = bytes(10**6)
    for _ in range(40):
        client.send("SEND", large, destination="q", content_length=len(large))
    client.do("SUBSCRIBE", destination="q", id=1)
    eventually(lambda: 0 < api.get("queues/%2F/q")["messages_ready"] < 40)
    assert all(client.message().body == large for _ in range(40))


def test_queue_that_its_messages_would_miss_is_refused(client, api):
    client.send("SEND", b"x", destination="/queue/a\nb", receipt="r")
    assert (client.error()[0], api.get("queues")) == ("Invalid destination", [])


def test_user_id_is_not_forged_with_padding_that_a_client_would_trim(client):
    padded = {f"user-id{each}": "admin" for each in "\xa0\ufeff\u2003\x01"}
    client.do("SUBSCRIBE", id="s", destination="/queue/q")
    client.do("SEND", destination="/queue/q", headers=padded | {"café": "kept"})
    headers = client.message().headers
    assert (headers["café"], "admin" in headers.values()) == ("kept", False)


def test_subscription_ends_when_its_topic_is_forbidden(client, dial, leveret, api):
    api.add_user("u")
    reader = dial(leveret, login="u", passcode="u")
    for name in ("open", "secret"):
        reader.do("SUBSCRIBE", destination=f"/topic/{name}", id=name)
    api.put("topic-permissions/%2F/u", exchange="amq.topic", write="", read="^open")
    for name in ("open", "secret"):
        client.do("SEND", destination=f"/topic/{name}")
    assert reader.read().headers["message"] == "Server cancelled subscription"
    assert [each.headers["subscription"] for each in reader.sync()] == ["open"]
