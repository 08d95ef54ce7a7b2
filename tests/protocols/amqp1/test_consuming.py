"""Outcomes, priorities, streams and direct replies. Every test here passes on RabbitMQ too."""

import pika
import pytest

from conformance.amqp1.client import Client
from leveret.core.amqp1.kinds import Described, Int, Symbol, ULong
from tests.helpers import bodies
from tests.protocols.amqp1.tools import ended, fill, name_in

VOLATILE = {
    "dynamic": True, "expiry_policy": "link-detach", "capabilities": ["rabbitmq:volatile-queue"],
}  # fmt: skip
work_queues = pytest.mark.parametrize("queue_type", ["classic", "quorum"])


def counts(delivery):
    header = delivery.header
    return (
        header.first_acquirer,
        header.delivery_count,
        delivery.annotations.get("x-delivery-count"),
    )


@work_queues
def test_range_settles_across_links_and_the_rest_returns_on_detach(client, declare, queue_type):
    queues = declare(queue_type), declare(queue_type)
    for queue in queues:
        fill(client, queue, b"1", b"2")
    left, right = (client.receiver(queue) for queue in queues)
    taken = left.drain() + right.drain()
    left.settle(taken[1], "accepted", last=taken[2], settled=False)
    answer = client.expect("disposition", role=False)
    assert (answer.first, answer.last, answer.settled) == (1, 2, True)
    left.detach(), right.detach()
    assert [client.receiver(queue, 5).receive().body for queue in queues] == [b"1", b"2"]


def test_quorum_queue_counts_only_failures_and_keeps_annotations(port, client, declare):
    fill(client, queue := declare("quorum"), b"1")
    receiver, seen = client.receiver(queue, 9), []
    for outcome, fields in [
        ("released", {}),
        ("modified", {"message_annotations": {"x-a": 1, "x-b": 1}}),
        ("modified", {"delivery_failed": True, "message_annotations": {"x-b": [2]}}),
    ]:
        seen.append(receiver.receive())
        receiver.settle(seen[-1], outcome, **fields)
    seen.append(receiver.receive())
    receiver.detach()
    seen.append(client.receiver(queue, 1).receive())
    client.close()
    with Client(port) as other:
        seen.append(other.receiver(queue, 1, snd_settle_mode=1).receive())
    assert list(map(counts, seen)) == [
        (True, 0, None), (False, 0, 1), (False, 0, 2), (False, 1, 3), (False, 1, 4), (False, 2, 5),
    ]  # fmt: skip
    assert (seen[-1].annotations["x-a"], seen[-1].annotations["x-b"]) == (1, [2])


def test_classic_queue_takes_modified_as_a_release(client, declare):
    fill(client, queue := declare(), b"1")
    receiver = client.receiver(queue, 2)
    said = {"delivery_failed": True, "message_annotations": {"x-a": 1}}
    receiver.settle(receiver.receive(), "modified", **said)
    again = receiver.receive()
    assert (counts(again), "x-a" in again.annotations) == ((False, 0, None), False)


@work_queues
def test_rejected_and_undeliverable_are_dead_lettered(client, declare, queue_type):
    dead = declare()
    queue = declare(queue_type, dead_letter_exchange="", dead_letter_routing_key=name_in(dead))
    fill(client, queue, b"1", b"2")
    receiver, undertaker = client.receiver(queue, 2), client.receiver(dead, 2)
    receiver.settle(receiver.receive(), "rejected")
    said = {"undeliverable_here": True, "message_annotations": {"x-why": "late"}}
    receiver.settle(receiver.receive(), "modified", **said)
    first, second = undertaker.receive().annotations, undertaker.receive().annotations
    assert first["x-first-death-reason"] == second["x-first-death-reason"] == "rejected"
    assert second.get("x-why") == ("late" if queue_type == "quorum" else None)


def test_releases_count_towards_the_delivery_limit(client, declare):
    dead = declare()
    queue = declare(
        "quorum", delivery_limit=1, dead_letter_exchange="", dead_letter_routing_key=name_in(dead)
    )
    fill(client, queue, b"1")
    receiver = client.receiver(queue, 5)
    for _ in "12":
        receiver.settle(receiver.receive(), "released")
    letter = client.receiver(dead, 1).receive()
    assert letter.annotations["x-first-death-reason"] == "delivery_limit"


def test_annotations_reach_a_consumer_of_the_older_protocol(client, declare, older):
    older.basic_publish("", name_in(queue := declare("quorum")), b"1")
    receiver = client.receiver(queue, 1)
    receiver.settle(receiver.receive(), "modified", message_annotations={"x-why": "late"})
    receiver.detach()
    headers = older.basic_get(name_in(queue), auto_ack=True)[1].headers
    assert headers == {"x-why": "late", "x-delivery-count": 1}


def test_disposition_without_an_outcome_ends_the_session(client, declare):
    fill(client, queue := declare(), b"1")
    client.send(
        "disposition", role=True, first=client.receiver(queue, 1).receive().id, settled=True
    )
    with ended("end", "invalid-field", "Unrecognised state"):
        client.expect("transfer")


@work_queues
def test_higher_priority_is_served_while_it_has_credit(client, declare, queue_type):
    low = client.receiver(queue := declare(queue_type))
    high = client.receiver(queue, properties={"rabbitmq:priority": Int(5)})
    for receiver in (low, high):
        receiver.grant(2, echo=True)
        client.expect("flow", handle=receiver.handle)
    fill(client, queue, b"1", b"2", b"3")
    assert bodies([high.receive(), high.receive(), low.receive()]) == [b"1", b"2", b"3"]


@work_queues
def test_single_active_consumer_hands_over_what_it_held(client, declare, queue_type):
    queue = declare(queue_type, single_active_consumer=True)
    first, second = client.receiver(queue, 1), client.receiver(queue)
    fill(client, queue, b"1", b"2")
    assert first.receive().body == b"1"
    assert second.drain() == []
    first.detach()
    second.grant(2)
    assert bodies([second.receive(), second.receive()]) == [b"1", b"2"]


def test_stream_is_read_from_an_offset_and_through_a_filter(client, declare):
    def read(filters, **fields):
        receiver = client.receiver(stream, source={"filter": filters}, **fields)
        assert receiver.attached.source.filter.keys() == filters.keys()
        return [each.annotations["x-stream-offset"] for each in receiver.drain()]

    sender = client.sender(stream := declare("stream"))
    for colour in ("red", "blue", "red"):
        sender.publish(
            application={"colour": colour}, annotations={"x-stream-filter-value": colour}
        )
    offset = Symbol("rabbitmq:stream-offset-spec")
    first = {"from": Described(offset, "first")}
    assert read(first) == read(first, snd_settle_mode=1) == [0, 1, 2]
    assert read({offset: Described(offset, ULong(1))}) == [1, 2]
    assert read({}) == []
    assert read(first | {"f": Described(Symbol("rabbitmq:stream-filter"), "blue")}) == [1]
    assert read(first | {"f": Described(ULong(0x174), {"colour": "red"})}) == [0, 2]
    assert read(first | {"sql-filter": Described(ULong(0x120), "colour = 'green'")}) == []


def test_direct_reply_needs_credit_and_ends_with_its_link(port, client):
    replies = client.receiver(None, source=VOLATILE, snd_settle_mode=1)
    address = replies.attached.source.address
    assert address.startswith("/queues/amq.rabbitmq.reply-to.")
    with Client(port) as responder:
        fill(responder, address, b"too early")
        replies.grant(1, echo=True)
        client.expect("flow", handle=replies.handle)
        fill(responder, address, b"reply")
        assert replies.receive().body == b"reply"
        replies.detach()
        with ended("detach", "not-found"):
            responder.sender(address)


def test_older_protocol_answers_a_direct_request(client, declare, older):
    replies = client.receiver(None, 1, source=VOLATILE, snd_settle_mode=1)
    fill(client, queue := declare(), b"?", reply_to=replies.attached.source.address)
    _, request, _ = older.basic_get(name_in(queue), auto_ack=True)
    older.basic_publish("", name_in(request.reply_to), b"!")
    assert replies.receive().body == b"!"


def test_older_protocol_gets_a_direct_answer(client, declare, older):
    channel, answers = older.connection.channel(), []
    channel.basic_consume("amq.rabbitmq.reply-to", lambda *got: answers.append(got[3]), True)
    asking = pika.BasicProperties(reply_to="amq.rabbitmq.reply-to")
    channel.basic_publish("", name_in(queue := declare()), b"?", asking)
    fill(client, client.receiver(queue, 1).receive().properties.reply_to, b"!")
    older.connection.process_data_events(5)
    assert answers == [b"!"]
