"""Looks at messages without changing anything: not their order, flags or delivery counts."""

import asyncio

from leveret.core.base.errors import InternalError
from leveret.core.base.message import Entry
from leveret.core.log.log import Log
from leveret.core.node import Node
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.queue import Queue
from leveret.core.queues.stream import StreamQueue
from leveret.core.routing.delayed import DelayedMessages

PAGE_BYTES = 256 * 1024
# One look reads no more than this from disk.
MAX_BYTES = 64 * 1024 * 1024


async def ready(queue: Queue, limit: int) -> list[Entry]:
    """The first messages, highest priority first."""
    if isinstance(queue, StreamQueue):
        return await _stream(queue, limit)
    assert isinstance(queue, ClassicQueue)
    found: list[Entry] = []
    for lane in list(queue.lanes):
        found += lane.resident(limit - len(found))
        if (start := lane.first_paged()) is not None:
            found += await _read(lane.log, start, limit - len(found))
    return found


def unacked(node: Node, queue: Queue, limit: int) -> list[Entry]:
    held = [entry for client in node.clients for owner, entry in client.unacked() if owner is queue]
    return sorted(held, key=lambda entry: entry.seq)[:limit]


async def delayed(messages: DelayedMessages, limit: int) -> list[Entry]:
    """Those that are due first. An entry's `time` says when."""
    found: list[Entry] = []
    page: dict[int, Entry] = {}
    size = 0
    for seq in messages.soonest(limit):
        if size >= MAX_BYTES:
            break
        if not (messages.in_memory(seq) or seq in page):
            page = {entry.seq: entry for entry in (await _page(messages.log, seq, 1))[0]}
        if entry := messages.in_memory(seq) or page.get(seq):
            found.append(entry)
            size += entry.message.weight() * (seq in page)
    return found


async def _stream(queue: StreamQueue, limit: int) -> list[Entry]:
    entries, start = queue.entries, queue.entries.start()
    if entries.log.journal.enabled:
        return await _read(entries.log, start, limit)
    found: list[Entry] = []
    while more := entries.in_memory(start + len(found), start + limit):
        found += more
    return found


async def _read(log: Log, start: int, limit: int) -> list[Entry]:
    found: list[Entry] = []
    size = 0
    while len(found) < limit and start < log.end and size < MAX_BYTES:
        entries, end = await _page(log, start, PAGE_BYTES)
        if end <= start:
            break
        found += entries
        size += sum(entry.message.weight() for entry in entries)
        start = end
    return found[:limit]


async def _page(log: Log, start: int, max_bytes: int) -> tuple[list[Entry], int]:
    arrived: asyncio.Queue[tuple[list[Entry], int]] = asyncio.Queue()
    log.read(start, max_bytes, lambda entries, end: arrived.put_nowait((entries, end)))
    page = await arrived.get()
    if log.damage and not page[0]:
        raise InternalError(log.damage)
    return page
