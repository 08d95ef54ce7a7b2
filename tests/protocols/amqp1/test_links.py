"""Frames, credit, windows and addresses. Every test here passes on RabbitMQ too."""

import socket

import pytest

from conformance.amqp1.client import AMQP_HEADER, MASK, SASL_HEADER, Client, Item, message
from tests.helpers import bodies
from tests.protocols.amqp1.tools import ended, fill, name_in

TEMPORARY = {"dynamic": True, "capabilities": ["temporary-queue"]}


def test_client_without_sasl_is_told_to_use_it(port):
    with socket.create_connection(("127.0.0.1", port)) as plain:
        plain.sendall(AMQP_HEADER)
        assert plain.makefile("rb").read(8) == SASL_HEADER


def test_open_and_begin_state_the_limits(port):
    with Client(port, mechanism="ANONYMOUS", hostname="vhost:/", channel_max=9) as client:
        opened, begun = client.opened, client.begun
        assert client.mechanisms == ["PLAIN", "AMQPLAIN", "ANONYMOUS"]
        assert (opened.channel_max, opened.max_frame_size) == (9, 131072)
        assert opened.idle_time_out == 30_000
        assert opened.offered_capabilities == ["LINK_PAIR_V1_0", "ANONYMOUS-RELAY"]
        assert opened.properties["product"] == "RabbitMQ"
        assert (begun.incoming_window, begun.handle_max) == (400, 255)
        client.close()


def test_channel_past_the_limit_ends_the_connection(client):
    client.send("begin", channel=64, next_outgoing_id=0, incoming_window=1, outgoing_window=1)
    with ended("close", "connection:framing-error", "(64) exceeds maximum channel number (63)"):
        client.expect("begin")


def test_handle_past_the_limit_ends_the_session(client, declare):
    with ended("end", "connection:framing-error", "exceeds maximum link handle value (255)"):
        client.sender(declare(), handle=256)


def test_frame_past_the_limit_ends_the_connection(client):
    client.socket.sendall(b"\0\2\0\1\2\0\0\0")
    with ended("close", "connection:framing-error", "(131073 bytes) > maximum frame size"):
        client.expect("flow")


def test_unknown_handle_ends_only_the_session(client):
    client.flow(handle=7, link_credit=1)
    with ended("end", "session:unattached-handle"):
        client.expect("flow")
    client.sync()


def test_credit_limits_deliveries_and_echo_reports_the_rest(client, declare):
    fill(client, queue := declare(), b"1", b"2", b"3")
    receiver = client.receiver(queue)
    receiver.grant(2, echo=True)
    echo = client.expect("flow", handle=receiver.handle)
    assert (echo.delivery_count, echo.link_credit, echo.available) == (2, 0, 1)
    assert bodies([receiver.receive(), receiver.receive()]) == [b"1", b"2"]
    assert bodies(receiver.drain()) == [b"3"]


def test_credit_counts_from_what_the_client_had_seen(client, declare):
    fill(client, queue := declare(), b"1", b"2", b"3", b"4")
    receiver = client.receiver(queue, 2)
    receiver.receive(), receiver.receive()
    client.flow(handle=receiver.handle, delivery_count=0, link_credit=3, echo=True)
    assert client.expect("flow", handle=receiver.handle).delivery_count == 3


@pytest.mark.parametrize("queue_type", ["classic", "quorum", "stream"])
def test_drain_uses_up_the_credit(client, declare, queue_type):
    receiver = client.receiver(queue := declare(queue_type))
    assert receiver.drain() == []
    sender = fill(client, queue, b"1", b"2", b"3")
    assert bodies(receiver.drain(2)) == [b"1", b"2"]
    assert bodies(receiver.drain()) == [b"3"]
    sender.publish(b"4")
    assert bodies(receiver.drain()) == [b"4"]


def test_delivery_count_wraps_around(client, declare):
    receiver = client.receiver(queue := declare())
    for _ in range(3):
        assert receiver.drain(2**31 - 1) == []
    fill(client, queue, b"1", b"2")
    assert bodies(receiver.drain(1)) == [b"1"]


def test_publishers_ids_wrap_around_and_its_credit_is_renewed(port, declare):
    with Client(port, first_id=MASK - 40) as client:
        sender = client.sender(queue := declare(), initial_delivery_count=MASK - 20)
        assert client.expect("flow", handle=sender.handle).link_credit == 170
        numbers = [sender.send(message(b"%d" % n, durable=True)) for n in range(100)]
        assert {sender.outcome(number).name for number in numbers} == {"accepted"}
        renewal = client.expect("flow", handle=sender.handle)
        assert (renewal.delivery_count + renewal.link_credit) & MASK > 200
        assert bodies(client.receiver(queue).drain()) == [b"%d" % n for n in range(100)]


def test_large_message_goes_in_frames_as_the_window_allows(port, declare):
    body = bytes(range(256)) * 20
    with Client(port, window=3, max_frame_size=512) as client:
        sender = client.sender(queue := declare())
        assert sender.outcome(sender.send(message(body), piece=700)).name == "accepted"
        receiver = client.receiver(queue, 1)
        first = [client.expect("transfer") for _ in range(3)]
        client.sync()
        assert not any(each.name == "transfer" for each in client.unclaimed)
        client.unclaimed[:0], client.window = first, 100
        client.flow()
        delivery = receiver.receive()
        assert delivery.body == body
        assert max(len(each.payload) for each in delivery.transfers) < 500


def test_settled_messages_get_no_outcome_and_need_none(client, declare):
    sender = client.sender(queue := declare())
    sender.send(message(b"1"), settled=True)
    assert sender.publish(b"2").name == "accepted"
    receiver = client.receiver(queue, snd_settle_mode=1)
    assert [each.transfers[0].settled for each in receiver.drain()] == [True, True]
    receiver.detach()
    assert client.receiver(queue).drain() == []
    assert not any(each.name == "disposition" for each in client.unclaimed)


def test_transfer_against_the_settle_mode_ends_the_link(client, declare):
    sender = client.sender(declare(), snd_settle_mode=1)
    with ended("detach", "invalid-field", "sender settle mode is 'settled'"):
        sender.publish()


def test_message_without_a_body_ends_the_link(client, declare):
    sender = client.sender(declare())
    with ended("detach", "decode-error", "no body"):
        sender.outcome(sender.send(message(durable=True).removesuffix(message())))


def test_message_too_large_for_its_receiver_ends_the_session_and_stays(port, client, declare):
    fill(client, queue := declare(), bytes(500))
    with ended("end", "link:message-size-exceeded", "maximum message size (100 bytes)"):
        client.receiver(queue, 1, max_message_size=100).receive()
    with Client(port) as other:
        assert other.receiver(queue, 1).receive().body == bytes(500)


def test_unroutable_is_released_and_overflow_is_rejected(client, declare):
    assert client.sender("/exchanges/amq.direct/nowhere").publish().name == "released"
    sender = client.sender(declare(max_length=1, overflow="reject-publish"))
    assert [sender.publish().name for _ in "12"] == ["accepted", "rejected"]


def test_addresses_are_percent_decoded(client, older):
    older.queue_declare("a/b é", durable=True)
    older.queue_bind("a/b é", "amq.direct", "k/1+")
    fill(client, "/exchanges/amq.direct/k%2F1+", b"1")
    delivery = client.receiver("/queues/a%2Fb%20%C3%A9", 1, snd_settle_mode=1).receive()
    assert delivery.annotations["x-routing-key"] == "k/1+"


@pytest.mark.parametrize(
    ("address", "condition"),
    [
        ("/queues/missing", "not-found"),
        ("/amq/queue/missing", "not-found"),
        ("/exchanges/missing", "not-found"),
        ("/exchange/missing/key", "not-found"),
        ("/exchanges/amq.rabbitmq.trace", "unauthorized-access"),
        ("/queues/", "invalid-field"),
        ("/queues/%zz", "invalid-field"),
        ("/exchanges//key", "invalid-field"),
        ("/exchanges/amq.default/key", "invalid-field"),
        ("/exchanges/amq.direct/a/b", "invalid-field"),
        ("/other/name", "invalid-field"),
    ],
)
def test_bad_target_costs_only_the_link(client, declare, address, condition):
    with ended("detach", condition):
        client.sender(address)
    fill(client, declare(), b"")


def test_what_is_not_offered_is_refused(client, declare):
    with ended("detach", "not-implemented", "Transactions"):
        client.attach(False, target=Item("coordinator"), initial_delivery_count=0)
    with ended("detach", "not-implemented", "second"):
        client.receiver(declare(), rcv_settle_mode=1)
    with ended("detach", "not-implemented", "Dynamic source"):
        client.receiver(None, source={"dynamic": True})
    with ended("detach", "invalid-field"):
        client.receiver("/exchanges/amq.direct")


def test_first_format_declares_binds_and_routes_by_subject(client, declare):
    name = f"{name_in(declare())}-new"
    topic, queue = client.receiver(f"/topic/{name}.*"), client.receiver(name)
    fill(client, "/exchange/amq.topic", b"1", subject=f"{name}.a")
    fill(client, f"/topic/{name}.b", b"2")
    fill(client, "/queue", b"3", subject=name)
    fill(client, f"/queue/{name}", b"4")
    fill(client, f"/amq/queue/{name}", b"5")
    assert bodies(topic.drain()) == [b"1", b"2"]
    assert bodies(queue.drain()) == [b"3", b"4", b"5"]


def test_anonymous_link_goes_by_each_message_and_outlives_a_bad_one(client, declare):
    first, second, sender = declare(), declare(), client.sender(None)
    for to, condition in [
        (None, "precondition-failed"),
        ("name", "precondition-failed"),
        ("/exchanges/missing", "not-found"),
    ]:
        assert sender.publish(to=to).error.condition == f"amqp:{condition}"
    assert sender.publish(to="/queues/missing").name == "released"
    assert sender.publish(to=first, annotations={"x-cc": 5}).error.condition == "amqp:invalid-field"
    sender.publish(b"1", to=first, annotations={"x-cc": [name_in(second)]})
    sender.publish(b"2", to=first)
    sender.publish(b"3", to=second)
    assert bodies(client.receiver(first).drain()) == [b"1", b"2"]
    assert bodies(client.receiver(second).drain()) == [b"1", b"3"]
    sender.send(message(to="/exchanges/missing"), settled=True)
    assert client.expect("detach").error.info == {"delivery-tag": b"8"}


def test_another_users_id_ends_the_link(client, declare):
    sender = fill(client, declare(), b"", user_id=b"guest")
    with ended("detach", "unauthorized-access", "user_id property set to 'eve'"):
        sender.publish(user_id=b"eve")


def test_deleted_queue_ends_its_links(client, declare, older):
    links = fill(client, queue := declare(), b""), client.receiver(queue)
    older.queue_delete(name_in(queue))
    for link in links:
        assert client.expect("detach", handle=link.handle).error.condition.endswith("deleted")


def test_deleted_exchange_releases_the_message_and_ends_the_link(client, older):
    older.exchange_declare("brief")
    sender = client.sender("/exchanges/brief")
    older.exchange_delete("brief")
    assert sender.publish().name == "released"
    assert client.expect("detach").error.condition == "amqp:not-found"


def test_dynamic_node_is_exclusive_and_ends_with_its_link(port, client):
    receiver = client.receiver(None, source=TEMPORARY)
    address = receiver.attached.source.address
    assert address.startswith("/queues/amq.dyn-raw-link-0-")
    with Client(port) as other:
        fill(other, address, b"1")
        with ended("detach", "resource-locked"):
            other.receiver(address)
    assert bodies(receiver.drain()) == [b"1"]
    receiver.detach()
    with ended("detach", "not-found"):
        client.sender(address)


def test_dynamic_target_can_be_read(client):
    sender = client.sender(None, target=TEMPORARY)
    sender.publish(b"1")
    assert bodies(client.receiver(sender.attached.target.address).drain()) == [b"1"]
