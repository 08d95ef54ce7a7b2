"""Carries a plan out: keeps the definitions copied and a mover on each queue, until the end."""

import asyncio
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from leveret.cli.api import ApiRefusal, NoAnswer
from leveret.cli.importing.calls import Calls
from leveret.cli.importing.definitions import Copier
from leveret.cli.importing.mover import Mover, Workshop
from leveret.cli.importing.plan import Plan, both_brokers, movable
from leveret.cli.importing.reckoning import reckon
from leveret.cli.importing.source import OldBroker, QueueName
from leveret.cli.output import printable, progress_bar
from leveret.core.base.text import counted

ROUND_SECONDS = 1
STATUS_SECONDS = 10
STOP_SECONDS = 15
# Without --follow, it gives up when nothing has moved for so long, since a broker is away.
PATIENCE_SECONDS = 30
# Reading the definitions again takes at most this share of the time.
SURVEY_SHARE = 0.1


async def take_over(plan: Plan, way: list[Path] | str, follow: bool) -> bool:
    """Returns whether nothing is left behind."""
    async with both_brokers(plan.address, way, locks=True) as (source, target):
        takeover = Takeover(plan, source, target, follow)
        with _stopped_by_signals(takeover.shop.stopping):
            await takeover.run()
        source.locks = False
        return await reckon(source, target, takeover.movers)


class Takeover:
    def __init__(self, plan: Plan, source: OldBroker, target: Calls, follow: bool) -> None:
        copier = Copier(target, plan.own_user)
        self.shop = Workshop(source, copier, plan.origin, follow, self._note_moved)
        self.movers: dict[QueueName, Mover] = {}
        self._plan = plan
        self._total = sum(plan.backlog.values())
        self._present: set[QueueName] = set()
        self._attempts: dict[QueueName, asyncio.Task[None]] = {}
        self._moved = 0
        self._moved_at = self._told_at = self._survey_due = time.monotonic()
        self._troubles: set[str] = set()
        self._survey_trouble: str | None = None
        self._report: Callable[[int, int], None] = lambda done, total: None

    async def run(self) -> None:
        shop = self.shop
        await self._survey()
        with progress_bar("Moving") as self._report:
            self._report(0, self._total)
            await self._go_on(until=self._has_caught_up)
            if self._has_caught_up():
                self._report(1, 1)
            self._report = lambda done, total: None
        if shop.follow and not shop.stopping.is_set():
            click.echo("Following. Switch the consumers, then the publishers, and press Ctrl-C.")
            await self._go_on(until=lambda: False, tells=True)
        shop.stopping.set()
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*self._attempts.values()), STOP_SECONDS)

    def _has_caught_up(self) -> bool:
        movers = [self.movers[name] for name in self._present]
        if self.shop.follow:
            return all(each.has_caught_up or each.trouble for each in movers)
        return all(each.is_over for each in movers)

    async def _go_on(self, until: Callable[[], bool], tells: bool = False) -> None:
        shop, round_due = self.shop, 0.0
        while not (until() or shop.stopping.is_set()):
            if time.monotonic() >= round_due:
                await self._round(tells)
                round_due = time.monotonic() + ROUND_SECONDS
            if not shop.follow and self._is_stuck():
                return
            await asyncio.sleep(ROUND_SECONDS / 20)

    def _is_stuck(self) -> bool:
        if not any(each.trouble and not each.is_over for each in self.movers.values()):
            self._moved_at = time.monotonic()
        return time.monotonic() - self._moved_at > PATIENCE_SECONDS

    async def _round(self, tells: bool) -> None:
        for name in self._present:
            mover, attempt = self.movers[name], self._attempts.get(name)
            if attempt and attempt.done():
                attempt.result()
            if not mover.is_over and (attempt is None or attempt.done()):
                self._attempts[name] = asyncio.create_task(mover.attempt())
        try:
            if self.shop.follow and time.monotonic() >= self._survey_due:
                await self._survey()
                self._survey_trouble = None
            if tells and time.monotonic() - self._told_at > STATUS_SECONDS:
                await self._tell_status()
        except (ApiRefusal, NoAnswer) as error:
            self._survey_trouble = error.message
        self._tell_troubles()

    async def _survey(self) -> None:
        source, copier, started = self.shop.source, self.shop.copier, time.monotonic()
        export = await source.api.get("definitions")
        await copier.choose(export, self._plan.notes)
        await copier.copy_new()
        chosen = movable(copier.accepted, export, self._plan)
        if new := chosen.keys() - self.movers.keys():
            listed = await source.queues()
            for name in new:
                self.movers[name] = Mover(self.shop, chosen[name], listed.get(name, {}))
        for name, definition in chosen.items():  # It may have been made anew, as another kind.
            self.movers[name].definition = definition
        self._present = set(chosen)
        self._plan.notes.show()
        self._survey_due = started + (time.monotonic() - started) / SURVEY_SHARE

    def _note_moved(self, count: int) -> None:
        self._moved, self._moved_at = self._moved + count, time.monotonic()
        self._report(self._moved, self._total)

    def _tell_troubles(self) -> None:
        """Each once, however many queues it holds up."""
        movers = [self.movers[name] for name in sorted(self._present, reverse=True)]
        held_up = {each.trouble: f"queue {each.name}" for each in movers if each.trouble}
        if self._survey_trouble:
            held_up[self._survey_trouble] = "the definitions"
        for trouble in held_up.keys() - self._troubles:
            click.echo(printable(f"warning: {held_up[trouble]}: {trouble}"), err=True)
        self._troubles = set(held_up)

    async def _tell_status(self) -> None:
        source, self._told_at = self.shop.source, time.monotonic()
        totals = (await source.api.get("overview", columns="object_totals"))["object_totals"]
        others = max(0, totals.get("connections", 0) - source.connections())
        quiet = f", the last {time.monotonic() - self._moved_at:.0f} s ago" if self._moved else ""
        connections = counted(others, "other connection")
        click.echo(f"Moved {counted(self._moved)}{quiet}. The source has {connections}.")


@contextmanager
def _stopped_by_signals(stopping: asyncio.Event) -> Iterator[None]:
    """The first ends the run in good order. A second ends it at once, which is as safe."""
    loop, numbers = asyncio.get_running_loop(), (signal.SIGINT, signal.SIGTERM)

    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(stopping.set)

    with ExitStack() as undoing:
        with suppress(ValueError):  # Only the main thread gets signals.
            for number in numbers:
                undoing.callback(signal.signal, number, signal.signal(number, stop))
        yield
