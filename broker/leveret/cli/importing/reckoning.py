"""The counts from both sides, and whether the source may now be switched off."""

import asyncio
import time
from contextlib import suppress
from typing import NamedTuple

import click

from leveret.cli.api import ApiRefusal, NoAnswer
from leveret.cli.importing.calls import Calls
from leveret.cli.importing.mover import Mover
from leveret.cli.importing.source import OldBroker, QueueName, queue_name
from leveret.cli.importing.tails import end_of
from leveret.cli.output import echo_table
from leveret.core.base.text import counted
from leveret.links.ends import LinkError
from leveret.operations.entities import Json

# RabbitMQ counts unacked messages every 5 s, so for a while it still shows the import's own.
STATISTICS_SECONDS = 12
COUNTED_AT_ONCE = 16


class Count(NamedTuple):
    vhost: str
    queue: str
    moved: int
    left: int | None  # None if that is not known.
    here: int
    remark: str


async def reckon(source: OldBroker, target: Calls, movers: dict[QueueName, Mover]) -> bool:
    try:
        counts = await _count(source, target, movers)
        delayed = sum(row.get("messages_delayed", 0) for row in await source.api.get("exchanges"))
    except (ApiRefusal, NoAnswer) as error:
        moved = counted(sum(each.moved for each in movers.values()))
        raise NoAnswer(f"{error.message}. Moved {moved}, and lost none: run this again") from None
    if shown := [each for each in counts if each.moved or each.left != 0 or each.here]:
        click.echo()
        echo_table(
            ("vhost", "queue", "moved", "left at the source", "in Leveret", ""),
            (["?" if cell is None else cell for cell in each] for each in shown),
        )
    left = sum(each.left or 0 for each in counts) + delayed
    is_whole = left == 0 and all(each.left is not None for each in counts)
    in_delay = f", {delayed} of them in delayed exchanges" if delayed else ""
    click.echo(
        f"\nMoved {counted(sum(each.moved for each in counts))}. "
        f"Leveret holds {sum(each.here for each in counts)}. "
        + (
            "None is left at the source."
            if is_whole
            else f"The source still has at least {left}{in_delay}: keep it, and run this again."
        )
    )
    return is_whole


async def _count(source: OldBroker, target: Calls, movers: dict[QueueName, Mover]) -> list[Count]:
    listed, deadline = await source.queues(), time.monotonic() + STATISTICS_SECONDS
    drawn_on = [name for name, each in movers.items() if each.moved and not each.is_stream]
    while any(_held(listed.get(name, {})) for name in drawn_on) and time.monotonic() < deadline:
        await asyncio.sleep(0.5)
        listed = await source.queues()
    rows = await target.get("queues", columns="vhost,name,messages")
    here = {queue_name(row): row["messages"] for row in rows}
    for name in movers.keys() - here.keys():  # A cluster's list leaves out a vhost on the move.
        with suppress(ApiRefusal):
            here[name] = (await target.get("queues", *name))["messages"]
    turns = asyncio.Semaphore(COUNTED_AT_ONCE)

    async def count(name: QueueName, mover: Mover | None) -> Count:
        async with turns:
            left, remark = await _left(source, listed.get(name), mover)
        return Count(*name, mover.moved if mover else 0, left, here.get(name, 0), remark)

    names = sorted(listed.keys() | movers.keys())
    return await asyncio.gather(*(count(name, movers.get(name)) for name in names))


async def _left(source: OldBroker, row: Json | None, mover: Mover | None) -> tuple[int | None, str]:
    if row is None:
        return 0, "no longer at the source"
    if mover is None:
        is_wanted = not (row.get("exclusive") or "x-internal-purpose" in row["arguments"])
        return row.get("messages") if is_wanted else 0, "not carried over"
    try:
        if mover.is_stream:
            offset = mover.offset or 0
            return await end_of(source, mover.name, offset) - offset, mover.trouble or "copied"
        left = (await source.depth(mover.name)).ready + _held(row)
    except LinkError as error:
        return None, str(error)
    why = mover.trouble or (f"{_held(row)} are not acked" if _held(row) else "")
    return left, why if left else ""


def _held(row: Json) -> int:
    """By consumers, or as dead letters that wait."""
    return (row.get("messages_unacknowledged") or 0) + (row.get("messages_dlx") or 0)
