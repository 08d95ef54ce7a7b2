import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conformance.stream import client as wire
from conformance.stream.client import OK, StreamClient, amqp, frame, publish_frame, string
from conformance.stream.conversations import GREETING, request
from leveret.core.base.errors import FrameError
from leveret.protocols.stream import codec
from tests.helpers import bodies


def hung_up(client):
    with pytest.raises(ConnectionResetError):
        client.expect(None)
    return True


def test_it_advertises_the_address_that_was_reached(leveret, client):
    port = leveret.stream_port
    assert client.properties == {"advertised_host": "localhost", "advertised_port": str(port)}
    assert client.offer == (1024 * 1024, 60)
    assert client.metadata("s", "no") == {"s": (OK, ("localhost", port)), "no": (2, None)}


@pytest.mark.parametrize(
    ("login", "code"), [(("guest", "wrong"), 8), (("guest", "guest", "OTHER"), 7), (("a\0b",), 9)]
)
def test_refused_login_gets_its_code(leveret, login, code):
    with StreamClient(leveret.stream_port) as client:
        assert client.greet().authenticate(*login) == code
        assert hung_up(client)


def test_vhost_that_is_missing_forbidden_or_full_is_refused(leveret, api, caplog):
    api.put("vhosts/full")
    api.put("vhost-limits/full/max-connections", value=0)
    api.add_user("outsider", patterns=None)
    for user, vhost in (("guest", "missing"), ("outsider", "/"), ("guest", "full")):
        with StreamClient(leveret.stream_port) as client:
            assert client.greet().authenticate(user, user) == OK
            assert client.open(vhost) == 12
    assert "connection limit (0) is reached" in caplog.text


def test_command_before_the_login_does_nothing(leveret, api):
    with StreamClient(leveret.stream_port) as client:
        client.greet().send(request(wire.CREATE, string("s")))
        assert hung_up(client)
    assert api.get("queues") == []


def test_login_can_be_renewed_but_not_changed(leveret, api, dial):
    api.add_user("other")
    for login, code in (
        (("other", "other"), 21),
        (("guest", "no"), 8),
        (("", "", "ANONYMOUS"), 20),
    ):
        client = dial(leveret)
        assert (client.authenticate(), client.create("s") in (OK, wire.EXISTS)) == (OK, True)
        assert client.authenticate(*login) == code
        assert hung_up(client)


@pytest.mark.parametrize(
    ("data", "code", "cause"),
    [
        (frame(99), 13, b"0x0063 is unknown"),
        (frame(wire.CREATE, bytes(9), version=2), 13, b"no version 2"),
        (request(wire.DELETE, b"\0\5ab"), 13, b"middle of a field"),
        (request(wire.METADATA, struct.pack(">I", 10_001)), 13, b"limit of 10000"),
        (frame(wire.PUBLISH, bytes(13) + b"\0\0\0\5ab"), 13, b"middle of a message"),
        (struct.pack(">IHH", 2**31, wire.PUBLISH, 1), 14, b"exceeds the limit"),
        (struct.pack(">IHH", 2**20 + 1, wire.CREATE, 1), 14, b"exceeds the limit"),
    ],
)
def test_bad_frame_is_named_and_loses_nothing_before_it(leveret, client, data, code, cause):
    client.send(publish_frame(0, 7, [amqp(b"kept")]) + data)
    assert client.read_frame()[0] == wire.CONFIRM
    farewell = client.expect(wire.CLOSE).data
    assert (farewell[5], cause in farewell) == (code, True)
    assert bodies(leveret.peek("s")) == [b"kept"]


def test_frames_may_come_a_byte_at_a_time(leveret, client):
    with StreamClient(leveret.stream_port) as slow:
        declare = request(wire.DECLARE_PUBLISHER, b"\0\0\0" + string("s"))
        for byte in GREETING + declare + publish_frame(0, 1, [amqp(b"slow")]):
            slow.send(bytes([byte]))
            client.metadata()
        assert slow.confirms(1) == [1]
        assert slow.code(wire.CLOSE, b"\0\1" + string("bye")) == OK
        assert hung_up(slow)


def test_permissions_are_those_of_the_queue(leveret, api, client, dial):
    api.add_user("limited", patterns=("^own", "^own", "^own"))
    other = dial(leveret, "limited", "limited")
    other.store_offset("me", "s", 1)
    assert {
        other.create("t"), other.delete("s"), other.declare_publisher(0, "s"),
        other.subscribe(0, "s"), other.stats("s")[0], other.query(wire.QUERY_OFFSET, "me", "s")[0],
        other.query(wire.QUERY_SEQUENCE, "me", "s")[0],
        other.create_super_stream("own", ["own-0", "theirs"], ["0", "1"]),
    } == {wire.ACCESS_REFUSED}  # fmt: skip
    assert client.query(wire.QUERY_OFFSET, "me", "s") == (wire.NO_OFFSET, 0)
    assert [each["name"] for each in api.get("queues")] == ["s"]
    client.create_super_stream("own", ["own-0", "theirs"], ["0", "1"])
    assert other.code(wire.DELETE_SUPER_STREAM, wire.string("own")) == wire.ACCESS_REFUSED
    assert client.streams(wire.PARTITIONS, "own")[1] == ["own-0", "theirs"]


def test_revoked_permissions_stop_publishers_and_subscriptions(leveret, api, client, dial):
    api.add_user("worker")
    worker = dial(leveret, "worker", "worker")
    assert (worker.declare_publisher(0, "s", "me"), worker.subscribe(0, "s")) == (OK, OK)
    api.put("permissions/%2F/worker", configure="", write="", read=".*")
    worker.send(publish_frame(0, 5, [amqp(b"no")]))
    assert worker.errors() == [(5, wire.ACCESS_REFUSED)]
    assert worker.query(wire.QUERY_SEQUENCE, "me", "s") == (OK, 0)
    api.put("permissions/%2F/worker", configure="", write="", read="")
    assert worker.expect(wire.METADATA_UPDATE).data == b"\0\6" + string("s")
    client.publish(0, 0, [amqp(b"secret")])
    assert worker.pushed() == []


@given(st.text(max_size=20), st.dictionaries(st.text(max_size=5), st.text(max_size=5)), st.data())
@settings(max_examples=30)
def test_fields_read_back_and_any_cut_is_a_frame_error(text, values, data):
    encoded = codec.string(text) + codec.strings([*values]) + codec.pairs(values)
    assert encoded == string(text) + wire.array([*map(string, values)]) + wire.pairs(values)

    fields = codec.CommandReader(encoded, 0, len(encoded))
    assert (fields.text(), fields.texts(), fields.pairs()) == (text, [*values], values)
    cut = codec.CommandReader(encoded, 0, data.draw(st.integers(0, len(encoded) - 1)))
    with pytest.raises(FrameError):
        cut.text(), cut.texts(), [(cut.text(), cut.text()) for _ in range(cut.count())]
