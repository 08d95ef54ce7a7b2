"""A fanout exchange gives every subscriber a copy."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = ("screen", "archive")


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel()
        exchange = await channel.declare_exchange("publish_subscribe", "fanout", auto_delete=True)
        queues = {}
        for name in SUBSCRIBERS:
            queues[name] = await channel.declare_queue(exclusive=True)
            await queues[name].bind(exchange)

        await exchange.publish(aio_pika.Message(b"started"), "")

        for name, queue in queues.items():
            while message := await queue.get(no_ack=True, fail=False):
                print(f"{name} got {message.body.decode()}")


asyncio.run(main())
