"""A headers exchange picks queues by all, or any, of a message's headers."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
SUBSCRIBERS = {
    "printer": {"x-match": "all", "format": "pdf", "kind": "invoice"},
    "archive": {"x-match": "any", "format": "pdf", "kind": "invoice"},
}


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel()
        exchange = await channel.declare_exchange("headers", "headers", auto_delete=True)
        queues = {}
        for name, wanted in SUBSCRIBERS.items():
            queues[name] = await channel.declare_queue(exclusive=True)
            await queues[name].bind(exchange, arguments=wanted)

        for kind in ("invoice", "report"):
            message = aio_pika.Message(kind.encode(), headers={"format": "pdf", "kind": kind})
            await exchange.publish(message, "")

        for name, queue in queues.items():
            while message := await queue.get(no_ack=True, fail=False):
                print(f"{name} got {message.body.decode()}")


asyncio.run(main())
