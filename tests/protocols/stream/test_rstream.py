"""RabbitMQ's own Python client."""

import asyncio

import pytest
from rstream import (
    AMQPMessage,
    CompressionType,
    Consumer,
    ConsumerOffsetSpecification,
    OffsetType,
    Producer,
    Properties,
    RouteType,
    SuperStreamCreationOption,
    SuperStreamProducer,
    amqp_decoder,
)

from tests.helpers import bodies


@pytest.fixture
def login(leveret):
    return {
        "host": "127.0.0.1",
        "port": leveret.stream_port,
        "username": "guest",
        "password": "guest",
    }


async def test_batches_come_back_in_order_and_an_offset_is_kept(leveret, login):
    sent = [AMQPMessage(body=b"%d" % number) for number in range(30)]
    async with Producer(**login) as producer, Consumer(**login) as consumer:
        await producer.create_stream("s", {"max-age": "1h"})
        await producer.send_batch("s", sent[:10])
        await producer.send_sub_entry("s", sent[10:20], CompressionType.Gzip)
        await producer.send_sub_entry("s", sent[20:], CompressionType.No)
        arrived = asyncio.Queue()
        await consumer.subscribe(
            "s",
            lambda message, context: arrived.put_nowait((context.offset, message.body)),
            decoder=amqp_decoder,
            offset_specification=ConsumerOffsetSpecification(OffsetType.OFFSET, 5),
        )
        found = [await arrived.get() for _ in range(25)]
        assert found == [(number, b"%d" % number) for number in range(5, 30)]
        await consumer.store_offset("s", "me", 29)
        assert await consumer.query_offset("s", "me") == 29
    assert bodies(leveret.peek("s")) == [each.body for each in sent]


async def test_properties_reach_the_test_kit(leveret, login):
    async with Producer(**login) as producer:
        await producer.create_stream("s")
        properties = Properties(message_id="m1", content_type="text/plain")
        message = AMQPMessage(body=b"hi", properties=properties, application_properties={"n": 1})
        await producer.send_wait("s", message)
    [seen] = leveret.published
    assert (seen.body, seen.message_id, seen.headers) == (b"hi", "m1", {"n": 1})
    assert (seen.routing_key, seen.fate) == ("s", "s: stored")
    assert leveret.peek("s")[0].headers == {"n": 1, "x-stream-offset": 0}


async def test_super_stream_routes_by_key(leveret, login):
    async def key_of(message):
        return message.application_properties["region"]

    option = SuperStreamCreationOption(n_partitions=0, binding_keys=["eu", "us"])
    async with SuperStreamProducer(
        **login,
        super_stream="orders",
        super_stream_creation_option=option,
        routing=RouteType.Key,
        routing_extractor=key_of,
    ) as producer:
        confirmed = asyncio.Event()
        message = AMQPMessage(body=b"one", application_properties={"region": "us"})
        await producer.send(message, on_publish_confirm=lambda status: confirmed.set())
        await confirmed.wait()
    assert (leveret.peek("orders-eu"), bodies(leveret.peek("orders-us"))) == ([], [b"one"])
