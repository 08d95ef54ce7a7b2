from unittest import mock

import pytest

from conformance.stream import client as wire
from conformance.stream.client import OK, amqp, publish_frame, string, sub_batch
from conformance.stream.conversations import request
from leveret.store.errors import Full
from leveret.store.sqlite import SqliteTables
from tests.helpers import Api, Gate, bodies, eventually


def numbered(start, end):
    return [amqp(b"%d" % number) for number in range(start, end)]


@pytest.mark.parametrize(
    ("name", "arguments", "code"),
    [
        ("s", {}, wire.EXISTS),
        ("s", {"max-age": "1h"}, wire.PRECONDITION),
        ("classic", {}, wire.PRECONDITION),
        ("amq.s", {}, wire.PRECONDITION),
        ("", {}, wire.PRECONDITION),
        ("t" * 256, {}, wire.PRECONDITION),
        ("t", {"max-age": "soon"}, wire.PRECONDITION),
        ("t", {"max-length-bytes": "many"}, wire.PRECONDITION),
        ("t", {"initial-cluster-size": "0"}, wire.PRECONDITION),
        ("t", {"queue-leader-locator": "here"}, wire.PRECONDITION),
        ("t", {"stream-filter-size-bytes": "15"}, wire.PRECONDITION),
    ],
)
def test_creation_is_checked(client, channel, name, arguments, code):
    channel.queue_declare("classic")
    assert client.create(name, arguments) == code
    assert client.delete("t") == client.delete("classic") == wire.NO_STREAM


def test_stream_is_the_queue_that_amqp_declares(client, channel):
    assert client.create("t", {"max-length-bytes": "5000", "max-age": "7D"}) == OK
    arguments = {"x-queue-type": "stream", "x-max-length-bytes": 5000, "x-max-age": "7D"}
    client.declare_publisher(1, "t")
    client.publish(1, 0, [sub_batch(numbered(0, 3))])
    assert channel.queue_declare("t", durable=True, arguments=arguments).method.message_count == 3


def test_publisher_ids_and_references_are_checked(client):
    assert client.declare_publisher(1, "s", "me") == OK
    for number, reference in ((0, ""), (2, "me"), (2, "r" * 256)):
        assert client.declare_publisher(number, "s", reference) == wire.PRECONDITION
    assert client.declare_publisher(2, "no") == wire.NO_STREAM
    assert [client.code(wire.DELETE_PUBLISHER, b"\1") for _ in "12"] == [OK, wire.NO_PUBLISHER]
    client.send(publish_frame(1, 4, numbered(0, 2)))
    assert client.errors() == [(4, wire.NO_PUBLISHER), (5, wire.NO_PUBLISHER)]


def test_duplicates_are_confirmed_and_not_kept_even_after_a_restart(either, dial):
    client = dial(either)
    client.create("s")
    client.declare_publisher(0, "s", "me")
    assert client.publish(0, 0, numbered(0, 3)) == [0, 1, 2]
    client.store_offset("reader", "s", 2**64 - 1)
    either.restart()
    client = dial(either)
    client.declare_publisher(0, "s", "me")
    assert client.query(wire.QUERY_SEQUENCE, "me", "s") == (OK, 2)
    assert client.query(wire.QUERY_OFFSET, "reader", "s") == (OK, 2**64 - 1)
    highest = publish_frame(0, 2**64 - 1, numbered(4, 5))
    client.send(publish_frame(0, 1, numbered(1, 4)) + highest * 2)
    assert client.confirms(5) == [1, 2, 3, 2**64 - 1, 2**64 - 1]
    assert bodies(either.peek("s")) == [b"0", b"1", b"2", b"3", b"4"]


@pytest.mark.parametrize("way", ["deletion", "reset"])
def test_sequences_and_offsets_go_with_the_messages(leveret, client, dial, way):
    client.declare_publisher(1, "s", "me")
    client.publish(1, 9, numbered(0, 1))
    client.store_offset("me", "s", 0)
    if way == "reset":
        leveret.reset()
    else:
        assert (client.delete("s"), client.create("s")) == (OK, OK)
    leveret.restart()
    client = dial(leveret)
    assert client.query(wire.QUERY_SEQUENCE, "me", "s") == (OK, 0)
    assert client.query(wire.QUERY_OFFSET, "me", "s") == (wire.NO_OFFSET, 0)


def test_nothing_is_confirmed_or_delivered_before_the_commit(disk, dial, monkeypatch):
    first, second, reader = dial(disk), dial(disk), dial(disk)
    first.create("s")
    reader.subscribe(0, "s")
    gate = Gate(monkeypatch)
    gate.open.clear()
    for client in (first, second):
        client.declare_publisher(0, "s", "me")
        client.send(publish_frame(0, 1, numbered(0, 1)))
        assert gate.reached.wait(10)
    eventually(lambda: [p["published"] for p in Api(disk).get("stream/publishers")] == [1, 1])
    assert reader.pushed() == []
    for client in (first, second):
        client.socket.setblocking(False)
        with pytest.raises(BlockingIOError):
            client.socket.recv(1)
        client.socket.settimeout(10)
    gate.open.set()
    assert first.confirms(1) == second.confirms(1) == [1]
    assert reader.receive(1) == {0: amqp(b"0")}


def test_full_disk_holds_up_publishers_but_not_readers_or_their_offsets(disk, dial):
    commit, writer, reader = SqliteTables.commit, dial(disk), dial(disk)

    def commit_if_empty(tables, scope, batch):
        if batch.chunks:
            raise Full("no room")
        commit(tables, scope, batch)

    writer.create("s")
    writer.declare_publisher(0, "s", "me")
    writer.publish(0, 0, numbered(0, 2))
    with mock.patch.object(SqliteTables, "commit", commit_if_empty):
        writer.send(publish_frame(0, 2, numbered(2, 4)))
        eventually(lambda: not Api(disk).request("GET", "health/checks/alarms").ok)
        reader.subscribe(0, "s")
        assert list(reader.receive(2)) == [0, 1]
        reader.store_offset("me", "s", 1)
        assert reader.query(wire.QUERY_OFFSET, "me", "s") == (OK, 1)
        assert reader.pushed() == []
    assert (writer.confirms(2), list(reader.receive(2))) == ([2, 3], [2, 3])


def test_faults_of_the_fixture_apply(leveret, client, api):
    leveret.nack_next(1)
    client.send(publish_frame(0, 0, numbered(0, 2)))
    assert (client.errors(), client.confirms(1)) == ([(0, wire.INTERNAL)], [1])
    leveret.block()
    client.send(publish_frame(0, 2, numbered(2, 3)))
    assert bodies(leveret.peek("s")) == [b"1"]
    assert api.get("stream/connections")[0]["state"] == "blocked"
    leveret.unblock()
    assert client.confirms(1) == [2]
    assert leveret.drop_connections() == 1
    with pytest.raises(ConnectionResetError):
        client.read_frame()


def test_message_that_is_too_large_is_refused_alone(leveret, client):
    client.send(publish_frame(0, 0, [amqp(b"a"), bytes(16 * 2**20 + 1), amqp(b"b")]))
    assert (client.errors(), client.confirms(2)) == ([(1, wire.PRECONDITION)], [0, 2])
    assert bodies(leveret.peek("s")) == [b"a", b"b"]


def test_deletion_is_told_once_to_each_connection_that_uses_the_stream(
    leveret, client, dial, channel
):
    reader, idle = dial(leveret), dial(leveret)
    for number in (0, 1):
        reader.subscribe(number, "s", properties={"single-active-consumer": "true", "name": "g"})
    reader.answer_update()
    reader.declare_publisher(0, "s")
    channel.queue_delete("s")
    assert client.pushed() == reader.pushed() == [wire.METADATA_UPDATE]
    assert idle.pushed() == []
    assert client.create("s") == client.declare_publisher(0, "s") == reader.subscribe(0, "s") == OK
    client.unread.clear()
    client.send(request(wire.DELETE, string("s")))
    keys = [client.read_frame()[0] for _ in range(2)]
    assert keys == [wire.DELETE | wire.RESPONSE, wire.METADATA_UPDATE]


def test_super_stream_is_made_whole_or_not_at_all(client, api):
    names, keys = ["o-b", "o-a", "o-c"], ["x", "y", "x"]
    for partitions, code in ((["a", "a"], 17), (["a"], 17), (["a", "amq.b"], 17), (["a", "s"], 5)):
        assert client.create_super_stream("o", partitions, ["0", "1"]) == code
    api.put("vhost-limits/%2F/max-queues", value=3)
    assert client.create_super_stream("o", names, keys) == wire.PRECONDITION
    assert (len(api.get("queues")), client.streams(wire.PARTITIONS, "o")) == (1, (2, []))
    api.put("vhost-limits/%2F/max-queues", value=4)
    assert [client.create_super_stream("o", names, keys) for _ in "12"] == [OK, wire.EXISTS]
    assert client.streams(wire.PARTITIONS, "o") == (OK, names)
    assert sorted(client.streams(wire.ROUTE, "x", "o")[1]) == ["o-b", "o-c"]
    assert client.streams(wire.ROUTE, "z", "o") == (OK, [])
    assert [client.code(wire.DELETE_SUPER_STREAM, string("o")) for _ in "12"] == [OK, 2]
    assert len(api.get("queues")) == 1
