"""One seed's story: several lives of a broker on one disk, each a series of random steps."""

import asyncio
import contextlib
import itertools
import logging
import random
import tempfile
from pathlib import Path
from unittest import mock

from conformance.simulator import audit, history, promises
from conformance.simulator.amqp import AmqpClient, Channel
from conformance.simulator.amqp1 import Amqp1Client
from conformance.simulator.devices import DeviceWorld
from conformance.simulator.disk import Disk
from conformance.simulator.hunger import Hunger
from conformance.simulator.keys import RedisClient
from conformance.simulator.ledger import Ledger
from conformance.simulator.machine import Machine, VirtualLoop
from conformance.simulator.operator import Operator
from conformance.simulator.plan import WORK_QUEUES, Violation, body_of, require
from conformance.simulator.shovel import Shovel
from conformance.simulator.stomp import StompClient
from conformance.simulator.stream import BatchClient

LIVES = 3
CLIENTS = 3
START = 1_800_000_000_000
SLOWEST_SECONDS = 4
# Long enough for the slowest disk to finish what it has begun.
HEALING_SECONDS = 2 * SLOWEST_SECONDS + 1
REQUESTS = {
    Channel.publish: 22, Channel.settle: 22, Channel.consume: 5, Channel.get: 6, Channel.commit: 9,
    Channel.roll_back: 1, Channel.cancel: 3, Channel.close: 3, Channel.declare: 2,
    Channel.purge: 1, Channel.delete: 0.5,
}  # fmt: skip


class World:
    def __init__(self, seed, folder):
        self.luck = luck = random.Random(seed)
        self.story = []
        self.bodies = []
        self.ledger = Ledger()
        self.disk = Disk(luck, folder if luck.random() < 0.1 else None)
        self.redis = RedisClient(self)
        self._time, self._is_exact = START, True
        # Each seed favours some steps, so that rare states come up often in a few of them.
        self._requests = {each: w * luck.choice([0.3, 1, 3]) for each, w in REQUESTS.items()}
        steps = {
            self._request: 70, self.redis.act: 14, self._operate: 10, self._change_policy: 1.5,
            self._drop_connection: 1, self._declare_everything: 1, self._change_disk: 3,
            self._let_time_pass: 3, self._audit: 0.7, self._clear_disk: 2, self._shovel: 2,
        }  # fmt: skip
        if seed % 4 == 3:  # In every seed, it would thin out the other steps.
            steps[self._request_over_amqp1] = 50
        if seed % 8 == 5:
            steps[self._request_in_batches] = 25
        if seed % 8 == 2:
            steps[self._request_over_stomp] = 70
        self._steps = {each: weight * luck.choice([0.3, 1, 3]) for each, weight in steps.items()}

    def note(self, *words):
        self.story.append((self.machine.clock.now() - START, *words))

    def new_body(self):
        number = len(self.bodies)
        self.bodies.append(body_of(number, self.luck.choice([12, 12, 700, 6000, 9000])))
        return number, self.bodies[-1]

    def run(self):
        for life in range(LIVES + 1):
            runner = asyncio.Runner(loop_factory=lambda: VirtualLoop(self._between_turns))
            with contextlib.closing(self.disk), runner:
                runner.get_loop().set_exception_handler(self._on_loop_error)
                try:
                    runner.run(self._live(self.luck.choice([30, 150, 300]) * (life < LIVES)))
                finally:
                    self._raise_first_complaint()  # Whatever failed after it may be its effect.

    def _between_turns(self):
        try:
            if self.ledger.vhost is not None:
                self.ledger.check_between_events()
        except Violation as complaint:
            self.ledger.complaints.append(complaint)

    def _raise_first_complaint(self):
        self._between_turns()
        if self.ledger.complaints:
            raise self.ledger.complaints[0] from None

    def _on_loop_error(self, loop, context):
        if self.ledger.vhost is not None:
            self.ledger.complaints.append(context.get("exception") or Exception(context["message"]))

    async def _live(self, steps):
        await self._recover()
        for _ in range(steps):
            [step] = self.luck.choices(list(self._steps), list(self._steps.values()))
            self.shovel.look()
            self.hunger.watch()
            if outcome := step():
                await outcome
            for _ in range(self.luck.choice([0, 1, 1, 4, 12])):
                await asyncio.sleep(0)
            self._raise_first_complaint()
            audit.check_counters(self.ledger)
        history.check(self.ledger, self.luck)
        if steps == 0 or self.luck.random() < 0.25:
            await self._audit()
        if self.luck.random() < 0.3:
            self.note("the broker stops")
            for task in self.operator.tasks:
                task.cancel()
            await asyncio.sleep(0)
            self._is_exact = await self.machine.stop()
        else:
            self.note("the broker crashes")
            self._is_exact = not self.machine.vhost.journal.pending()
        self._time = self.machine.clock.now() + self.luck.choice([0, 10_000])
        self._between_turns()
        self.ledger.vhost, self.disk.is_plugged_in, self.machine.is_on = None, False, False
        self.disk.heal()

    async def _recover(self):
        ledger, self.machine = self.ledger, Machine()
        await self.machine.boot(
            self.disk, ledger, self._time, self.luck.choice([0, 3000, 30_000, 10**6])
        )
        vhost = self.machine.vhost
        self.redis.reconcile(self.redis.contents())
        promises.reconcile(ledger, self.disk, is_exact=self._is_exact)
        policies = {each.name: each.definition for each in vhost.policies.by_name.values()}
        require(policies == ledger.policies or not self._is_exact, "the policies have changed")
        ledger.vhost, ledger.policies = vhost, policies
        audit.check_counters(ledger)
        self.clients, self.operator, self.shovel = [], Operator(self), Shovel(self)
        self.hunger = Hunger(vhost)
        self.operator.declare_everything()
        self.redis.connect()

    # Steps.

    def _request(self):
        channel = self._client(AmqpClient, CLIENTS).channel()
        if not channel.is_closing:
            self.luck.choices(list(self._requests), list(self._requests.values()))[0](channel)

    def _request_over_amqp1(self):
        self._client(Amqp1Client, 1).act()

    def _request_over_stomp(self):
        self._client(StompClient, 2).act()

    def _request_in_batches(self):
        self._client(BatchClient, 1).act()

    def _client(self, kind, wanted):
        self.clients = [client for client in self.clients if client.is_open]
        if sum(isinstance(client, kind) for client in self.clients) < wanted:
            self.clients.append(kind(self))
        return self.luck.choice([client for client in self.clients if isinstance(client, kind)])

    def _drop_connection(self):
        if self.clients:
            self.note("a connection is cut")
            self.luck.choice(self.clients).drop()

    def _operate(self):
        operator = self.operator
        others = [operator.get, operator.publish, operator.delete, operator.put_back]
        others.append(operator.take_in)
        operator.start(self.luck.choice([operator.move] * 3 + others))

    def _shovel(self):
        self.shovel.act()

    def _change_policy(self):
        self.operator.change_policy()

    def _declare_everything(self):
        self.operator.declare_everything()

    def _change_disk(self):
        disk, luck = self.disk, self.luck
        disk.heal()
        disk.slowness = luck.choice([0, 0, 0, 0.001, 0.3, SLOWEST_SECONDS])
        disk.failure_rate = luck.choice([0, 0, 0, 0.3, 1])
        if luck.random() < 0.4:
            disk.fill_up(luck.choice([20_000, 60_000]))
        self.note("the disk", disk.slowness, disk.failure_rate, disk.capacity)

    async def _let_time_pass(self):
        await asyncio.sleep(self.luck.choice([0.001, 0.06, 0.6, 3, 25]))

    async def _audit(self):
        self.note("the disk heals, for an audit")
        self.disk.heal()
        await asyncio.sleep(HEALING_SECONDS)
        await self.machine.come_to_rest()
        self.hunger.check_at_rest()
        await audit.check_at_rest(self)
        await audit.check_peek_against_delivery(self, self.luck.choice(WORK_QUEUES))

    async def _clear_disk(self):
        # A batch that is in doubt can only be tried again as it is.
        if self.disk.is_in_doubt or not (self.disk.capacity and self.machine.vhost.journal.failing):
            return
        self.note("the disk is to be cleared")
        self.disk.slowness = self.disk.failure_rate = 0
        for client in [*self.clients, self.shovel]:
            client.drop()
        await asyncio.sleep(HEALING_SECONDS)
        self.ledger.tally["full disks cleared"] += 1
        await self.operator.clear_full_disk()
        self.redis.connect()
        self.operator.declare_everything()


class _Alarm(logging.Handler):
    def __init__(self, complaints):
        super().__init__()
        self._complaints = complaints

    def emit(self, record):
        if record.exc_info:
            self._complaints.append(record.exc_info[1])


@contextlib.contextmanager
def simulation(seed, is_mqtt=False):
    """A world to `run`. The time by which a client's turn ends is made up too, and so are ids."""
    ticks, log = itertools.count(step=0.004), logging.getLogger("leveret")
    with tempfile.TemporaryDirectory() as folder:
        world = DeviceWorld(seed) if is_mqtt else World(seed, Path(folder))
        with (
            mock.patch("leveret.net.pacing.perf_counter", ticks.__next__),
            mock.patch("secrets.randbits", random.Random(seed).getrandbits),
            mock.patch.object(log, "handlers", [_Alarm(world.ledger.complaints)]),
            mock.patch.object(log, "propagate", False),
        ):
            yield world
