"""A shovel inside the broker: the real pump between two local ends.

A link may repeat a message, which the ledger has no place for. So each delivery goes on under a
new number, and the ledger treats the ack of the old one as a confirm of the new.
"""

import asyncio
import contextlib
from functools import partial

from conformance.simulator import plan, promises
from leveret.core.base.message import Message, build_address
from leveret.core.base.properties import build_properties
from leveret.links.ends import LinkError
from leveret.links.local.end import LocalEnd
from leveret.links.pump import Flow, Pump
from leveret.links.running import run_to_end

PERSISTENT = build_properties({"delivery_mode": 2})


class Shovel:
    def __init__(self, world):
        self.world, self.luck, self.ledger = world, world.luck, world.ledger
        self._machine, self._task, self._ends, self._target = world.machine, None, [], None

    def __str__(self):
        return "shovel"

    def act(self):
        if self._task is None or self._task.done():
            self._start()
        elif self.luck.random() < 0.5:
            self.world.note(self, "is stopped")
            self._task.cancel()
        elif self.luck.random() < 0.5:
            self.world.note(self, "loses an end")
            self.luck.choice(self._ends).abort()

    def _start(self):
        source, name = (self.luck.choice(plan.relatives(family)) for family in "ab")
        self._target = self._machine.vhost.queues.get(name)
        # Such a queue would dead-letter one number each time that it is offered.
        if self._target and self._target.arguments.get("x-overflow") != "reject-publish-dlx":
            self.world.note(self, "starts from", source, "to", name)
            node = self._machine.node
            self._ends = [LocalEnd(node, "amqp://", "/", None, "", lambda: None) for _ in "st"]
            flow = Flow(source, prefetch=self.luck.choice([1, 5, 100]), tag="s", mandatory=True)
            flow.rewrite = partial(self._renumber, source)
            self._task = asyncio.create_task(self._run(flow))
            self._task.add_done_callback(partial(self._ended, self._ends))

    async def _run(self, flow):
        with contextlib.suppress(LinkError):
            pump = Pump(*[await end.open_line() for end in self._ends], flow)
            await pump.start()
            await run_to_end(pump)

    def _ended(self, ends, task):
        for end in ends:
            end.abort()
        if self._machine.is_on and not task.cancelled() and task.exception():
            self.ledger.complaints.append(task.exception())

    def _renumber(self, source, message, redelivered):
        old, (new, body) = plan.number_of(message.body), self.world.new_body()
        self.world.note(self, "takes", old, "as", new)
        self.ledger.shovelled[source, old] = partial(
            promises.confirm, self.ledger, self.world.disk, new
        )
        return Message(build_address("", self._target.name), PERSISTENT, body)

    def look(self):
        """Its target could be declared again, as the kind that it avoids."""
        if self._target is not None and self._target.deleted:
            self.drop()

    def drop(self):
        for end in self._ends:
            end.abort()
