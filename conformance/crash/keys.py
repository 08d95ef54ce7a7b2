"""Load on a Redis list and a consumer group, and their audit."""

import itertools

import redis.asyncio
from redis.backoff import NoBackoff

from conformance.crash.ledger import AUDIT_LIMIT, Ledger, body_for, require


def connect(url, database=0):
    # A command that was sent again after a kill would be a second, invented one.
    return redis.asyncio.from_url(url, db=database, retry=redis.asyncio.retry.Retry(NoBackoff(), 0))


def item_for(number):
    return b"%d " % number + body_for(number)


def number_in(item):
    number = int(item.partition(b" ")[0])
    require([number] * (item != item_for(number)), "damaged")
    return number


class Keys:
    def __init__(self, luck, totals):
        self.random, self.totals = luck, totals
        self.jobs, self.events = Ledger(), Ledger()
        self.numbers = itertools.count(1)

    def work(self, url):
        return [self.repeat(url, step) for step in (self.push, self.move, self.add, self.read)]

    async def repeat(self, url, step):
        async with connect(url) as client:
            while True:
                await step(client)
                self.totals["redis"] += 1

    async def push(self, client):
        numbers = [next(self.numbers) for _ in range(self.random.randint(1, 4))]
        self.jobs.sent.update(numbers)
        await client.lpush("jobs", *map(item_for, numbers))
        self.jobs.confirmed.update(numbers)

    async def move(self, client):
        item = await client.blmove("jobs", "doing", 0, "RIGHT", "LEFT")
        self.jobs.delivered.add(number := number_in(item))
        if self.random.random() < 0.9:
            self.jobs.released.add(number)
            await client.lrem("doing", 1, item)
            self.jobs.committed.add(number)

    async def add(self, client):
        self.events.sent.add(number := next(self.numbers))
        await client.xadd("events", {"item": item_for(number)}, id=f"{number}-0")
        self.events.confirmed.add(number)

    async def read(self, client):
        [(_, entries)] = await client.xreadgroup("g", "worker", {"events": ">"}, count=3, block=0)
        self.events.delivered.update(number_in(fields[b"item"]) for _, fields in entries)
        for entry_id, fields in entries:
            if self.random.random() < 0.9:
                self.events.released.add(number := number_in(fields[b"item"]))
                await client.xack("events", "g", entry_id)
                self.events.committed.add(number)

    async def audit(self, url):
        async with connect(url) as client:
            if not self.events.sent and not await client.exists("events"):
                await client.xgroup_create("events", "g", mkstream=True)
            if await self.audit_list(client) + await self.audit_group(client) > AUDIT_LIMIT:
                await client.flushdb()
                await client.xgroup_create("events", "g", mkstream=True)
                self.jobs, self.events = Ledger(), Ledger()

    async def audit_list(self, client):
        ledger = self.jobs
        waiting, doing = [
            [*map(number_in, await client.lrange(key, 0, -1))] for key in ("jobs", "doing")
        ]
        present = set(waiting + doing)
        require(
            [b for a, b in itertools.pairwise(waiting + doing) if a <= b],
            "list: out of order, or twice",
        )
        require(present - ledger.sent, "list: invented")
        require(ledger.confirmed - ledger.released - present, "list: confirmed, then lost")
        require(ledger.delivered & set(waiting), "list: a move was undone")
        require(ledger.committed & present, "list: a removal was undone")
        ledger.confirmed |= present
        return len(present)

    async def audit_group(self, client):
        ledger = self.events
        present = {number_in(fields[b"item"]) for _, fields in await client.xrange("events")}
        rows = await client.xpending_range("events", "g", "-", "+", 10**6)
        pending = {int(row["message_id"].partition(b"-")[0]) for row in rows}
        [group] = await client.xinfo_groups("events")
        last = int(group["last-delivered-id"].partition(b"-")[0])
        handed_out = {number for number in present if number <= last}
        require(present - ledger.sent, "stream: invented")
        require(ledger.confirmed - present, "stream: confirmed, then lost")
        require(ledger.delivered - handed_out, "group: a delivery was undone")
        require(handed_out - ledger.released - pending, "group: delivered, but not pending")
        require(pending & ledger.committed, "group: an ack was undone")
        require(pending - handed_out, "group: pending, but never delivered")
        return len(present)
