"""aio-pika's robust connection brings its consumer back by itself."""

import asyncio

import aio_pika
import pytest


@pytest.mark.parametrize("fault", ["drop_connections", "restart"])
async def test_the_consumer_carries_on(leveret, fault):
    received, reconnected = asyncio.Queue(), asyncio.Event()
    async with await aio_pika.connect_robust(
        f"{leveret.url}?reconnect_interval=0.01"
    ) as connection:
        connection.reconnect_callbacks.add(lambda _: reconnected.set())
        channel = await connection.channel()
        queue = await channel.declare_queue("events", durable=True)
        await queue.consume(received.put)

        getattr(leveret, fault)()
        leveret.publish("", "events", "sent while it was away")

        message = await asyncio.wait_for(received.get(), 10)
        assert message.body == b"sent while it was away"
        await reconnected.wait()
        await message.ack()
        await leveret.wait_until_idle_async()
