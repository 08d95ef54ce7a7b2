"""Workers take one job at a time. When one dies, its job goes to another."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel()
        queue = await channel.declare_queue("jobs", durable=True)
        for job in (b"resize", b"encode"):
            await channel.default_exchange.publish(aio_pika.Message(job, delivery_mode=2), "jobs")

        async with connection.channel() as doomed:
            message = await (await doomed.get_queue("jobs")).get()
            print(f"first worker dies during {message.body.decode()}")

        await channel.set_qos(prefetch_count=1)
        async with queue.iterator() as messages:
            for _ in range(2):
                async with (await anext(messages)).process() as job:
                    print(f"second worker does {job.body.decode()}, redelivered={job.redelivered}")


asyncio.run(main())
