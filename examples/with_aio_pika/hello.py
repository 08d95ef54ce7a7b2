"""Send one message to a queue, and receive it."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue("greetings", durable=True)
        await channel.default_exchange.publish(aio_pika.Message(b"Hello, Leveret"), "greetings")

        async with queue.iterator(no_ack=True) as messages:
            print((await anext(messages)).body.decode())


asyncio.run(main())
