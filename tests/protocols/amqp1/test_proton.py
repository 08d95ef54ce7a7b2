"""Qpid Proton, which most clients of AMQP 1.0 in Python are built on."""

import contextlib

import pytest
from proton import Delivery, Message
from proton.reactor import AtMostOnce
from proton.utils import BlockingConnection, LinkDetached


@pytest.fixture
def proton(port):
    opened = BlockingConnection(
        f"127.0.0.1:{port}", 10, user="guest", password="guest", max_frame_size=4096,
        allowed_mechs="PLAIN", allow_insecure_mechs=True,
    )  # fmt: skip
    with contextlib.closing(opened):
        yield opened


def test_many_messages_keep_their_order_and_their_parts(proton, declare):
    sender = proton.create_sender(queue := declare("quorum"))
    for number in range(500):
        sender.send(Message({"n": number}, durable=True, id=number, properties={"even": True}))
    receiver = proton.create_receiver(queue, credit=50)
    for number in range(500):
        got = receiver.receive()
        assert (got.body, got.id, got.properties) == ({"n": number}, number, {"even": True})
        receiver.accept()


def test_large_message_returns_when_released(proton, declare):
    body = bytes(range(256)) * 4000
    proton.create_sender(queue := declare(), options=AtMostOnce()).send(Message(body))
    receiver = proton.create_receiver(queue, credit=1)
    assert receiver.receive().first_acquirer
    receiver.release(delivered=False)
    again = receiver.receive()
    assert (bytes(again.body), again.first_acquirer) == (body, False)


def test_refusals_leave_the_connection_usable(proton):
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        proton.create_receiver("/queues/missing", credit=10)
    unroutable = proton.create_sender("/exchanges/amq.direct").send(Message(""), error_states=[])
    assert unroutable.remote_state == Delivery.RELEASED
