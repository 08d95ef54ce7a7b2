import pytest

from conformance.stream import client as wire
from conformance.stream.client import OK, amqp, at_offset, at_time

SINGLE = {"single-active-consumer": "true", "name": "group"}


@pytest.fixture
def chunks(leveret, client):
    """Three, of two messages each, a minute apart."""
    for first in (0, 2, 4):
        client.publish(0, first, [amqp(b"%d" % first)] * 2)
        leveret.advance(60)
    client.subscribe(9, "s")
    found = [client.chunk() for _ in range(3)]
    client.code(wire.UNSUBSCRIBE, b"\x09")
    return found


def test_subscription_starts_at_the_chunk_that_it_asks_for(client, chunks):
    starts = [
        (wire.FIRST, 0), (wire.LAST, 4), (wire.NEXT, 6), (at_offset(3), 2),
        (at_offset(2**64 - 1), 6), (at_time(-1), 0), (at_time(chunks[1].time), 2),
        (at_time(chunks[1].time + 1), 4), (at_time(2**62), 6),
    ]  # fmt: skip
    for number, (start, _) in enumerate(starts):
        assert client.subscribe(number, "s", start, credit=1) == OK
    client.publish(0, 6, [amqp(b"6")])
    found = sorted(client.chunk()[:2] for _ in starts)
    assert found == [(number, offset) for number, (_, offset) in enumerate(starts)]


def test_each_chunk_takes_one_credit(client, chunks):
    client.subscribe(0, "s", credit=0)
    assert client.pushed() == []
    client.credit(0, 2)
    assert [client.chunk().offset for _ in "12"] == [0, 2]
    assert client.pushed() == []
    client.credit(5)
    assert client.expect(wire.CREDIT | wire.RESPONSE).data == b"\0\4\5"
    assert client.subscribe(0, "s") == wire.ID_TAKEN
    assert [client.code(wire.UNSUBSCRIBE, b"\0") for _ in "12"] == [OK, wire.NO_SUBSCRIPTION]


def test_stats_and_second_version_of_deliver_name_the_last_chunk(client, chunks):
    ids = {"committed_chunk_id": 4, "first_chunk_id": 0, "last_chunk_id": 4}
    assert client.stats("s") == (OK, ids)
    client.create("empty")
    assert client.stats("empty") == (OK, dict.fromkeys(ids, -1))
    assert client.code(wire.COMMAND_VERSIONS, wire.array([b"\0\x08\0\1\0\2"])) == OK
    client.subscribe(0, "s", credit=1)
    delivery = client.expect(wire.DELIVER)
    assert (delivery.version, delivery.data[8], delivery.chunk().offset) == (2, 4, 0)


def test_slow_reader_gets_everything(leveret, client, dial):
    reader, message = dial(leveret), amqp(bytes(100_000))
    reader.subscribe(0, "s")
    client.publish(0, 0, [message] * 150)
    assert reader.receive(150) == dict.fromkeys(range(150), message)


@pytest.mark.parametrize(
    ("properties", "offsets"),
    [
        ({"filter.0": "a"}, [0, 1, 4]),
        ({"filter.0": "c", "filter.1": "z"}, [2]),
        ({"filter.0": "c", "match-unfiltered": "true"}, [0, 1, 2, 3]),
    ],
)
def test_filter_passes_over_chunks_without_a_match(leveret, client, properties, offsets):
    client.publish(0, 0, [amqp(b"")] * 2, [None, "a"])
    client.publish(0, 2, [amqp(b"")], ["c"])
    client.publish(0, 3, [amqp(b"")])
    leveret.publish("", "s", b"", headers={"x-stream-filter-value": "a"})
    client.publish(0, 4, [amqp(b"")] * 2, ["a", "c"])
    client.subscribe(0, "s", properties=properties)
    assert list(client.receive(len(offsets) + 2)) == [*offsets, 5, 6]


def test_single_active_consumer_is_succeeded_from_where_its_successor_says(
    leveret, client, chunks, dial
):
    first, second = dial(leveret), dial(leveret)
    assert first.subscribe(0, "s", properties={"single-active-consumer": "true"}) == 17
    assert first.subscribe(0, "s", properties=SINGLE) == OK
    assert second.subscribe(3, "s", properties=SINGLE) == OK
    assert (first.pushed(), second.pushed()) == ([wire.CONSUMER_UPDATE], [])
    assert first.answer_update() == (0, True)
    assert list(first.receive(6)) == [0, 1, 2, 3, 4, 5]
    first.close()
    assert second.answer_update(at_offset(4)) == (3, True)
    assert list(second.receive(2)) == [4, 5]


def test_partitions_are_spread_once_the_active_consumer_has_stepped_down(leveret, client, dial):
    client.create_super_stream("o", ["even", "odd"], ["0", "1"])
    first, second, properties = dial(leveret), dial(leveret), SINGLE | {"super-stream": "o"}
    for number, stream in enumerate(["even", "odd"]):
        first.subscribe(number, stream, properties=properties)
        assert first.answer_update() == (number, True)
        second.subscribe(number, stream, properties=properties)
    assert client.subscribe(0, "odd", properties=SINGLE) == wire.PRECONDITION
    client.declare_publisher(1, "odd")
    client.publish(1, 0, [amqp(b"between")])
    assert second.pushed() == []
    assert first.answer_update() == (1, False)
    assert second.answer_update() == (1, True)
    assert (second.receive(1), first.pushed()) == ({0: amqp(b"between")}, [])
    second.code(wire.UNSUBSCRIBE, b"\1")
    assert first.answer_update(wire.NEXT) == (1, True)


def test_consumer_that_does_not_answer_loses_its_turn(leveret, client, dial):
    silent, waiting = dial(leveret), dial(leveret)
    for each in (silent, waiting):
        each.subscribe(0, "s", properties=SINGLE)
    leveret.advance(50)
    assert waiting.pushed() == []
    leveret.advance(11)
    assert waiting.answer_update() == (0, True)
    with pytest.raises(ConnectionResetError):
        silent.expect(None)


def test_property_may_have_a_key_that_no_table_could_hold(leveret, client, dial):
    long = {"k" * 300: "v"}
    assert dial(leveret, properties=long).subscribe(0, "s", properties=long) == OK
