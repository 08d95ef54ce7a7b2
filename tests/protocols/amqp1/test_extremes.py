"""Messages and requests that are as large, as deep or as many as they can be."""

import struct

import pytest

from conformance.amqp1.client import Client, message
from leveret.core.amqp1.kinds import Array
from leveret.core.amqp1.values import encode
from leveret.core.base.tuning import Tuning
from tests.helpers import Api, bodies
from tests.protocols.amqp1.test_management import Manager
from tests.protocols.amqp1.tools import ended, fill

Q = "/queues/q"


@pytest.fixture
def client(leveret, api):
    api.put("queues/%2F/q", durable=True)
    with Client(leveret.port) as client:
        yield client


def compound(code, count, content):
    return bytes([code]) + struct.pack(">II", len(content) + 4, count) + content


def test_id_that_is_repeated_does_not_break_the_history(client):
    pairs = b"".join(encode("id") + encode(f"{number:0250}") for number in range(300))
    sender = client.sender(Q)
    repeating = b"\0\x53\x74" + compound(0xD1, 600, pairs) + message()
    assert sender.outcome(sender.send(repeating)).name == "accepted"
    assert sender.publish(message_id="next").name == "accepted"


@pytest.mark.parametrize(("innermost", "levels"), [(b"\x45", 1), (b"\xe0\2\1\x45", 2)])
def test_deepest_message_that_is_taken_can_be_converted(leveret, client, innermost, levels):
    def nested(depth):
        value = innermost
        for _ in range(depth - levels):
            value = compound(0xD0, 1, value)
        return b"\0\x53\x72" + compound(0xD1, 2, b"\xa3\3x-a" + value) + message()

    sender = client.sender(Q)
    assert sender.outcome(sender.send(nested(100))).name == "accepted"
    with ended("detach", "decode-error", "nested"):
        sender.outcome(sender.send(nested(101)))
    assert [list(each.headers) for each in leveret.peek("q")] == [["x-a"]]


def test_values_are_counted_however_few_bytes_they_take(client):
    sender, row = client.sender(Q), Array([None] * 16)
    assert sender.publish(annotations={"x-a": [Array([row] * 900)]}).name == "accepted"
    with ended("detach", "decode-error", "16384 values"):
        sender.publish(annotations={"x-a": [Array([row] * 1000)]})


@pytest.mark.parametrize("kind", ["classic", "quorum"])
def test_settled_receiver_loses_no_message_that_is_too_large_for_it(disk, kind):
    Api(disk).put("queues/%2F/q", durable=True, arguments={"x-queue-type": kind})
    with Client(disk.port) as publisher, Client(disk.port) as client:
        fill(publisher, Q, b"waiting", durable=True)
        receiver = client.receiver(Q, 9, max_message_size=300, snd_settle_mode=1)
        assert receiver.receive().body == b"waiting"
        fill(publisher, Q, b"direct", bytes(500), b"behind", durable=True)
        assert receiver.receive().transfers[0].settled
        with ended("end", "link:message-size-exceeded"):
            receiver.receive()
    disk.restart()
    assert bodies(disk.peek("q")) == [bytes(500), b"behind"]


def test_request_has_a_limit_and_its_failures_do_not_flood_the_log(client, caplog):
    ask = Manager(client)
    assert {ask("GET", "/queues/missing")[0] for _ in range(30)} == {404}
    assert caplog.text.count("has failed") == 1
    with ended("end", "link:message-size-exceeded", "131072"):
        ask("PUT", "/queues/large", {"arguments": {"a": "a" * 140_000}})


def test_replies_that_wait_share_the_limit_of_their_connection(leveret, monkeypatch):
    monkeypatch.setattr(Tuning, "max_uncommitted", lambda _: 25_000)
    volatile = {
        "dynamic": True, "expiry_policy": "link-detach", "capabilities": ["rabbitmq:volatile-queue"]
    }  # fmt: skip
    with Client(leveret.port, window=0) as client, Client(leveret.port) as responder:

        def answered():
            receiver = client.receiver(None, 1, source=volatile, snd_settle_mode=1)
            client.sync()
            fill(responder, receiver.attached.source.address, bytes(10_000))
            return receiver

        first, _, _ = answered(), answered(), answered()
        first.detach()
        answered()
        client.window = 100
        client.flow()
        client.sync()
        assert [each.handle for each in client.unclaimed if each.name == "transfer"] == [1, 3]


def test_sender_reaches_the_queue_that_its_address_has_made(leveret, client):
    fill(client, "/queue/a\nb", b"kept")
    assert bodies(leveret.peek("ab")) == [b"kept"]


def test_later_annotations_replace_earlier_ones_unless_they_are_too_large(client, api):
    api.put("queues/%2F/quorum", durable=True, arguments={"x-queue-type": "quorum"})
    fill(client, "/queues/quorum", b"")
    receiver, large = client.receiver("/queues/quorum", 9), bytes(100_000)
    for said in ({"x-a": 1, "x-b": large}, {"x-b": large, "x-c": [2]}, {"x-a": 3}, {"x-d": large}):
        receiver.settle(receiver.receive(), "modified", message_annotations=said)
    found = receiver.receive().annotations
    assert [found.get(f"x-{name}") for name in "abcd"] == [3, large, [2], None]
