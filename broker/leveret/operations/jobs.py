"""Goes through a backlog in slices, and can pause between two requests to tell its progress."""

import asyncio
import secrets
from collections.abc import Hashable
from functools import partial

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import NotFound
from leveret.core.base.message import Entry
from leveret.core.log.reader import Reader, Steps
from leveret.core.routing.destination import Destination
from leveret.core.vhost import Vhost
from leveret.operations.entities import Json
from leveret.operations.selection import Selection
from leveret.operations.waiting import decided, paged_in

SLICE = 200
PAUSE_SECONDS = 60
MAX_PAUSED = 8  # For each user.

# Why a job has stopped.
END = "end"
COUNT = "count"
GONE = "gone"
PAUSED = "paused"


class Job:
    """It sees the messages that were there when it was made, and none that came later."""

    def __init__(
        self, vhost: Vhost, place: Destination, steps: Steps, total: int, selection: Selection
    ) -> None:
        self.vhost = vhost
        self.examined = 0
        self.stopped = PAUSED
        self._place = place
        self._steps = steps
        self._total = total
        self._selection = selection

    async def run(self, seconds: float | None = None) -> None:
        """To its end, unless that takes longer than `seconds`."""
        clock = self.vhost.commons.clock
        deadline = None if seconds is None else clock.running() + seconds * 1000
        while self.stopped == PAUSED:
            await self._look_at_slice()
            await self.act(is_pausing=False)
            if self.must_answer() or (deadline is not None and clock.running() >= deadline):
                break
        await self.act(is_pausing=True)

    async def _look_at_slice(self) -> None:
        await asyncio.sleep(0)
        for _ in range(SLICE):
            if self._place.deleted or self.vhost.closing:
                self.stopped = GONE
                return
            if self.has_enough():
                return
            step = next(self._steps, None)
            if step is None:
                self.stopped = END
                return
            if isinstance(step, Reader):
                await paged_in(step.fill)
                continue
            self.examined += 1
            if self._selection.takes_held(step):
                try:
                    self.found(step)
                except Undecided:
                    await decided(partial(self.found, step))

    def found(self, entry: Entry) -> None:
        raise NotImplementedError

    def has_enough(self) -> bool:
        """Whether to `act` before looking further."""
        raise NotImplementedError

    async def act(self, *, is_pausing: bool) -> None:
        """After each slice, and before the answer."""
        raise NotImplementedError

    def must_answer(self) -> bool:
        return False

    def report(self) -> Json:
        return {"examined": self.examined, "total": self._total, "stopped": self.stopped}


class PausedJobs:
    def __init__(self) -> None:
        self._jobs: dict[str, tuple[str | None, Hashable, Job, asyncio.TimerHandle]] = {}

    def keep(self, user: str | None, subject: Hashable, job: Job) -> str:
        """Returns the cursor with which that user can go on, once."""
        own = [cursor for cursor, kept in self._jobs.items() if kept[0] == user]
        if len(own) == MAX_PAUSED:
            self._forget(own[0])
        cursor = secrets.token_hex(12)
        timer = asyncio.get_running_loop().call_later(PAUSE_SECONDS, self._forget, cursor)
        self._jobs[cursor] = user, subject, job, timer
        return cursor

    def resume(self, user: str | None, subject: Hashable, cursor: str) -> Job:
        if cursor not in self._jobs or self._jobs[cursor][:2] != (user, subject):
            raise NotFound(
                f"no such cursor: each serves once, within {PAUSE_SECONDS} s, "
                f"and a user has at most {MAX_PAUSED}"
            )
        return self._forget(cursor)

    def _forget(self, cursor: str) -> Job:
        _, _, job, timer = self._jobs.pop(cursor)
        timer.cancel()
        return job
