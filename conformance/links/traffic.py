"""Confirmed publishing at one end of a link, and the count of what reaches the other."""

import asyncio
import contextlib
import itertools

import aio_pika

# Messages come in bursts, so that a link has many under way when a kill comes.
BURST = 300
PAUSE_SECONDS = 0.5
BROKEN = (OSError, TimeoutError, RuntimeError, aio_pika.exceptions.AMQPError)


def _body_for(number):
    return (b"%d " % number) * 40


class Traffic:
    def __init__(self, case):
        self.case = case
        self.confirmed, self.arrived = set(), set()
        self.repeats = self.damaged = 0
        self._numbers = itertools.count()

    async def publish(self, url):
        """Until the broker dies, or this is cancelled."""

        async def one(number):
            message = aio_pika.Message(_body_for(number), delivery_mode=2)
            with contextlib.suppress(*BROKEN):
                await exchange.publish(message, self.case.name, mandatory=False)
                self.confirmed.add(number)

        async with await aio_pika.connect(url) as connection:
            channel = await connection.channel()
            exchange = channel.default_exchange
            if self.case.exchange:
                exchange = await channel.get_exchange(self.case.exchange)
            while not channel.is_closed:
                await asyncio.gather(*map(one, itertools.islice(self._numbers, BURST)))
                await asyncio.sleep(PAUSE_SECONDS)

    async def collect(self, url, patience):
        """Only after the last kill, so that what arrives must have been kept through them all."""
        for _ in range(patience):
            try:
                await self._collect(url, patience)
                return
            except BROKEN as error:  # RabbitMQ listens before its quorum queues have recovered.
                cause = error
                await asyncio.sleep(1)
        print(f"{self.case.name} cannot be read: {cause}")

    async def _collect(self, url, patience):
        async with await aio_pika.connect(url) as connection:
            channel = await connection.channel()
            await channel.set_qos(prefetch_count=1000)
            inbox = asyncio.Queue()
            await (await channel.get_queue(self.case.name)).consume(inbox.put)
            owed = self.lost()
            with contextlib.suppress(TimeoutError):
                while True:
                    message = await asyncio.wait_for(inbox.get(), patience if owed else 1)
                    owed.discard(self._note(message.body))
                    await message.ack()

    def _note(self, body):
        number = int(body.partition(b" ")[0])
        self.damaged += body != _body_for(number)
        self.repeats += number in self.arrived
        self.arrived.add(number)
        return number

    def lost(self):
        return self.confirmed - self.arrived
