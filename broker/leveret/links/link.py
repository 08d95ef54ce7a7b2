"""What every link does: it connects, says how it is, and tries again after a failure."""

import asyncio
import logging
import random
from collections.abc import Sequence
from datetime import UTC, datetime

from leveret.core.base.clock import Timer
from leveret.links.ends import End, LinkError
from leveret.links.harbour import Harbour
from leveret.links.uris import AmqpUri

STARTING, RUNNING, FAILED, FINISHED = "starting", "running", "failed", "finished"
# Each failure in a row adds to the delay, unless that is already longer than this.
BACK_OFF = 1.25
LONGEST_BACK_OFF_SECONDS = 30
CLEAN_UP_SECONDS = 30

log = logging.getLogger("leveret.link")


class BrokerLink:
    def __init__(self, harbour: Harbour, label: str, title: str, delay: float) -> None:
        """`label` names its connections, and `title` names it in the log.

        `delay` is the seconds between tries. With 0 there is only one.
        """
        self.harbour = harbour
        self.label = label
        self.title = title
        self.state = STARTING
        self.error = ""  # Why it last failed, until it runs again.
        self.changed_at = harbour.node.clock.now()
        self.task: asyncio.Task[None] | None = None
        self._clock = harbour.node.clock
        self._delay = self._next_delay = delay
        self._ends: list[End] = []

    # What a kind of link adds.

    async def run(self) -> None:
        """One try: connect, call `mark_running`, and work. Raises LinkError, or returns if done."""
        raise NotImplementedError

    async def clean_up(self) -> None:
        """It has stopped, and is removed for good. This may connect again."""

    def state_changed(self) -> None:
        pass

    # What it can use.

    async def connect(self, uris: Sequence[AmqpUri]) -> End:
        """Any one that answers. The end is closed when this try is over."""
        self._ends = [end for end in self._ends if end.failure is None]
        failures = []
        for uri in random.sample(uris, len(uris)):
            try:
                self._ends.append(await self.harbour.open_end(uri, self.label))
                return self._ends[-1]
            except LinkError as error:
                failures.append(error)
        raise LinkError("; ".join(sorted(map(str, failures))), failures[0].code)

    def mark_running(self) -> None:
        log.info("%s is running", self.title)
        self._enter(RUNNING, "")

    def note_trouble(self, error: LinkError | None) -> None:
        """For a pump that waits out its sink's failures."""
        if error is None:
            self._next_delay = self._delay
            self.mark_running()
        else:
            self._mark_failed(str(error))

    def _mark_failed(self, error: str) -> None:
        if error != self.error:
            log.warning("%s has failed: %r", self.title, error)
        self._enter(FAILED, error)

    def timestamp(self) -> str:
        """When its state last changed, as RabbitMQ writes it."""
        time = datetime.fromtimestamp(self.changed_at / 1000, UTC)
        return f"{time:%Y-%m-%d} {time.hour}:{time:%M:%S}"

    # For its owner.

    def start(self, after: asyncio.Task[None] | None = None) -> None:
        """Or start again. `after` is the task of a link that it replaces."""
        earlier = self.stop() or after
        self._next_delay = self._delay
        self._enter(STARTING, "")
        self.task = asyncio.create_task(self._live(earlier))

    def stop(self, *, for_good: bool = False) -> asyncio.Task[None] | None:
        """Returns what must end before it has let go of everything."""
        task, self.task = self.task, None
        if task is not None:
            task.cancel()
        return asyncio.create_task(self._retire(task)) if for_good else task

    async def _live(self, earlier: asyncio.Task[None] | None) -> None:
        await _outlast(earlier)
        while (error := await self._try()) is not None:
            if self.state == RUNNING and self._clock.now() - self.changed_at > self._patience():
                self._next_delay = self._delay
            self._mark_failed(error)
            if not self._delay:
                return
            await self.back_off()
        self._enter(FINISHED, "")

    def _patience(self) -> float:
        """A link that runs for longer than this, in milliseconds, has recovered."""
        return 1000 * self._next_delay

    async def _try(self) -> str | None:
        try:
            await self.run()
        except LinkError as error:
            return str(error)
        except Exception as error:
            log.exception("%s: internal error", self.title)
            return f"internal error ({type(error).__name__}); see the broker's log"
        finally:
            await self.close_ends()
        return None

    async def back_off(self) -> None:
        due = asyncio.Event()
        timer = Timer(self._clock, due.set)
        timer.fire_by(self._clock.now() + round(self._next_delay * 1000))
        longest = max(self._delay, LONGEST_BACK_OFF_SECONDS)
        self._next_delay = min(self._next_delay * BACK_OFF, longest)
        try:
            await due.wait()
        finally:
            timer.cancel()

    async def _retire(self, task: asyncio.Task[None] | None) -> None:
        await _outlast(task)
        try:
            async with asyncio.timeout(CLEAN_UP_SECONDS):
                await self.clean_up()
        except (LinkError, TimeoutError) as error:
            log.warning("%s could not clean up: %r", self.title, str(error) or "no answer")
        finally:
            await self.close_ends()

    async def close_ends(self, *, but: End | None = None) -> None:
        ends = [end for end in self._ends if end is not but]
        self._ends = [end for end in self._ends if end is but]
        try:
            for end in ends:
                await end.close()
        finally:
            for end in ends:
                end.fail("the link has stopped")

    def _enter(self, state: str, error: str) -> None:
        if (state, error) != (self.state, self.error):
            self.state, self.error, self.changed_at = state, error, self._clock.now()
            self.state_changed()


async def _outlast(task: asyncio.Task[None] | None) -> None:
    """Even when cancelled, so that whoever waits for this has waited for both."""
    if task is not None:
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.wait([task])
            raise
