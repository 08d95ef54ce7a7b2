"""With confirms, the broker says of each message whether it took it."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")
ROOM_FOR_ONE = {"x-max-length": 1, "x-overflow": "reject-publish"}


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel(on_return_raises=True)
        await channel.declare_queue("slot", exclusive=True, arguments=ROOM_FOR_ONE)
        for queue in ("slot", "slot", "nowhere"):
            try:
                await channel.default_exchange.publish(aio_pika.Message(b"work"), queue)
                print(f"{queue}: confirmed")
            except aio_pika.exceptions.PublishError:
                print(f"{queue}: returned")
            except aio_pika.exceptions.DeliveryError:
                print(f"{queue}: refused")


asyncio.run(main())
