"""In a topic binding, * stands for one word and # for any number."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = {"orders": "order.#", "payments": "*.paid"}
KEYS = ("order.paid", "order.item.added", "invoice.paid")


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel()
        exchange = await channel.declare_exchange("topics", "topic", auto_delete=True)
        queues = {}
        for name, key in SUBSCRIBERS.items():
            queues[name] = await channel.declare_queue(exclusive=True)
            await queues[name].bind(exchange, key)

        for key in KEYS:
            await exchange.publish(aio_pika.Message(key.encode()), key, mandatory=False)

        for name, queue in queues.items():
            while message := await queue.get(no_ack=True, fail=False):
                print(f"{name} got {message.body.decode()}")


asyncio.run(main())
