"""A queue's figures, which the API and the metrics both give."""

from collections.abc import Callable
from itertools import chain, islice

from leveret.core.base.message import OVERHEAD, Entry
from leveret.core.queues.queue import Queue
from leveret.core.vhost import Vhost
from leveret.operations.slices import sliced

# Of a channel's unacked messages, only so many of the oldest are looked at.
MAX_HELD = 1000

Held = dict[Queue, Entry]


def unacked(queue: Queue) -> int:
    """What a stream has delivered is still among its ready messages."""
    return 0 if queue.type == "stream" else queue.unacked


def _count_in_memory(queue: Queue) -> int:
    return queue.total() - queue.paged().count


def _bytes_in_memory(queue: Queue) -> int:
    return queue.total_bytes() - queue.paged().body_bytes


# Under the names of the management API.
HOLDINGS: dict[str, Callable[[Queue], int]] = {
    "memory": lambda queue: _bytes_in_memory(queue) + _count_in_memory(queue) * OVERHEAD,
    "message_bytes": lambda queue: queue.total_bytes(),
    "message_bytes_ready": lambda queue: queue.ready_bytes,
    "message_bytes_unacknowledged": lambda queue: queue.unacked_bytes,
    "message_bytes_paged_out": lambda queue: queue.paged().body_bytes,
    "message_bytes_ram": _bytes_in_memory,
    "message_bytes_persistent": lambda queue: queue.persistent().body_bytes,
    "messages_paged_out": lambda queue: queue.paged().count,
    "messages_ram": _count_in_memory,
    "messages_ready_ram": lambda queue: queue.ready - queue.paged().count,
    "messages_unacknowledged_ram": unacked,
    "messages_persistent": lambda queue: queue.persistent().count,
}


def capacity(queue: Queue) -> float:
    if not queue.consumers:
        return 0.0
    return 1.0 if queue.capacity is None else queue.capacity.at(queue.context.clock.now())


def segments(queue: Queue) -> int | None:
    timeline = queue.timeline()
    return None if timeline is None else len(timeline.segments)


async def oldest_held(vhosts: list[Vhost]) -> Held:
    """For each queue, the oldest of the messages that clients have yet to settle."""
    oldest: Held = {}
    deliveries = (
        delivery
        for vhost in vhosts
        for holder in list(vhost.holders)
        if holder.unacked or holder.uncommitted
        for delivery in [
            *islice(holder.unacked.values(), MAX_HELD),
            *islice(chain.from_iterable(taken for taken, _ in holder.uncommitted), MAX_HELD),
        ]
    )
    async for delivery in sliced(deliveries):
        queue, entry = delivery.queue, delivery.entry
        if unacked(queue) and (queue not in oldest or entry.seq < oldest[queue].seq):
            oldest[queue] = entry
    return oldest


def head_timestamp(queue: Queue, held: Held) -> int | None:
    """The earlier of those of the next message and of the oldest unacked one, if in memory."""
    stamps = [
        entry.message.properties.to_dict().get("timestamp")
        for entry in (queue.head(), held.get(queue))
        if entry is not None
    ]
    return min((stamp for stamp in stamps if isinstance(stamp, int)), default=None)
