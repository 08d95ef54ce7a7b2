"""What RabbitMQ's own clients rely on, though the standard does not promise it."""

import pytest

from conformance.amqp1.client import Client, Ended, Item, message
from tests.helpers import Api, Gate


def transfers(client):
    client.sync()
    return [frame for frame in client.unclaimed if frame.name == "transfer"]


def test_request_in_a_quorum_queue_is_not_delivered_before_it_is_accepted(disk, monkeypatch):
    Api(disk).put("queues/%2F/q", durable=True, arguments={"x-queue-type": "quorum"})
    gate = Gate(monkeypatch)
    with Client(disk.port) as asking, Client(disk.port) as serving:
        sender, receiver = asking.sender("/queues/q"), serving.receiver("/queues/q", 9)
        sender.publish(b"first")
        receiver.receive()
        gate.open.clear()
        sender.send(message(b"news"))
        assert receiver.receive().body == b"news"
        number = sender.send(message(b"ping", reply_to="/queues/replies"))
        asking.sync()
        assert transfers(serving) == []
        gate.open.set()
        assert (sender.outcome(number).name, receiver.receive().body) == ("accepted", b"ping")


def test_only_a_client_that_names_its_product_is_told_of_a_missing_vhost(leveret):
    with pytest.raises(ConnectionError):
        Client(leveret.port, hostname="vhost:none")
    with pytest.raises(Ended, match="vhost none not found"):
        Client(leveret.port, hostname="vhost:none", properties={"product": "test"})


def test_close_with_an_empty_error_is_a_plain_close(leveret):
    with Client(leveret.port) as client:
        client.send("close", error=Item("error"))
        assert client.expect("close").error is None
