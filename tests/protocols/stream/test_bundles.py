"""Batches in the store, and as everything else sees them."""

import asyncio
import itertools

import pika
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from zlib_ng import zlib_ng

from conformance.amqp1.client import Client
from conformance.stream import client as wire
from conformance.stream.client import amqp, at_offset, sub_batch
from leveret.core.amqp1.kinds import Described, Symbol, ULong
from leveret.core.log.bundles import MAX_INFLATED_BYTES
from tests.helpers import Api, bodies, connect, connect_redis
from tests.links.tools import put_shovel

BODIES = st.sampled_from([b"", b"a", b"bc" * 200, b"d" * 70_000])
ITEMS = st.one_of(BODIES, st.tuples(st.lists(BODIES, min_size=1, max_size=3), st.booleans()))
# Each is a frame's items, or else the body of a message that comes over AMQP.
STEPS = st.lists(st.one_of(st.lists(ITEMS, min_size=1, max_size=4), BODIES), min_size=1, max_size=4)
NAMES = (f"s{number}" for number in itertools.count())


def consume(broker, stream, count, **arguments):
    """By offset."""
    with connect(broker) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1000)
        arguments = {f"x-stream-{key.replace('_', '-')}": each for key, each in arguments.items()}
        found = itertools.islice(channel.consume(stream, arguments=arguments), count)
        return {each.headers["x-stream-offset"]: body for _, each, body in found}


@given(STEPS, st.integers(0, 20))
@settings(max_examples=15, suppress_health_check=list(HealthCheck))
def test_any_mix_is_read_from_any_offset_by_both_protocols(paging, dial, steps, start):
    client, stream, sent = dial(paging), next(NAMES), []
    client.create(stream, {"stream-max-segment-size-bytes": "100000"})
    client.declare_publisher(0, stream)
    for step in [*steps, [b"end"]]:
        if isinstance(step, bytes):
            paging.publish("", stream, step)
            sent.append(step)
            continue
        items = []
        for item in step:
            inner, is_packed = item if isinstance(item, tuple) else ([item], None)
            messages = [*map(amqp, inner)]
            items.append(messages[0] if is_packed is None else sub_batch(messages, is_packed))
            sent += inner
        client.publish(0, 0, items)
    paging.restart()
    start %= len(sent)
    assert bodies(paging.peek(stream)) == sent
    wanted = dict(enumerate(sent[start:], start))
    assert consume(paging, stream, len(wanted), offset=start) == wanted
    reader, found = dial(paging), {}
    reader.subscribe(0, stream, at_offset(start))
    while len(sent) - 1 not in found:
        found |= reader.receive(1)
    assert min(found) <= start
    assert list(found) == list(range(min(found), len(sent)))
    assert all(message.endswith(amqp(sent[offset])) for offset, message in found.items())


def test_what_is_not_amqp_is_a_body_and_a_short_sub_batch_gives_what_it_has(leveret, client):
    short = sub_batch([amqp(b"in")])._replace(count=3)
    client.publish(0, 0, [b"raw", b"", amqp(b"cut")[:-1], short, amqp(b"after")])
    expected = {0: b"raw", 1: b"", 2: amqp(b"cut")[:-1], 3: b"in", 6: b"after"}
    assert consume(leveret, "s", 5, offset="first") == expected


def test_sub_batch_that_cannot_be_opened_is_skipped_and_logged(leveret, client, caplog):
    packed = sub_batch([amqp(b"x" * 100)], gzip=True)
    sealed = [
        packed._replace(compression=4),
        packed._replace(data=packed.data[:-9]),
        packed._replace(data=b"not gzip"),
        sub_batch([amqp(bytes(MAX_INFLATED_BYTES))], gzip=True),
    ]
    client.publish(0, 0, [*sealed, packed])
    assert consume(leveret, "s", 1, offset="first") == {4: b"x" * 100}
    assert caplog.text.count("skips sub-batches") == 1


def test_others_have_a_turn_between_sub_batches_that_hold_nothing(leveret, client, monkeypatch):
    turn, turns, make_inflater = [0], [], zlib_ng.decompressobj

    def note_the_turn(window):
        turns.append(turn[0])
        asyncio.get_running_loop().call_soon(turn.__setitem__, 0, turn[0] + 1)
        return make_inflater(window)

    too_large = sub_batch([bytes(MAX_INFLATED_BYTES)], gzip=True)
    client.publish(0, 0, [too_large] * 20 + [amqp(b"after")])
    monkeypatch.setattr(zlib_ng, "decompressobj", note_the_turn)
    assert consume(leveret, "s", 1, offset="first") == {20: b"after"}
    assert len(turns) == 20
    assert max(map(turns.count, turns)) <= 2


def test_history_tells_of_each_message_that_has_an_id(leveret, client):
    def story(name):
        return [each["text"].partition(" by user")[0] for each in leveret.trace(name)["events"]]

    def named(name):
        return b"\x00Ss\xc0\x04\x01\xa1\x01" + name + amqp(b"")

    client.declare_publisher(1, "s", "me")
    client.publish(1, 0, [amqp(b"")])
    client.publish(1, 1, [sub_batch([amqp(b""), amqp(b"")]), b"\0Sp", named(b"a"), b""])
    client.publish(1, 4, [named(b"b")])
    assert story("a") == [
        "published to the default exchange with the key 's'",
        "queued in stream 's' at offset 4",
    ]
    assert story("b") == [
        "refused by stream 's': it was confirmed as a duplicate, by its id from 'me'"
    ]
    Api(leveret).put("permissions/%2F/guest", configure=".*", write="^$", read=".*")
    client.send(wire.publish_frame(0, 0, [named(b"c")]))
    assert client.errors() == [(0, wire.ACCESS_REFUSED)]
    assert story("c")[0].startswith("refused by stream 's': write access")


def test_amqp_consumer_gets_the_last_batch_and_filters_each_message(leveret, client):
    client.publish(0, 0, [amqp(b"old")])
    client.publish(0, 1, [amqp(b"a"), amqp(b"b"), amqp(b"-"), amqp(b"a")], ["a", "b", None, "a"])
    leveret.restart()
    assert list(consume(leveret, "s", 4, offset="last")) == [1, 2, 3, 4]
    assert consume(leveret, "s", 2, offset="first", filter="a") == {1: b"a", 4: b"a"}
    assert list(consume(leveret, "s", 3, offset=0, filter="b", match_unfiltered=True)) == [0, 2, 3]


def test_message_of_amqp_091_is_converted_as_rabbitmq_does(client, channel):
    properties = pika.BasicProperties(message_id="m", delivery_mode=2, headers={"a": 1, "x-b": "c"})
    channel.basic_publish("", "s", b"hi", properties)
    client.subscribe(0, "s")
    assert client.receive(1)[0] == (
        b"\x00Sp\xc0\x06\x05A@@AC\x00Sr\xc1)\x06\xa3\x03x-b\xa1\x01c\xa3\nx-exchange\xa1\x00"
        b"\xa3\rx-routing-key\xa1\x01s\x00Ss\xc0\x04\x01\xa1\x01m\x00St\xc1\x06\x02\xa1\x01aT\x01"
        b"\x00Su\xa0\x02hi"
    )


def test_amqp_1_reads_batches_through_its_filters_and_is_read_in_turn(leveret, client):
    red = b"\x00St\xc1\x09\x02\xa1\x01c\xa1\x03red"
    client.publish(0, 0, [amqp(b"a"), sub_batch([red + amqp(b"b"), amqp(b"c")])])
    filters = {
        "from": Described(Symbol("rabbitmq:stream-offset-spec"), "first"),
        "sql-filter": Described(ULong(0x120), "c = 'red'"),
    }
    with Client(leveret.port) as other:
        [found] = other.receiver("/queues/s", source={"filter": filters}).drain()
        other.sender("/queues/s").publish(b"d", application={"c": "red"})
    assert (found.body, found.annotations["x-stream-offset"]) == (b"b", 1)
    client.subscribe(0, "s", at_offset(3))
    assert client.receive(1)[3].endswith(red + amqp(b"d"))


def test_redis_and_a_shovel_see_each_message(leveret, client, dial):
    client.publish(0, 0, [amqp(b"a"), sub_batch([amqp(b"b"), amqp(b"c")], gzip=True)])
    client.publish(0, 2, [amqp(b"d")])
    leveret.restart()
    redis = connect_redis(leveret)
    entries = redis.xrange("amqp:s")
    assert [fields[b"body"] for _, fields in entries] == [b"a", b"b", b"c", b"d"]
    assert redis.xrange("amqp:s", entries[1][0], entries[1][0]) == entries[1:2]
    assert redis.xrevrange("amqp:s", entries[2][0], count=2) == [entries[2], entries[1]]
    put_shovel(leveret, src_queue="s", src_consumer_args={"x-stream-offset": 1})
    assert bodies(leveret.wait_for("out", 3)) == [b"b", b"c", b"d"]


def test_held_messages_of_a_batch_can_be_let_go_and_read_back(paging, dial):
    client = dial(paging)
    client.create("s")
    client.declare_publisher(0, "s")
    client.publish(0, 0, [amqp(b"%d" % number) for number in range(5)])
    channel = connect(paging).channel()
    channel.basic_qos(prefetch_count=3)
    deliveries = channel.consume("s", arguments={"x-stream-offset": 1})
    held = [next(deliveries) for _ in range(3)]
    paging.advance(1)
    channel.tx_select()
    channel.basic_ack(held[-1][0].delivery_tag, multiple=True)
    channel.tx_commit()
    assert next(deliveries)[2] == b"4"


@pytest.mark.parametrize(
    "limit",
    [{"max-length-bytes": "3000", "stream-max-segment-size-bytes": "1000"}, {"max-age": "1h"}],
)
def test_retention_removes_whole_batches_and_keeps_the_sequence(disk, dial, limit):
    client = dial(disk)
    client.create("s", limit)
    client.declare_publisher(0, "s", "me")
    for first in (0, 10, 20):
        disk.advance(7200)
        client.publish(0, first, [amqp(bytes(200))] * 10)
    disk.restart()
    client = dial(disk)
    assert Api(disk).get("queues/%2F/s")["messages"] == 10
    assert client.stats("s")[1]["first_chunk_id"] == 20
    assert client.query(wire.QUERY_SEQUENCE, "me", "s") == (wire.OK, 29)
    client.subscribe(0, "s", at_offset(3))
    assert list(client.receive(10)) == list(range(20, 30))
