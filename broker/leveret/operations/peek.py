"""Looks at messages without changing anything: not their order, flags or delivery counts."""

from heapq import nsmallest

from leveret.core.base.message import NEVER, Entry
from leveret.core.log.reader import Reader, Steps
from leveret.core.queues.queue import Queue
from leveret.core.routing.delayed import DelayedMessages
from leveret.core.vhost import Vhost
from leveret.operations.waiting import paged_in

# One request to the API shows no more than this.
MAX_BYTES = 64 * 1024 * 1024


async def ready(queue: Queue, limit: int, max_bytes: int = NEVER) -> list[Entry]:
    """The first messages, in the order in which they would be delivered."""
    return await _collect(queue.preview(limit), limit, max_bytes)


async def unacked(vhost: Vhost, queue: Queue, limit: int, max_bytes: int = NEVER) -> list[Entry]:
    held = (d.entry for holder in vhost.holders for d in holder.deliveries() if d.queue is queue)
    first = nsmallest(limit, held, key=lambda entry: entry.seq)
    steps = (step for entry in first for step in queue.shelf_for(entry).show([entry]))
    return await _collect(steps, limit, max_bytes)


async def delayed(messages: DelayedMessages, limit: int, max_bytes: int = NEVER) -> list[Entry]:
    """Those that are due first."""
    if messages.recovered.is_loading():
        await paged_in(messages.recovered.on_loaded.append)
    return await _collect(messages.preview(limit), limit, max_bytes)


async def _collect(steps: Steps, limit: int, max_bytes: int) -> list[Entry]:
    found: list[Entry] = []
    while len(found) < limit and max_bytes > 0 and (step := next(steps, None)) is not None:
        if isinstance(step, Reader):
            await paged_in(step.fill)
        else:
            found.append(step)
            max_bytes -= step.message.weight()
    return found
