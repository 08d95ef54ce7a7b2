"""Runs three nodes under confirmed load, and breaks them and their database.

Nothing confirmed may be lost, no node may commit without the lease, and a confirm must come again
within 10 s of losing a node.
"""

import argparse
import asyncio
import contextlib
import itertools
import logging
import random
import signal
import time
from collections import defaultdict

import aio_pika

from conformance.cluster.postgres import Cable, Postgres
from conformance.crash.ledger import Ledger, require
from conformance.process import BrokerProcess, api

FAULTS = ("kill", "freeze", "freeze_in_user_change", "cut", "promote")
RECOVERY_SECONDS = 10
QUEUES = ("backlog", "consumed")
# The database itself notes, as each transaction commits, whether its node held the lease.
WITNESS = """
CREATE TABLE public.commits (node text, owner text);
CREATE FUNCTION public.witness() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO public.commits
    SELECT current_setting('application_name'), owner FROM leveret.leases WHERE scope = NEW.scope;
    RETURN NULL;
END $$;
CREATE CONSTRAINT TRIGGER witness AFTER INSERT OR UPDATE ON leveret.logs
    DEFERRABLE INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION public.witness();
"""


class Harness:
    def __init__(self, seed, cleanup):
        self.random, self.cleanup = random.Random(seed), cleanup
        self.ledgers, self.numbers = {name: Ledger() for name in QUEUES}, itertools.count()
        self.latest_confirmed_send = 0
        self.primary = self.add_server()
        self.standby = self.add_server(self.primary)
        self.primary.require_standby()
        self.cables = [Cable(self.primary.port) for _ in range(3)]
        self.nodes = [self.start_node(index) for index in range(3)]
        self.primary.execute(WITNESS)

    def add_server(self, standby_of=None):
        return self.cleanup.enter_context(contextlib.closing(Postgres(standby_of)))

    def start_node(self, index):
        url = self.primary.url(port=self.cables[index].port)
        node = BrokerProcess("--store", url, env={"RABBITMQ_NODENAME": f"node@{index}"})
        self.cleanup.callback(node.kill)
        return node

    def owner(self):
        [(name,)] = self.primary.execute(
            "SELECT name FROM leveret.leases JOIN leveret.nodes ON id = owner"
        )
        return int(name[-1])

    async def as_client(self, work, name):
        """Through any node, as behind a load balancer, and again whenever that fails."""
        while True:
            with contextlib.suppress(Exception):
                connection = await asyncio.wait_for(
                    aio_pika.connect(random.choice(self.nodes).url), 1
                )
                try:
                    channel = await asyncio.wait_for(connection.channel(), 1)
                    queue = await asyncio.wait_for(channel.declare_queue(name, durable=True), 1)
                    # In a task, since aio-pika reports a lost connection as a cancellation.
                    await asyncio.gather(work(queue), return_exceptions=True)
                finally:
                    await asyncio.wait_for(
                        asyncio.gather(connection.close(), return_exceptions=True), 0.2
                    )
            await asyncio.sleep(0.05)

    async def publish(self, queue):
        ledger, exchange = self.ledgers[queue.name], queue.channel.default_exchange

        async def one(number):
            ledger.sent.add(number)
            sent_at = time.monotonic()
            await exchange.publish(aio_pika.Message(b"%d" % number, delivery_mode=2), queue.name)
            ledger.confirmed.add(number)
            self.latest_confirmed_send = sent_at

        while True:
            await asyncio.wait_for(
                asyncio.gather(*(one(next(self.numbers)) for _ in range(5))), 1.5
            )
            await asyncio.sleep(0.02)

    async def consume(self, queue):
        arrived = asyncio.Queue()
        await asyncio.wait_for(queue.consume(arrived.put), 1)
        while True:
            message = await asyncio.wait_for(arrived.get(), 1.5)
            self.ledgers[queue.name].released.add(int(message.body))
            await message.ack()

    async def service(self):
        """Returns how long it was until something sent from now on was confirmed."""
        started = time.monotonic()
        async with asyncio.timeout(60):
            while self.latest_confirmed_send < started:
                await asyncio.sleep(0.01)
        return time.monotonic() - started

    async def kill(self, index):
        self.nodes[index].kill()
        seconds = await self.service()
        self.nodes[index] = await asyncio.to_thread(self.start_node, index)
        return seconds

    async def freeze(self, index):
        self.nodes[index].process.send_signal(signal.SIGSTOP)
        await asyncio.sleep(0.1)
        seconds = await self.service()
        self.nodes[index].process.send_signal(signal.SIGCONT)
        return seconds + 0.1

    async def freeze_in_user_change(self, index):
        """Another node stops with the lock on the users, and then the owner needs that lock."""

        def change_user(node):
            path, body = f"users/user-{next(self.numbers)}", b'{"password": "x", "tags": ""}'
            return asyncio.create_task(asyncio.to_thread(api, node, path, body, "PUT"))

        other = self.nodes[index - 1]
        with self.primary.holding("SELECT 1 FROM leveret.cluster FOR UPDATE"):
            interrupted = change_user(other)
            async with asyncio.timeout(60):
                while not await asyncio.to_thread(self.primary.has_waiter):
                    await asyncio.sleep(0.01)
            other.process.send_signal(signal.SIGSTOP)
        started, change = time.monotonic(), change_user(self.nodes[index])
        try:
            await asyncio.sleep(0.3)
            await self.service()
            await asyncio.wait_for(change, 60)
            return time.monotonic() - started
        finally:
            other.process.send_signal(signal.SIGCONT)
            await interrupted

    async def cut(self, index):
        self.cables[index].whole.clear()
        await asyncio.sleep(0.1)
        seconds = await self.service()
        self.cables[index].whole.set()
        return seconds + 0.1

    async def promote(self, index):
        def fail_over():
            self.primary.close()
            self.standby.promote()
            self.primary = self.standby
            for cable in self.cables:
                cable.target = self.primary.port
            self.primary.require_standby()
            self.standby = self.add_server(self.primary)

        started = time.monotonic()
        await asyncio.to_thread(fail_over)
        await self.service()
        return time.monotonic() - started

    async def audit(self):
        async with await aio_pika.connect(self.nodes[self.owner()].url) as connection:
            for name, ledger in self.ledgers.items():
                queue = await (await connection.channel()).declare_queue(name, durable=True)
                arrived = asyncio.Queue()
                await queue.consume(arrived.put)
                found = [
                    int((await arrived.get()).body)
                    for _ in range(queue.declaration_result.message_count)
                ]
                require(set(found) - ledger.sent, f"{name}: invented")
                require(
                    ledger.confirmed - ledger.released - set(found), f"{name}: confirmed, then lost"
                )
                require([len(found)] * (len(found) != len(set(found))), f"{name}: stored twice")
        commits = self.primary.execute("SELECT DISTINCT node, owner FROM public.commits")
        require([node for node, owner in commits if node != owner], "committed without the lease")
        require(["none"] * (not commits), "commits were witnessed")

    async def run(self, faults):
        clients = [self.as_client(self.publish, name) for name in QUEUES * 2]
        tasks = [
            asyncio.create_task(each)
            for each in [*clients, self.as_client(self.consume, "consumed")]
        ]
        recoveries = defaultdict(list)
        for fault in faults:
            await self.service()
            await asyncio.sleep(self.random.uniform(0.2, 1))
            recoveries[fault].append(await getattr(self, fault)(self.owner()))
        await self.service()
        while tasks := [task for task in tasks if task.cancel()]:
            await asyncio.wait(tasks, timeout=0.5)
        await self.audit()
        return recoveries


async def run(seed, count):
    """Returns each fault's recovery times, and how many messages were confirmed."""
    faults = list(itertools.islice(itertools.cycle(FAULTS), count))
    with contextlib.ExitStack() as cleanup:
        harness = Harness(seed, cleanup)
        harness.random.shuffle(faults)
        recoveries = await harness.run(faults)
    return recoveries, sum(len(ledger.confirmed) for ledger in harness.ledgers.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    logging.disable()  # The clients complain of every fault.
    recoveries, confirmed = asyncio.run(run(options.seed, options.faults))
    print(f"{options.faults} faults, {confirmed} confirmed messages: none lost")
    for fault, seconds in recoveries.items():
        print(f"{fault}: {len(seconds)} times, service back within {max(seconds):.1f} s")
    slow = [fault for fault in FAULTS[:-1] if max(recoveries[fault], default=0) > RECOVERY_SECONDS]
    require(slow, f"not back within {RECOVERY_SECONDS} s")


if __name__ == "__main__":
    main()
