"""One shovel: it readies both sides, and runs a pump between them."""

from collections.abc import Callable
from functools import partial
from typing import cast

from pamqp.commands import Basic, Exchange, Queue

from leveret.core.base.table import Table
from leveret.links.amqp1.end import Amqp1End
from leveret.links.amqp1.greeting import open_sink, open_source
from leveret.links.asking import ask, exists
from leveret.links.ends import NOT_FOUND, PRECONDITION_FAILED, End, Line, LinkError
from leveret.links.harbour import Harbour
from leveret.links.link import FAILED, FINISHED, RUNNING, BrokerLink
from leveret.links.pump import NO_ACK, ON_CONFIRM, Flow, Pump, Rewrite
from leveret.links.running import run_to_end
from leveret.links.shovels.bookmark import Bookmark
from leveret.links.shovels.plan import QUEUE_LENGTH, ShovelPlan, Side
from leveret.links.shovels.rewriting import Annotator, Rewriter
from leveret.operations.entities import Json
from leveret.operations.intake import OFFSET_HEADER


class Shovel(BrokerLink):
    def __init__(
        self,
        harbour: Harbour,
        vhost: str | None,
        name: str,
        plan: ShovelPlan,
        on_done: Callable[[], None] | None = None,
    ) -> None:
        """A static one has no vhost. `on_done` is called when it has moved all that it was to."""
        title = f"shovel {name!r}" + ("" if vhost is None else f" in vhost {vhost!r}")
        super().__init__(harbour, f"Shovel {name}", title, plan.delay)
        self.vhost = vhost
        self.name = name
        self.type = "static" if vhost is None else "dynamic"
        self._plan = plan
        self._on_done = on_done
        self._pump: Pump | None = None
        self._forwarded = 0  # By earlier tries.
        self._bookmark = Bookmark(harbour.node.vhosts.get(vhost or ""), name, plan)

    async def run(self) -> None:
        plan = self._plan
        # The destination comes first, so that no message is taken that has nowhere to go.
        sink = await self._ready_sink()
        bookmark = self._bookmark
        bookmark.open()
        source, queue = await self._ready_source()
        flow = Flow(queue, plan.ack_mode, plan.prefetch, plan.consumer_arguments)
        flow.mandatory = self._is_mandatory()
        flow.rewrite = self._rewrite(source.end, sink.end)
        flow.on_trouble = self.note_trouble if plan.delay else None
        flow.replace_sink = partial(self._replace_sink, source.end)
        flow.limit = await self._limit(source, flow.queue)
        pump = self._pump = Pump(source, sink, flow)
        flow.on_ack = partial(bookmark.follow, pump)
        try:
            if bookmark.offset is not None and await self._reads_stream(source.end, queue):
                bookmark.resume(pump)
            await pump.start()
            self.mark_running()
            await run_to_end(pump)
        finally:
            self._pump = None
            self._forwarded += pump.forwarded
            bookmark.follow(pump)

    def _target_queue(self) -> str | None:
        target = self._plan.destination
        return target.key if target.exchange == "" else target.queue

    def _is_mandatory(self) -> bool:
        """A message of AMQP 1.0 may have no address of its own, and would then be dropped."""
        source, target = self._plan.source, self._plan.destination
        may_be_lost = source.address is not None and target.exchange is None
        return target.is_mandatory or may_be_lost or self._target_queue() is not None

    async def _ready_source(self) -> tuple[Line, str]:
        """With the queue to consume."""
        side = self._plan.source
        if side.address is not None:
            end, settled = await self._connect_amqp1(side), self._plan.ack_mode == NO_ACK
            return await open_source(end, side.address, settled, self._bookmark.offset), ""
        queue = side.queue  # "" stands for the one that was last declared.
        source = await self._ready(side, queue)
        if queue is None:
            queue, _, _ = await source.call(Queue.Declare, exclusive=True)
            await source.call(Queue.Bind, exchange=side.exchange, routing_key=side.key or "")
        return source, queue or ""

    async def _connect_amqp1(self, side: Side) -> Amqp1End:
        return cast("Amqp1End", await self.connect(side.uris))

    async def _ready_sink(self) -> Line:
        side = self._plan.destination
        if side.address is not None:
            settled = self._plan.ack_mode != ON_CONFIRM
            return await open_sink(await self._connect_amqp1(side), side.address, settled)
        sink = await self._ready(side, self._target_queue())
        await _require_exchange(sink.end, side.exchange)
        return sink

    async def _replace_sink(self, source: End) -> Line:
        await self.close_ends(but=source)
        await self.back_off()
        return await self._ready_sink()

    async def _reads_stream(self, end: End, queue: str) -> bool:
        """Over AMQP 1.0 there is no telling, and the offset goes in the attach."""
        return self._plan.source.address is None and await _is_stream(end, queue)

    async def _ready(self, side: Side, queue: str | None) -> Line:
        end = await self.connect(side.uris)
        line = await end.open_line()
        for method, fields in side.declarations:
            await line.call(method, **fields)
        if queue:
            await _ensure_queue(end, queue, side.queue_arguments if side.queue else None)
        return line

    async def _limit(self, source: Line, queue: str) -> int | None:
        wanted = self._plan.delete_after
        if wanted == QUEUE_LENGTH:
            _, length, _ = await source.call(Queue.Declare, queue=queue, passive=True)
            return int(length)
        return None if wanted is None else max(0, int(wanted) - self._bookmark.moved)

    def _rewrite(self, source: End, sink: End) -> Rewrite:
        plan, node, side = self._plan, self.harbour.node, self._plan.destination
        clock = node.clock if plan.adds_timestamp_header else None
        hop = {"shovelled-by": node.cluster_name(), "shovel-type": self.type}
        hop |= {"shovel-name": self.name}
        if side.address is not None:
            return Annotator(hop if plan.adds_forward_headers else None, clock).rewrite
        hop |= {"shovel-vhost": self.vhost} if self.vhost else {}
        hop |= {"src-uri": source.shown, "dest-uri": sink.shown}
        if self.vhost is not None:
            hop |= {key.replace("_", "-"): value for key, value in self._places().items()}
        exchange, key = (side.exchange, side.key) if side.queue is None else ("", side.queue)
        told = hop if plan.adds_forward_headers else None
        return Rewriter(exchange, key, plan.properties, told, clock).rewrite

    # Its status, under RabbitMQ's names.

    def state_changed(self) -> None:
        status = {"status": self.phase()} | ({"reason": self.error} if self.error else {})
        self._tell("status", status | (self._route() if self.state == RUNNING else {}))
        if self.state == FINISHED and self._on_done is not None:
            self._on_done()

    async def clean_up(self) -> None:
        self._tell("removed", {})

    def _tell(self, what: str, fields: Json) -> None:
        self.harbour.node.events.tell(f"shovel.worker.{what}", None, self._names() | fields)

    def phase(self) -> str:
        return "terminated" if self.state in (FAILED, FINISHED) else self.state

    def status(self) -> Json:
        pump = self._pump
        status = self._names() | self._route()
        status |= {
            "node": self.harbour.node.name,
            "timestamp": self.timestamp(),
            "type": self.type,
            "state": self.phase(),
            "forwarded": self._forwarded + (0 if pump is None else pump.forwarded),
        }
        reason = "it has moved all that it was to" if self.state == FINISHED else self.error
        if pump is not None and self.state == RUNNING:
            reason = pump.hindrance() or ""
            blocked = "running" if not reason else "flow" if pump.is_refused else "blocked"
            is_limited = pump.flow.limit is not None
            status |= {
                "state": blocked,
                "blocked_status": blocked,
                "pending": pump.pending(),
                "remaining": pump.remaining + pump.pending() if is_limited else "unlimited",
                "remaining_unacked": pump.remaining if is_limited else "unlimited",
            }
        return status | ({"reason": reason} if reason else {})

    def _names(self) -> Json:
        return {"name": self.name} | ({} if self.vhost is None else {"vhost": self.vhost})

    def _route(self) -> Json:
        source, destination, pump = self._plan.source, self._plan.destination, self._pump
        return self._places() | {
            "src_uri": source.uris[0].shown if pump is None else pump.source.end.shown,
            "src_protocol": source.protocol,
            "dest_uri": destination.uris[0].shown if pump is None else pump.sink.end.shown,
            "dest_protocol": destination.protocol,
        }

    def _places(self) -> dict[str, str]:
        source, destination = self._plan.source, self._plan.destination
        places = {
            "src_address": source.address,
            "dest_address": destination.address,
            "src_queue": source.queue,
            "src_exchange": source.exchange,
            "src_exchange_key": None if source.exchange is None else source.key or "",
            "dest_exchange": destination.exchange,
            "dest_exchange_key": destination.key,
            "dest_queue": destination.queue,
        }
        return {name: value for name, value in places.items() if value is not None}


async def _ensure_queue(end: End, name: str, arguments: Table | None) -> None:
    """One that exists is taken as it is, whatever its arguments."""
    if arguments is None:
        await ask(end, Queue.Declare, queue=name, passive=True)
    elif not await exists(end, Queue.Declare, queue=name):
        await ask(end, Queue.Declare, queue=name, durable=True, arguments=arguments)


async def _is_stream(end: End, name: str) -> bool:
    """A message in any queue may have an offset in its headers, but only a stream takes one."""
    line = await end.open_line()
    try:
        await line.call(Basic.Qos, prefetch_count=1)
        await line.call(Basic.Consume, queue=name, arguments=Table.of({OFFSET_HEADER: "next"}))
    except LinkError as error:
        if error.code != PRECONDITION_FAILED:
            raise
        return False
    await line.close()
    return True


async def _require_exchange(end: End, name: str | None) -> None:
    """To find out by publishing would use up one of the message's tries in a quorum queue."""
    try:
        if name:
            await ask(end, Exchange.Declare, exchange=name, passive=True)
    except LinkError as error:
        if error.code == NOT_FOUND:  # A user who may publish there need not be allowed to ask.
            raise
