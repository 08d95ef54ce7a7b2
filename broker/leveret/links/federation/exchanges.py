"""An exchange's link gets a copy of each message upstream that a binding here asks for."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from pamqp import commands

from leveret.core.base.clock import Timer
from leveret.core.base.exits import REFUSED
from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.core.routing.destination import Binding
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.matchers.upstream import MAX_HOPS, UpstreamMatcher
from leveret.core.vhost import Vhost
from leveret.links.asking import ask, exists
from leveret.links.ends import COMMAND_INVALID, PRECONDITION_FAILED, End, LinkError
from leveret.links.federation.hops import ExchangeStamper
from leveret.links.federation.link import Charter, FederationLink
from leveret.links.federation.mirror import Mirror
from leveret.links.federation.outpost import PURPOSE, Outpost, queue_name
from leveret.links.harbour import Harbour
from leveret.links.link import log
from leveret.links.pump import Flow, Pump
from leveret.links.uris import AmqpUri

# Nothing tells a link that an exchange has been deleted upstream, so it looks.
CHECK_MS = 30_000
DRAIN_POLL_SECONDS = 0.02
FORMER_UPSTREAM_SECONDS = 5


class Whereabouts(NamedTuple):
    """Of an outpost."""

    uris: Sequence[AmqpUri]
    queue: str

    def places(self) -> set[tuple[str, str]]:
        return {(uri.shown, self.queue) for uri in self.uris}


class ExchangeLink(FederationLink):
    def __init__(
        self, harbour: Harbour, vhost: Vhost, charter: Charter, exchange: Exchange
    ) -> None:
        super().__init__(harbour, vhost, charter)
        self.whereabouts: Whereabouts | None = None  # It passes to a link that replaces this one.
        self._exchange = exchange
        self._limits = Table.of({
            MAX_HOPS: self.upstream.max_hops, "x-downstream-name": charter.cluster_name,
            "x-downstream-vhost": vhost.name, **PURPOSE,
        })  # fmt: skip
        self._rule = UpstreamMatcher(self._limits)
        self._may_limit_inlet = True
        self._mirror: Mirror | None = None
        self._has_work = asyncio.Event()

    def binding_changed(self, binding: Binding, is_new: bool) -> None:
        if self._mirror is not None:
            self._mirror.note(binding, is_new)
            self._has_work.set()

    async def run(self) -> None:
        outpost = await self._reach_outpost()
        here = await self.connect_here()
        try:
            await self._ensure_origin(outpost.end)
            await self._ensure_queue(outpost, here)
            mirror = await self._switch_inlets(outpost)
            if await outpost.has_queue(outpost.spare):
                await self._empty_out(outpost, outpost.spare, here)
            await self._settle_at(outpost, here)
            pump = await self._pump_from(outpost.end, outpost.queue, here)
            self.mark_running()
            await self.run_pump(pump, partial(self._keep_bindings, outpost.end, mirror))
        finally:
            self._mirror = None

    async def clean_up(self) -> None:
        if self.upstream.cleans_up:
            outpost = await self._reach_outpost(self.whereabouts)
            await outpost.delete_inlets(*outpost.inlets)
            for name in (outpost.queue, outpost.spare):
                if self._exchange.deleted or self.vhost.closing:
                    await outpost.delete_queue(name)
                elif await outpost.has_queue(name):  # A slip in a policy must not cost a backlog.
                    await self._empty_out(outpost, name, await self.connect_here())

    async def _reach_outpost(self, known: Whereabouts | None = None) -> Outpost:
        if known is not None:
            return Outpost(await self.connect(known.uris), known.queue)
        end = await self.connect(self.upstream.uris)
        return Outpost(end, queue_name(self.charter, self.vhost.name, end.vhost))

    # Setting up. It can be cut short anywhere, and loses nothing.

    async def _ensure_origin(self, end: End) -> None:
        own, name = self._exchange, self.upstream.origin
        if not await exists(end, commands.Exchange.Declare, exchange=name):
            await ask(
                end, commands.Exchange.Declare, exchange=name, exchange_type=own.type,
                durable=own.durable, auto_delete=own.auto_delete, arguments=own.arguments,
            )  # fmt: skip

    async def _ensure_queue(self, outpost: Outpost, here: End) -> None:
        """One with other arguments is replaced, once its messages have come here."""
        arguments = self.upstream.queue_arguments
        try:
            await outpost.declare_queue(outpost.queue, arguments)
            return
        except LinkError as error:
            may_replace = error.code == PRECONDITION_FAILED and self.upstream.cleans_up
            if not (may_replace and await outpost.has_queue(outpost.queue)):
                raise
        if not await outpost.has_queue(outpost.spare):
            await outpost.declare_queue(outpost.spare, arguments)
        inlets = await outpost.present_inlets()
        for inlet in inlets:
            await outpost.lead(inlet, outpost.spare, instead_of=outpost.queue)
        await self._empty_out(outpost, outpost.queue, here)
        await outpost.declare_queue(outpost.queue, arguments)
        for inlet in inlets:
            await outpost.lead(inlet, outpost.queue, instead_of=outpost.spare)

    async def _switch_inlets(self, outpost: Outpost) -> Mirror:
        (first, second), present = outpost.inlets, await outpost.present_inlets()
        old, new = (second, first) if present == [second] else (first, second)
        if len(present) == 2:  # A switch was cut short, and either may lack bindings.
            await self._fill(outpost, old)
            await outpost.delete_inlets(new)
        try:
            await outpost.declare_inlet(new, self._limits if self._may_limit_inlet else None)
        except LinkError as error:
            if error.code == COMMAND_INVALID:  # So RabbitMQ 3 refuses a type, and hangs up.
                self._may_limit_inlet = False
            raise
        mirror = await self._fill(outpost, new)
        await outpost.delete_inlets(old)
        return mirror

    async def _fill(self, outpost: Outpost, inlet: str) -> Mirror:
        await outpost.lead(inlet, outpost.queue)
        own, vhost = self._exchange, self.vhost.name
        hop = {"cluster-name": self.charter.cluster_name, "vhost": vhost}
        hop["exchange"] = f"{vhost}:{own.name} {inlet[-1]}"
        line = await outpost.end.open_line()
        mirror = self._mirror = Mirror(own, self.upstream, line, inlet, Table.of(hop))
        await mirror.catch_up()
        return mirror

    async def _settle_at(self, outpost: Outpost, here: End) -> None:
        """New settings may have left an outpost behind."""
        before, now = self.whereabouts, Whereabouts(self.upstream.uris, outpost.queue)
        if before is None:
            if now.uris[0].host is not None and _are_namesakes(outpost.end, here):
                log.warning("%s: both ends have one cluster_name, as in a loop", self.title)
        elif before.places().isdisjoint(now.places()) and self.upstream.cleans_up:
            try:
                await self._give_up(before, outpost, here)
            except (LinkError, TimeoutError) as error:
                why = str(error) or "no answer"
                log.warning("%s may leave the queue %r behind: %r", self.title, before.queue, why)
        self.whereabouts = now

    async def _give_up(self, former: Whereabouts, current: Outpost, here: End) -> None:
        async with asyncio.timeout(FORMER_UPSTREAM_SECONDS):
            outpost = await self._reach_outpost(former)
        try:
            # Two addresses may lead to one place.
            if outpost.queue != current.queue or not _are_namesakes(outpost.end, current.end):
                await outpost.delete_inlets(*outpost.inlets)
                await self._empty_out(outpost, outpost.queue, here)
        finally:
            await outpost.end.close()

    async def _empty_out(self, outpost: Outpost, queue: str, here: End) -> None:
        """Move the messages of a queue that gets no more, and delete it."""
        counts = partial(ask, outpost.end, commands.Queue.Declare, queue=queue, passive=True)

        async def finish_when_empty(pump: Pump) -> None:
            while (await counts())[1]:
                await asyncio.sleep(DRAIN_POLL_SECONDS)
            pump.finish()

        if (await counts())[2]:
            raise outpost.end.error(f"the queue {queue!r} is to be replaced, but has a consumer")
        while (await counts())[1]:  # Again, for any that were on their way to it.
            pump = await self._pump_from(outpost.end, queue, here)
            await self.run_pump(pump, partial(finish_when_empty, pump))
            await pump.source.close()
            await pump.sink.close()
        await outpost.delete_queue(queue)

    # At work.

    async def _pump_from(self, there: End, queue: str, here: End) -> Pump:
        own, history, rule = self._exchange, self.vhost.history, self._rule
        trusts = self.upstream.trusts_user_id
        stamper = ExchangeStamper(own.name, there.shown, trusts, there.cluster_name, there.vhost)

        def rewrite(message: Message, redelivered: bool) -> Message | None:
            if why := rule.objection(message.properties):  # The inlet may be a plain fanout.
                detail = f"federation takes it no further: {why}"
                history.note(REFUSED, own.place, message.properties.ids, detail)
                return None
            return stamper.stamp(message, redelivered)

        return await self.start_pump(there, here, Flow(queue, rewrite=rewrite))

    async def _keep_bindings(self, end: End, mirror: Mirror) -> None:
        clock = self.harbour.node.clock
        timer, due = Timer(clock, self._has_work.set), clock.now() + CHECK_MS
        try:
            while True:
                self._has_work.clear()
                await mirror.catch_up()
                if clock.now() >= due:
                    due = clock.now() + CHECK_MS
                    for name in (self.upstream.origin, mirror.inlet):
                        await ask(end, commands.Exchange.Declare, exchange=name, passive=True)
                timer.fire_by(due)
                await self._has_work.wait()
        finally:
            timer.cancel()


def _are_namesakes(one: End, other: End) -> bool:
    return (one.cluster_name, one.vhost) == (other.cluster_name, other.vhost)
