"""A queue's link takes messages from the upstream only while a consumer here waits for them."""

from pamqp import commands

from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.core.queues.work import WorkQueue
from leveret.core.vhost import Vhost
from leveret.links.asking import ask, exists
from leveret.links.federation.hops import QueueStamper
from leveret.links.federation.link import Charter, FederationLink
from leveret.links.harbour import Harbour
from leveret.links.pump import Flow

# The upstream serves its own consumers first, and does not take this one for hunger of its own.
LOW_PRIORITY = {"x-priority": -1}


class QueueLink(FederationLink):
    def __init__(self, harbour: Harbour, vhost: Vhost, charter: Charter, queue: WorkQueue) -> None:
        super().__init__(harbour, vhost, charter)
        self._queue = queue

    async def run(self) -> None:
        queue, upstream = self._queue, self.upstream
        there = await self.connect(upstream.uris)
        if not await exists(there, commands.Queue.Declare, queue=upstream.origin):
            await ask(
                there, commands.Queue.Declare, queue=upstream.origin, durable=queue.durable,
                auto_delete=queue.auto_delete, arguments=queue.arguments,
            )  # fmt: skip
        stamper = QueueStamper(queue.name, there.shown, upstream.trusts_user_id)

        def rewrite(message: Message, redelivered: bool) -> Message:
            if queue.ready:  # At once, since the acks of these would let as many more come.
                pump.pause()
            return stamper.stamp(message, redelivered)

        flow = Flow(upstream.origin, arguments=Table.of(LOW_PRIORITY), tag=upstream.consumer_tag)
        flow.mandatory, flow.rewrite = True, rewrite
        pump = await self.start_pump(there, await self.connect_here(), flow, paused=True)
        self.mark_running()
        self.follow_hunger()
        await self.run_pump(pump)

    def follow_hunger(self) -> None:
        if self.pump is not None:
            if self._queue.is_hungry():
                self.pump.resume()
            else:
                self.pump.pause()
