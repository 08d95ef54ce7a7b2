"""AMQP 1.0 meets the rest of the broker: rights, limits, alarms, the store, faults and the API."""

import select
import socket
from urllib.parse import quote

import pytest
import requests

from conformance.amqp1 import conversations
from conformance.amqp1.client import Client, frame, message
from conformance.metrics.scrapes import values_in
from leveret.protocols.amqp1 import frames
from tests.helpers import Api, Gate, bodies, run_python
from tests.protocols.amqp1.tools import ended, fill

Q = "/queues/q"
NAMED = {"product": "test"}


@pytest.fixture
def client(leveret, api):
    api.put("queues/%2F/q", durable=True)
    with Client(leveret.port) as client:
        yield client


def is_silent(client):
    client.sync()
    return not any(each.name in ("disposition", "transfer") for each in client.unclaimed)


def test_it_is_imported_at_its_first_client():
    done = run_python(
        "-c",
        """if True:
        import socket, sys, leveret
        with leveret.Broker() as broker:
            for header in b"AMQP\\0\\0\\11\\1", b"AMQP\\3\\1\\0\\0":
                with socket.create_connection(("127.0.0.1", broker.port)) as client:
                    client.sendall(header)
                    client.recv(1)
                print("leveret.protocols.amqp1.connection" in sys.modules)""",
    )
    assert done.stdout.split() == ["False", "True"], done.stderr


def test_login_vhost_and_limits_on_connections(leveret, api):
    api.put("vhosts/shop")
    api.add_user("ann", vhost="shop")
    api.put("user-limits/ann/max-connections", value=1)
    for refused in ({"password": "wrong"}, {"mechanism": "EXTERNAL"}):
        with pytest.raises(PermissionError):
            Client(leveret.port, **refused)
    for hostname in ("vhost:missing", "localhost"):
        with ended("close", "unauthorized-access", "vhost"):
            Client(leveret.port, "ann", "ann", hostname=hostname, properties=NAMED)
    with pytest.raises(ConnectionError):  # As on RabbitMQ, for a client that names no product.
        Client(leveret.port, hostname="vhost:missing")
    with (
        Client(leveret.port, "ann", "ann", hostname="vhost:shop"),
        ended("close", "resource-limit-exceeded", "user connection limit (1)"),
    ):
        Client(leveret.port, "ann", "ann", hostname="vhost:shop", properties=NAMED)


def test_open_past_a_limit_is_told_why(leveret):
    with ended("close", "frame-size-too-small"):
        Client(leveret.port, max_frame_size=511)
    with ended("close", "not-allowed", "idle-time-out (999 ms)"):
        Client(leveret.port, idle_time_out=999)


def test_keys_set_the_limits_and_idle_timeouts_run_both_ways(configured):
    broker = configured("""
        session_max_per_connection = 2
        link_max_per_session = 3
        max_message_size = 100
        heartbeat = 1
        deprecated_features.permit.amqp_address_v1 = false
    """)
    with Client(broker.port, idle_time_out=1000) as client:
        assert (client.opened.channel_max, client.begun.handle_max) == (1, 2)
        with ended("detach", "invalid-field", "address v1 is not permitted"):
            client.sender("q")
        sender = client.sender("/exchanges/amq.direct")
        with ended("end", "link:message-size-exceeded"):
            sender.outcome(sender.send(message(bytes(200)), piece=60))
        with ended("close", "resource-limit-exceeded", "idle timeout"):
            client.expect("begin")
        assert client.empty_frames >= 2


def test_refused_access_ends_the_session(leveret, api, client):
    api.add_user("ann", patterns=("", "^amq.topic$", ""))
    api.put("topic-permissions/%2F/ann", exchange="amq.topic", write="^ok$", read="")
    for attempt, text in [
        (lambda ann: ann.sender(Q), "write access to exchange 'amq.default'"),
        (lambda ann: ann.receiver(Q), "read access to queue 'q'"),
        (lambda ann: ann.receiver("q"), "configure access to queue 'q'"),
        (lambda ann: ann.sender(None).publish(to=Q), "write access to exchange"),
        (lambda ann: ann.sender("/exchanges/amq.topic/no").publish(), "topic 'no'"),
        (lambda ann: ann.sender("/topic/ok").publish(annotations={"x-cc": ["b"]}), "topic 'b'"),
    ]:
        with Client(leveret.port, "ann", "ann") as ann, ended("end", "unauthorized-access", text):
            attempt(ann)


def test_right_that_is_revoked_ends_the_session_and_its_messages_return(leveret, api, client):
    api.add_user("ann")
    with Client(leveret.port, "ann", "ann") as ann:
        fill(ann, Q, b"1")
        receiver = ann.receiver(Q, 5)
        receiver.receive()
        api.put("permissions/%2F/ann", configure="", write=".*", read="")
        with ended("end", "unauthorized-access", "read access to queue 'q'"):
            receiver.receive()
    assert bodies(leveret.peek("q")) == [b"1"]


def test_limit_on_queues_refuses_the_link(api, client):
    api.put("vhost-limits/%2F/max-queues", value=1)
    with ended("detach", "resource-limit-exceeded"):
        client.sender("another")


def test_alarm_shuts_the_window_and_consuming_goes_on(leveret, client):
    sender = fill(client, Q, b"1")
    leveret.block()
    client.expect("flow", handle=None, incoming_window=0)
    late = sender.send(message(b"2"))
    receiver = client.receiver(Q, 1)
    receiver.settle(receiver.receive(), "accepted")
    assert is_silent(client)
    assert leveret.peek("q") == leveret.peek("q", state="unacked") == []
    leveret.unblock()
    client.expect("flow", handle=None, incoming_window=400)
    assert sender.outcome(late).name == "accepted"
    assert bodies(leveret.peek("q")) == [b"2"]


def test_client_that_ignores_a_shut_window_loses_its_session(leveret, client):
    leveret.block()
    with Client(leveret.port) as late, ended("end", "session:window-violation"):
        late.sender(Q).publish()


def test_what_an_alarm_held_back_is_published_if_the_client_closes(leveret, client):
    sender = client.sender(Q)
    leveret.block()
    sender.send(message(b"1"), settled=True)
    client.close()
    assert bodies(leveret.peek("q")) == [b"1"]


def test_accepted_and_the_detach_after_it_wait_for_the_commit(request, monkeypatch):
    gate = Gate(monkeypatch)
    disk = request.getfixturevalue("disk")
    Api(disk).put("queues/%2F/q", durable=True)
    with Client(disk.port) as client:
        sender = client.sender(Q)
        gate.open.clear()
        try:
            durable = sender.send(message(b"1", durable=True))
            assert sender.publish(b"2").name == "accepted"
            client.send("detach", handle=sender.handle, closed=True)
            assert is_silent(client)
        finally:
            gate.open.set()
        assert sender.outcome(durable).name == "accepted"
        client.expect("detach")


def test_publisher_that_outruns_the_store_is_not_read(request, monkeypatch):
    gate = Gate(monkeypatch)
    disk = request.getfixturevalue("disk")
    Api(disk).put("queues/%2F/q", durable=True)
    with Client(disk.port) as client:
        sender, large = client.sender(Q), message(bytes(100_000), durable=True)
        gate.open.clear()
        client.socket.settimeout(0.3)
        try:
            with pytest.raises(TimeoutError):
                [sender.send(large, settled=True) for _ in range(1000)]
        finally:
            gate.open.set()


def test_annotations_outlast_a_restart_and_not_a_purge(leveret, api):
    api.put("queues/%2F/q", durable=True, arguments={"x-queue-type": "quorum"})
    with Client(leveret.port) as client:
        fill(client, Q, b"1")
        for said in ({"x-why": "late"}, {"x-long": bytes(70_000)}, {"x-more": bytes(70_000)}):
            receiver = client.receiver(Q, 1)
            receiver.settle(receiver.receive(), "modified", message_annotations=said)
        client.close()
    leveret.restart()
    with Client(leveret.port) as client:
        receiver = client.receiver(Q, 1)
        again = receiver.receive()
        assert (again.annotations["x-why"], again.header.delivery_count) == ("late", 0)
        assert "x-more" not in again.annotations
        receiver.detach()
        api.call("DELETE", "queues/%2F/q/contents")
        fill(client, Q, b"2")
        assert "x-why" not in client.receiver(Q, 1).receive().annotations


@pytest.mark.parametrize("queue_type", ["classic", "stream"])
def test_drain_waits_for_what_has_to_be_read(paging, queue_type):
    Api(paging).put("queues/%2F/q", durable=True, arguments={"x-queue-type": queue_type})
    with Client(paging.port) as client:
        sender = client.sender(Q)
        sent = [bytes([n]) * 20_000 for n in range(100)]
        sender.outcome([sender.send(message(each, durable=True)) for each in sent][-1])
    paging.restart()
    with Client(paging.port) as client:
        first = {"filter": {"rabbitmq:stream-offset-spec": "first"}}
        assert bodies(client.receiver(Q, source=first).drain()) == sent


def test_aborted_message_is_forgotten(leveret, client):
    sender = client.sender(Q)
    client.send("transfer", b"\0S", handle=sender.handle, delivery_id=0, more=True)
    client.send("transfer", handle=sender.handle, aborted=True)
    client.next_delivery = 1
    assert sender.publish(b"whole").name == "accepted"
    assert bodies(leveret.peek("q")) == [b"whole"]


def test_detach_in_mid_message_lets_the_other_links_go_on(leveret, client):
    fill(client, Q, bytes(2000))
    with Client(leveret.port, window=1, max_frame_size=512) as narrow:
        first = narrow.receiver(Q, 1)
        narrow.expect("transfer")
        second = narrow.receiver(Q, 1)
        first.detach()
        narrow.window = 100
        narrow.flow()
        assert second.receive().body == bytes(2000)


def test_reader_that_is_slow_is_sent_only_what_its_socket_takes(leveret, client):
    fill(client, Q, *[bytes(10**6)] * 40)
    receiver = client.receiver(Q, 100, snd_settle_mode=1)
    select.select([client.socket], [], [], 5)
    assert len(leveret.peek("q")) > 10
    assert len([receiver.receive() for _ in range(40)]) == 40


def test_consumer_timeout_ends_the_session(leveret, client):
    fill(client, Q, b"1")
    receiver = client.receiver(Q, 1)
    receiver.receive()
    leveret.advance(30 * 60 + 1)
    with ended("end", "precondition-failed", "timed out"):
        receiver.receive()
    assert bodies(leveret.peek("q")) == [b"1"]


def test_fixtures_faults_and_the_history(leveret, client):
    sender, receiver = client.sender(Q), client.receiver(Q, 5)
    leveret.nack_next()
    assert [sender.publish(message_id="m").name for _ in "12"] == ["rejected", "accepted"]
    old = receiver.receive()
    assert leveret.redeliver() == 1
    receiver.settle(old, "rejected")
    receiver.settle(receiver.receive(), "accepted")
    leveret.wait_until_idle()
    kinds = [event["event"] for event in leveret.trace("m")["events"]]
    assert kinds[-5:] == ["queued", "delivered", "requeued", "delivered", "acked"]
    assert leveret.drop_connections(320, "go away") == 1
    with ended("close", "internal-error", "go away"):
        receiver.receive()


@pytest.mark.parametrize(
    "body",
    [b"\0S\x14\xc0\x03\x01\x70\0", b"\0S\x99E", b"\0S\x12E", b"\x45", b"\0S\x15\xc0\2\1\xa1"],
)
def test_malformed_frame_costs_the_connection_and_loses_nothing(leveret, client, body):
    fill(client, Q, b"1")
    client.receiver(Q, 1).receive()
    client.socket.sendall((8 + len(body)).to_bytes(4) + frame("end")[4:8] + body)
    with ended("close", "decode-error"):
        client.expect("flow", echo=True)
    assert bodies(leveret.peek("q")) == [b"1"]


def test_api_and_metrics_show_one_connection_with_its_links(leveret, api):
    api.put("queues/%2F/q", durable=True)
    with Client(leveret.port, properties={"connection_name": "till"}) as client:
        fill(client, Q, b"1", b"2")
        receiver = client.receiver(Q, 5)
        receiver.settle(receiver.receive(), "accepted")
        client.sync()
        [shown] = api.get("connections")
        assert (shown["protocol"], shown["container_id"]) == ("AMQP 1-0", "raw")
        assert shown["user_provided_name"] == "till"
        [session] = api.get(f"connections/{quote(shown['name'])}/sessions")
        assert session["outgoing_unsettled_deliveries"] == 1
        assert session["incoming_links"][0]["target_address"] == Q
        assert session["outgoing_links"][0]["credit"] == 3
        assert [each["queue"]["name"] for each in api.get("consumers")] == ["q"]
        client.close()
    values = values_in(requests.get(f"{leveret.http_url}/metrics", timeout=60).text)
    assert values["rabbitmq_connections_opened_total{}"] == 1
    for protocol, count in (("amqp10", 2), ("amqp091", 0)):
        for name in ("received", "confirmed", "routed"):
            assert values[f"rabbitmq_global_messages_{name}_total{{protocol={protocol}}}"] == count
    labels = "{protocol=amqp10,queue_type=rabbit_classic_queue}"
    assert values[f"rabbitmq_global_messages_acknowledged_total{labels}"] == 1


@pytest.mark.parametrize("size", [1, 7, 10**6])
def test_conversation_is_understood_however_it_is_cut(leveret, size):
    sent = [conversations.attach(0, "q", False), frames.EMPTY_FRAME]
    sent += [conversations.transfer(0, n, message(b"%d" % n)) for n in range(3)]
    data = conversations.GREETING + b"".join(sent) + frame("close")
    with socket.create_connection(("127.0.0.1", leveret.port)) as client:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for at in range(0, len(data), size):
            client.sendall(data[at : at + size])
            leveret.wait_until_idle()  # So that the broker reads each piece on its own.
        assert client.makefile("rb").read().endswith(frame("close"))
    assert bodies(leveret.peek("q")) == [b"0", b"1", b"2"]
