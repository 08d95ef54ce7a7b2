"""A request names a queue for its reply, and the reply carries the request's id."""

import asyncio
import os

import aio_pika

URL = os.environ.get("AMQP_URL", "amqp://guest:guest@localhost")


async def main():
    async with await aio_pika.connect(URL) as connection:
        channel = await connection.channel()

        async def square(request):
            async with request.process():
                answer = str(int(request.body) ** 2).encode()
                reply = aio_pika.Message(answer, correlation_id=request.correlation_id)
                await channel.default_exchange.publish(reply, request.reply_to)

        await (await channel.declare_queue("square", exclusive=True)).consume(square)

        replies = await channel.declare_queue(exclusive=True)
        request = aio_pika.Message(b"12", reply_to=replies.name, correlation_id="1")
        await channel.default_exchange.publish(request, "square")
        async with replies.iterator(no_ack=True) as messages:
            reply = await anext(messages)
            print(f"request {reply.correlation_id}: {reply.body.decode()}")


asyncio.run(main())
