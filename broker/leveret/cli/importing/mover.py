"""Moves one queue's messages, or copies one stream's."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from functools import partial

from pamqp.commands import Basic

from leveret.cli.importing.definitions import Copier
from leveret.cli.importing.inlet import FULL, REFUSED, Inlet
from leveret.cli.importing.source import Depth, OldBroker, depth_of, queue_name
from leveret.cli.importing.tails import end_of
from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.links.ends import Line, LinkError, Reply
from leveret.links.pump import Flow, Pump
from leveret.links.running import run_to_end
from leveret.operations.entities import Json
from leveret.operations.intake import OFFSET_HEADER

BACKLOGS_AT_ONCE = 8
PREFETCH_BYTES = 4 * 1024 * 1024
BRIEF_SECONDS, LOOK_SECONDS, IDLE_SECONDS = 0.005, 0.1, 0.5
STALL_SECONDS = 3
LAST_BATCH_SECONDS = 10
CONSUMER_TAG = "leveret import"
TAKEN = "another consumer has it to itself"
# Below any client's, which also keeps a federated queue from pulling more for the import's sake.
PRIORITY = -1000


@dataclass
class Workshop:
    """What all movers share."""

    source: OldBroker
    copier: Copier
    origin: str
    follow: bool
    on_moved: Callable[[int], None]
    stopping: asyncio.Event = field(default_factory=asyncio.Event)
    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(BACKLOGS_AT_ONCE))


class Mover:
    def __init__(self, shop: Workshop, definition: Json, listed: Json) -> None:
        self.name = queue_name(definition)
        self.definition = definition
        self.moved = 0
        self.offset: int | None = None  # The next of a stream's, once that is known.
        self.has_caught_up = False
        self.is_over = False  # It is not to be tried again.
        self.trouble: str | None = None
        self._shop = shop
        self._is_fetched = False
        usual_size = (listed.get("message_bytes") or 0) // (listed.get("messages") or 1)
        # In coarse steps: a quorum queue keeps its order only if all that came back goes out again.
        self._prefetch = next((n for n in (500, 50) if n * usual_size <= PREFETCH_BYTES), 5)

    @property
    def is_stream(self) -> bool:
        return (self.definition["arguments"] or {}).get("x-queue-type") == "stream"

    async def attempt(self) -> None:
        shop = self._shop
        inlet = Inlet(shop.copier, self.name, shop.origin, self._count)
        try:
            async with AsyncExitStack() as turn:
                await turn.enter_async_context(shop.turns)
                if not shop.stopping.is_set():
                    await self._move(inlet, turn)
        except LinkError as error:
            self.trouble = str(error)
            is_for_good = error.code == REFUSED and inlet.failure is error
            self.is_over |= is_for_good or (400 <= error.code < 500 and not shop.follow)
        finally:
            inlet.let_go()
            self.offset = inlet.state.get("offset", self.offset)

    def _count(self, taken: int) -> None:
        self.moved += taken
        self._shop.on_moved(taken)

    async def _move(self, inlet: Inlet, turn: AsyncExitStack) -> None:
        shop = self._shop
        await inlet.offer([])
        if self.is_stream != (inlet.state["offset"] is not None):
            raise LinkError("only one of the two queues of that name is a stream", REFUSED)
        if self.is_stream:
            goal = await end_of(shop.source, self.name, inlet.state["offset"])
        async with shop.source.line(self.name.vhost) as line:
            if not self.is_stream:
                ready, consumers = await depth_of(line, self.name.name)
                goal = self.moved + ready
                # As its only consumer, the import would take it along with all that it holds.
                # Beside others, it can only put off that end.
                self._is_fetched = self.definition["auto_delete"] and not consumers
            if self._has_reached(goal, inlet) and not shop.follow:
                self.has_caught_up = self.is_over = True
                self.trouble = None
                return
            if inlet.state["is_full"]:
                raise LinkError(FULL, REFUSED)
            pump = Pump(line, inlet, self._flow(inlet))
            await pump.start(paused=self._is_fetched)
            running = asyncio.create_task(run_to_end(pump))
            try:
                await self._catch_up(pump, inlet, running, goal)
                self.has_caught_up = not (running.done() or shop.stopping.is_set())
                await turn.aclose()
                if shop.follow:
                    await self._follow(pump, inlet, running)
            finally:
                await self._finish(pump, inlet, running)
            self.is_over = not shop.follow

    def _flow(self, inlet: Inlet) -> Flow:
        start = {OFFSET_HEADER: inlet.state["offset"] or "first"}
        arguments = Table.of(start if self.is_stream else {"x-priority": PRIORITY})
        return Flow(self.name.name, prefetch=self._prefetch, arguments=arguments, tag=CONSUMER_TAG)

    def _has_reached(self, goal: int, inlet: Inlet) -> bool:
        return bool((inlet.state["offset"] if self.is_stream else self.moved) >= goal)

    async def _catch_up(
        self, pump: Pump, inlet: Inlet, running: asyncio.Task[None], goal: int
    ) -> None:
        """Until it has moved as many as there were, the queue is empty, or nothing moves."""
        moved, moved_at, pause = self.moved, time.monotonic(), BRIEF_SECONDS
        while not self._has_reached(goal, inlet) and await self._goes_on(running, pause):
            pause = pause if self._is_fetched else min(2 * pause, LOOK_SECONDS)
            depth = None if self.is_stream else await self._look(pump)
            if depth and not (depth.ready or pump.pending()):
                break
            self.trouble = inlet.hindrance
            is_passed_over = depth and depth.consumers > 1 and not pump.pending()
            if self.moved > moved or not (is_passed_over or inlet.hindrance == FULL):
                moved, moved_at = self.moved, time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                self.trouble = inlet.hindrance or TAKEN
                return
        self.trouble = inlet.hindrance

    async def _follow(self, pump: Pump, inlet: Inlet, running: asyncio.Task[None]) -> None:
        moved, touched_at, pause = self.moved, time.monotonic(), IDLE_SECONDS
        while await self._goes_on(running, pause):
            depth = await self._look(pump) if self._is_fetched else None
            pause = BRIEF_SECONDS if depth and depth.ready else IDLE_SECONDS
            if inlet.hindrance or self.moved > moved:
                moved, self.trouble = self.moved, inlet.hindrance
            expires = inlet.state["expires"]
            if expires and time.monotonic() - touched_at > expires / 1000 / 3:
                touched_at = time.monotonic()
                with suppress(LinkError):  # The next message will meet it too.
                    await inlet.offer([])

    async def _look(self, pump: Pump) -> Depth | None:
        """None if the answer is late, as when some pump holds so much that reading has stopped."""
        line, name = pump.source, self.name.name
        with suppress(TimeoutError):
            async with asyncio.timeout(STALL_SECONDS):
                depth = await depth_of(line, name)
                if not (self._is_fetched and depth.ready):
                    return depth
                for _ in range(min(depth.ready, self._prefetch - pump.pending())):
                    line.call(Basic.Get, queue=name).add_done_callback(partial(_deliver, line))
                return await depth_of(line, name)  # Which comes behind them.
        return None

    async def _goes_on(self, running: asyncio.Task[None], pause: float) -> bool:
        await asyncio.wait([running], timeout=pause)
        return not (running.done() or self._shop.stopping.is_set())

    async def _finish(self, pump: Pump, inlet: Inlet, running: asyncio.Task[None]) -> None:
        """What has been delivered is stored and acked, if that is possible soon."""
        if not (running.done() or inlet.hindrance):
            with suppress(LinkError, TimeoutError):
                async with asyncio.timeout(STALL_SECONDS):
                    await pump.source.call(Basic.Cancel, consumer_tag=CONSUMER_TAG)
                    # A quorum queue may deliver after its cancel-ok, but not after this answer.
                    await depth_of(pump.source, self.name.name)
        pump.finish()
        await asyncio.wait([running], timeout=0 if inlet.hindrance else LAST_BATCH_SECONDS)
        pump.interrupted(LinkError(inlet.hindrance or "Leveret is too slow", REFUSED))
        await running


def _deliver(line: Line, reply: Reply) -> None:
    if not reply.exception() and isinstance(message := reply.result()[-1], Message):
        tag, redelivered = reply.result()[:2]
        line.party.delivered(tag, redelivered, message)
