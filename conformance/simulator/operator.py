"""What is done through the management API: moves, deletions, gets, policies, clearing a disk."""

import asyncio
import contextlib

from conformance.simulator import plan, promises
from conformance.simulator.plan import DELAYS, FANOUT, STREAM, WORK_QUEUES, number_of, require
from leveret.core.base import exits
from leveret.core.base.errors import BrokerError, InternalError, NotStored
from leveret.core.base.table import Table
from leveret.core.queues.policies import Policy
from leveret.core.queues.unacked import ACK, DISCARD, REQUEUE
from leveret.core.session import Session
from leveret.operations import messages
from leveret.operations.dropped import chosen, put_back
from leveret.operations.intake import take_in
from leveret.operations.removals import Deletion, Move
from leveret.operations.selection import Selection
from leveret.operations.waiting import stored

# For one reply from a disk that is full, but quick.
PATIENCE_SECONDS = 0.4
RECOVERY_SECONDS = 2


def _ending_in(digit):
    return Selection(text=f"{digit}>".encode())


class Operator:
    def __init__(self, world):
        self.world, self.luck, self.ledger = world, world.luck, world.ledger
        self._machine, self.vhost = world.machine, world.machine.vhost
        self.session = Session(self.vhost, None)
        self.tasks = {}

    def __str__(self):
        return "operator"

    def start(self, job):
        task = asyncio.create_task(self._attempt(job))
        self.tasks[task] = None
        task.add_done_callback(self.tasks.pop)

    async def _attempt(self, job):
        try:
            if self._machine.is_on:
                await job()
        except Exception as error:
            is_refusal = isinstance(error, BrokerError) and type(error) is not InternalError
            if not is_refusal:
                self.ledger.complaints.append(error)

    def declare_everything(self):
        session, declare = self.session, self.session.declare_exchange
        declare(FANOUT, "fanout", True, False, False, Table())
        delayed = Table.of({"x-delayed-type": "direct"})
        declare(DELAYS, "x-delayed-message", True, False, False, delayed)
        for name in [*WORK_QUEUES, STREAM]:
            if name not in self.vhost.queues:
                durable, arguments = plan.random_declaration(self.luck, name)
                self.world.note(self, "declares", name, durable, arguments)
                session.declare_queue(name, durable, False, False, Table.of(arguments))
        for name in plan.FANNED:
            session.bind(FANOUT, "queue", name, "", Table())
        session.bind(DELAYS, "queue", "a1", "a1", Table())

    def change_policy(self):
        name = self.luck.choice(WORK_QUEUES)
        policy = self.vhost.policies.by_name.get((False, name))
        if policy:
            del self.ledger.policies[name]
            self.vhost.policies.remove(policy)
        else:
            definition = self.ledger.policies[name] = plan.random_policy(self.luck, name)
            self.vhost.policies.put(Policy(name, f"^{name}$", definition))
        self.world.note(self, "sets the policy of", name, self.ledger.policies.get(name))
        self.vhost.apply_policies()

    async def publish(self):
        number, body = self.world.new_body()
        name = self.luck.choice(WORK_QUEUES)
        self.world.note(self, "publishes", number, "to", name)
        message = messages.compose("", name, body, {"delivery_mode": 2})
        _, ticket = messages.publish(self.session, message)
        await stored([ticket])
        promises.confirm(self.ledger, self.world.disk, number)

    async def take_in(self):
        """As an import does. It must stop at a full queue, and push nothing out."""
        queue = self.vhost.queue(self.luck.choice(WORK_QUEUES))
        bodies = dict(self.world.new_body() for _ in range(self.luck.choice([1, 5])))
        self.world.note(self, "imports", list(bodies), "into", queue.name)
        self.ledger.expected.update({number: [queue.name] for number in bodies})
        batch = [messages.compose("", "far", b, {"delivery_mode": 2}) for b in bodies.values()]
        trails = self.ledger.trails.values()
        before = sum(trail.count((exits.MAXLEN, queue.name)) for trail in trails)
        intake = take_in(self.session, queue, batch, "")
        after = sum(trail.count((exits.MAXLEN, queue.name)) for trail in trails)
        require(after == before, f"an import has pushed a message out of {queue.name}")
        await stored([intake.ticket])
        for number in list(bodies)[: intake.taken]:
            promises.confirm(self.ledger, self.world.disk, number)

    async def move(self):
        source, limit = self.luck.choice(WORK_QUEUES), self.luck.choice([None, None, 1, 7])
        target, digit = self.luck.choice([None, *plan.relatives(source)]), self._digit()
        self.world.note(self, "moves", limit, digit, "from", source, "to", target or "their home")
        job = Move(self.session, source, target, _ending_in(digit), limit, self.luck.random() < 0.1)
        await self._run(job, digit, exits.MOVED)

    async def delete(self):
        source, digit = self.luck.choice(WORK_QUEUES), self._digit()
        self.world.note(self, "deletes", digit, "from", source)
        job = Deletion(self.session, source, _ending_in(digit), 5, self.luck.random() < 0.1)
        await self._run(job, digit, exits.PURGED)

    def _digit(self):
        """The last digit of the numbers that are chosen, or nothing for all."""
        return self.luck.choice(["", str(self.luck.randrange(10))])

    async def _run(self, job, digit, reason):
        def remove_with_leave(copies):
            numbers = [] if job.dry_run else [number_of(each.message.body) for each in copies]
            name = job.source.name
            self.ledger.chosen = {(name, n): reason for n in numbers if str(n).endswith(digit)}
            try:
                return remove(copies)
            finally:
                self.ledger.chosen = {}

        remove, job.remove = job.remove, remove_with_leave
        await job.run()

    async def put_back(self):
        name = self.luck.choice(WORK_QUEUES)
        self.world.note(self, "puts back what was dropped from", name)
        casualties = await chosen(self.session, _ending_in(self._digit()), name)
        await put_back(self.session, casualties, self.luck.choice([None, name[0] + "0"]), False)

    async def get(self):
        outcome = self.luck.choice([ACK, REQUEUE, DISCARD])
        await self.take(self.luck.choice(WORK_QUEUES), self.luck.choice([1, 2, 20]), outcome)

    async def take(self, name, count, outcome):
        def show(entry, queue):
            number = number_of(entry.message.body)
            reason = {ACK: exits.CONSUMED, DISCARD: exits.REJECTED, REQUEUE: None}[outcome]
            self.ledger.permits[name, number, reason] += 1
            return number

        self.world.note(self, "gets", count, "from", name, "with outcome", outcome)
        return await messages.get(self.session, name, count, outcome, show)

    async def clear_full_disk(self):
        """The disk gets no larger. Each way out must answer, and together they must work."""
        for name in self.luck.sample(sorted(self.vhost.queues), len(self.vhost.queues)):
            queue = self.vhost.queues[name]
            with self._answering(f"emptying {name}"):
                await asyncio.wait_for(self._empty(queue), PATIENCE_SECONDS)
        self._permit(DELAYS, exits.DELETED)
        self.session.delete_exchange(DELAYS, False)
        for name in list(self.vhost.queues):
            if self.ledger.places[name]:
                self._permit(name, exits.DELETED)
                self.session.delete_queue(name, False, False)
        self.world.redis.start_afresh()
        self.vhost.flush_keys()
        await asyncio.sleep(RECOVERY_SECONDS)
        require(not self.vhost.journal.failing, "the disk is empty, yet the broker stays blocked")

    async def _empty(self, queue):
        is_plain = not queue.single_active and queue.settings.dead_letter_exchange is None
        if queue.name == STREAM:
            return
        if is_plain and self.luck.random() < 0.5:
            await self.take(queue.name, queue.ready, ACK)
        else:
            self._permit(queue.name, exits.PURGED)
            await stored([self.session.purge_queue(queue.name)[1]])

    def _permit(self, name, reason):
        self.world.note(self, "has", name, reason)
        self.ledger.permits[name, None, reason] += 1

    @contextlib.contextmanager
    def _answering(self, what):
        try:
            yield
        except (TimeoutError, NotStored):
            raise plan.Violation(f"on a full disk, {what} got no answer") from None
