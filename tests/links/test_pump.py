"""What any link promises, shown with shovels between each kind of end."""

import socket
import threading
from types import SimpleNamespace

import pytest

from tests.helpers import PERSISTENT, Api, Gate, bodies, connect, count, drain_bodies, eventually
from tests.links.tools import declare, fill, held, put_shovel, reaches, status, uri


@pytest.fixture(params=["local", "push", "pull"])
def way(request, leveret):
    """The shovel runs in `leveret`, from `source` to `sink`."""
    far = None if request.param == "local" else request.getfixturevalue("far")
    source = far if request.param == "pull" else leveret
    sink = far if request.param == "push" else leveret
    src_uri, dest_uri = (uri(far) if each is far else "amqp://" for each in (source, sink))

    def put(**settings):
        return put_shovel(leveret, src_uri=src_uri, dest_uri=dest_uri, **settings)

    return SimpleNamespace(source=source, sink=sink, put=put)


@pytest.mark.parametrize("mode", ["on-confirm", "on-publish", "no-ack"])
def test_messages_arrive_whole_and_in_order(way, mode):
    headers = {"nested": {"list": [1, "two", b"\xff"]}}
    sent = fill(way.source, "in", 40, headers=headers, priority=3)
    for body in (b"", bytes(range(256)) * 2000):
        way.source.publish("", "in", body)
        sent.append(body)
    way.put(ack_mode=mode, src_prefetch_count=7)
    arrived = way.sink.wait_for("out", len(sent))
    assert bodies(arrived) == sent
    assert (arrived[0].headers, arrived[0].priority, arrived[0].delivery_mode) == (headers, 3, 2)
    eventually(lambda: held(way.source, "in") == (0, 0))


def test_nothing_is_acked_before_the_destination_has_stored_it(disk, monkeypatch):
    put_shovel(disk)
    channel, gate = connect(disk).channel(), Gate(monkeypatch)
    gate.open.clear()
    channel.basic_publish("", "in", b"x", PERSISTENT)
    eventually(lambda: count(channel, "out") == 1)
    assert Api(disk).get("queues/%2F/in")["messages_unacknowledged"] == 1
    gate.open.set()
    disk.wait_until_idle()


def test_full_queue_loses_nothing_and_uses_up_no_deliveries(way, leveret):
    declare(way.source, "in", queue_type="quorum", delivery_limit=0)
    declare(way.sink, "out", max_length=5, overflow="reject-publish")
    sent, arrived = fill(way.source, "in", 12), []
    assert "refuses messages" in way.put(until="flow")["reason"]
    eventually(lambda: held(way.source, "in") == (0, 7))
    with connect(way.sink) as connection:
        channel = connection.channel()
        eventually(lambda: arrived.extend(drain_bodies(channel, "out")) or len(arrived) >= 12)
    assert sorted(arrived) == sorted(sent)
    assert reaches(leveret, "running")["forwarded"] == 12
    eventually(lambda: held(way.source, "in") == (0, 0))


def test_ack_of_a_later_message_does_not_cover_one_that_was_refused(leveret, far):
    declare(leveret, "in")
    for body in (b"a", b"far too long for it", b"b"):
        leveret.publish("", "in", body)
    arguments = {"x-max-length-bytes": 10, "x-overflow": "reject-publish"}
    put_shovel(leveret, dest_uri=uri(far), dest_queue_args=arguments, until="flow")
    eventually(lambda: bodies(leveret.peek("in", state="unacked")) == [b"far too long for it"])
    assert bodies(far.peek("out")) == [b"a", b"b"]


def test_forbidden_messages_wait_for_the_right_and_use_up_no_deliveries(leveret, far):
    declare(leveret, "in", queue_type="quorum", delivery_limit=0)
    sent = fill(leveret, "in", 5)
    Api(far).add_user("ann", patterns=(".*", "^$", ".*"))
    shown = put_shovel(leveret, dest_uri=uri(far, "ann:ann"), until="terminated")
    assert "ACCESS_REFUSED - write access" in shown["reason"]
    Api(far).add_user("ann")
    assert bodies(far.wait_for("out", 5)) == sent
    reaches(leveret, "running")


def test_destination_that_keeps_hanging_up_uses_up_no_deliveries(leveret, far):
    declare(leveret, "in", queue_type="quorum", delivery_limit=0)
    far.block()
    put_shovel(leveret, dest_uri=uri(far))
    sent = fill(leveret, "in", 5)
    eventually(lambda: status(leveret).get("pending") == 5)
    with far.down():
        reaches(leveret, "terminated")
        eventually(lambda: leveret.advance(30) or "cannot connect" in status(leveret)["reason"])
        assert held(leveret, "in") == (0, 5)
    far.unblock()
    eventually(lambda: leveret.advance(30) or status(leveret)["state"] == "running")
    assert bodies(far.wait_for("out", 5)) == sent


def test_deleted_destination_is_declared_again_and_nothing_is_lost(way, leveret):
    way.put()
    Api(way.sink).call("DELETE", "queues/%2F/out")
    sent = fill(way.source, "in", 3)
    assert "no queue 'out'" in reaches(leveret, "terminated")["reason"]
    assert held(way.source, "in") == (3, 0)
    leveret.advance(5)
    assert bodies(way.sink.wait_for("out", 3)) == sent


def test_deleted_source_is_declared_again(way, leveret):
    way.put()
    Api(way.source).call("DELETE", "queues/%2F/in")
    assert "the consumer was cancelled" in reaches(leveret, "terminated")["reason"]
    leveret.advance(5)
    reaches(leveret, "running")


def test_alarm_holds_messages_back(way, leveret):
    way.put()
    way.sink.block("low on disk")
    sent = fill(way.source, "in", 3)
    assert "low on disk" in reaches(leveret, "blocked")["reason"]
    assert way.sink.peek("out") == []
    way.sink.unblock()
    assert bodies(way.sink.wait_for("out", 3)) == sent


def test_what_a_blocked_link_holds_is_bounded_whatever_its_prefetch(leveret):
    put_shovel(leveret, ack_mode="no-ack")
    leveret.block()
    for _ in range(24):
        leveret.publish("", "in", bytes(2**20))
    assert 16 <= status(leveret)["pending"] <= 18
    leveret.unblock()
    leveret.wait_for("out", 24)


def test_link_comes_back_after_the_far_broker_does(leveret, far):
    put_shovel(leveret, dest_uri=uri(far))
    with far.down():
        sent = fill(leveret, "in", 3)
        reaches(leveret, "terminated")
        leveret.advance(5)
        eventually(lambda: "connection refused" in status(leveret)["reason"])
    leveret.advance(6.25)
    assert bodies(far.wait_for("out", 3)) == sent
    assert "reason" not in reaches(leveret, "running")


def test_any_uri_that_answers_will_do(leveret, far):
    wrong = [uri(far, "guest:wrong"), uri(far, rest="/missing")]
    shown = put_shovel(leveret, dest_uri=[*wrong, uri(far, rest="?auth_mechanism=amqplain")])
    assert shown["dest_uri"] == f"amqp://127.0.0.1:{far.port}"
    reason = put_shovel(leveret, dest_uri=wrong, until="terminated")["reason"]
    assert "Login was refused" in reason
    assert "vhost missing not found" in reason


@pytest.mark.parametrize(
    ("answer", "complaint"),
    [(b"", "no answer within 0.1 s"), (b"HTTP/1.1 400 Bad Request\r\n", "is not AMQP 0-9-1")],
)
def test_port_that_is_no_broker_is_described(leveret, answer, complaint):
    def serve():
        with server.accept()[0] as client:
            client.sendall(answer)
            while client.recv(100):
                pass

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve)
        thread.start()
        there = f"amqp://127.0.0.1:{server.getsockname()[1]}?connection_timeout=100"
        assert complaint in put_shovel(leveret, dest_uri=there, until="terminated")["reason"]
        thread.join()


def test_local_end_has_the_rights_of_its_user(leveret, api):
    api.add_user("ann", patterns=(".*", "^$", ".*"))
    fill(leveret, "in", 1)
    reason = put_shovel(leveret, dest_uri="amqp://ann@", until="terminated")["reason"]
    assert "write access to exchange 'amq.default' in vhost '/' refused for user 'ann'" in reason
    reason = put_shovel(leveret, src_uri="amqp://ann:wrong@", until="terminated")["reason"]
    assert "login of user 'ann' was refused" in reason
    put_shovel(leveret, src_uri="amqp://ann:ann@")
    leveret.wait_for("out")
    api.call("DELETE", "users/ann")
    assert "user 'ann' is deleted" in reaches(leveret, "terminated")["reason"]


def test_local_end_is_listed_and_traced_under_the_links_name(leveret, api):
    put_shovel(leveret, "orders")
    leveret.publish("", "in", b"x", message_id="m1")
    leveret.wait_for("out")
    assert "Shovel orders" in str(leveret.trace("m1"))
    listed = [(each["user_provided_name"], each["type"]) for each in api.get("connections")]
    assert listed == [("Shovel orders", "direct")] * 2
    assert [each["queue"]["name"] for each in api.get("consumers")] == ["in"]


def test_hidden_copies_are_not_made_again(leveret):
    declare(leveret, "secret")
    put_shovel(leveret)
    leveret.publish("", "in", b"x", headers={"BCC": ["secret"]})
    leveret.wait_for("out")
    assert len(leveret.peek("secret")) == 1
