"""Load in the manner of a job library: transactions and a script over four types of key."""

import itertools

from conformance.crash.keys import connect
from conformance.crash.ledger import AUDIT_LIMIT, Ledger, body_for, require

TAKE = """
local id = redis.call('ZPOPMIN', 'due')[1]
if not id then return nil end
redis.call('SADD', 'done', id)
redis.call('SET', 'result:' .. id, redis.call('HGET', 'bodies', id))
redis.call('HDEL', 'bodies', id)
redis.call('INCR', 'taken')
return id
"""
DATABASE = 1


class Values:
    def __init__(self, totals):
        self.totals, self.jobs, self.numbers = totals, Ledger(), itertools.count(1)

    def work(self, url):
        return [self.repeat(url, step) for step in (self.enqueue, self.take)]

    async def repeat(self, url, step):
        async with connect(url, DATABASE) as client:
            while True:
                await step(client)
                self.totals["redis"] += 1

    async def enqueue(self, client):
        self.jobs.sent.add(number := next(self.numbers))
        transaction = client.pipeline().hset("bodies", number, body_for(number))
        await transaction.zadd("due", {number: number}).execute()
        self.jobs.confirmed.add(number)

    async def take(self, client):
        if taken := await client.eval(TAKE, 0):
            self.jobs.committed.add(int(taken))

    async def audit(self, url):
        async with connect(url, DATABASE) as client:
            due = {int(each) for each in await client.zrange("due", 0, -1)}
            done = {int(each) for each in await client.smembers("done")}
            bodies = {int(each): body for each, body in (await client.hgetall("bodies")).items()}
            names = await client.keys("result:*")
            values = await client.mget(names) if names else []
            results = {int(name[7:]): body for name, body in zip(names, values, strict=True)}
            taken = int(await client.get("taken") or 0)
            require(due ^ bodies.keys(), "values: half a transaction, or half a script")
            require((done ^ results.keys()) | (due & done), "values: half a script")
            require([taken] * (taken != len(done)), "values: miscounted")
            require(
                [n for n, body in (bodies | results).items() if body != body_for(n)],
                "values: damaged",
            )
            require((due | done) - self.jobs.sent, "values: invented")
            require(self.jobs.confirmed - due - done, "values: confirmed, then lost")
            require(self.jobs.committed - done, "values: a script was undone")
            if len(due) + len(done) > AUDIT_LIMIT:
                await client.flushdb()
                self.jobs = Ledger()
