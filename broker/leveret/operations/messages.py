"""Publishes, takes, moves and replays messages on behalf of a session."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry, Message, build_address
from leveret.core.base.properties import build_properties
from leveret.core.node import Node
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.queue import Queue
from leveret.core.review import review
from leveret.core.session import Session

SLICE = 200
# Messages that cannot be moved are held in memory until the end, so a move stops at this many.
MAX_SKIPPED = 10_000

Target = Callable[[Message], tuple[Queue, Message] | None]


@dataclass
class Moved:
    moved: int = 0
    skipped: int = 0


def compose(exchange: str, key: str, body: bytes, properties: Mapping[str, object]) -> Message:
    try:
        return Message(build_address(exchange, key), build_properties(properties), body)
    except (ValueError, RecursionError) as error:
        raise PreconditionFailed(str(error)) from None


def publish(node: Node, session: Session, message: Message) -> bool:
    """Returns whether it was routed."""
    vhost, limit = session.vhost, node.tuning.max_message_size
    if len(message.body) > limit:
        raise PreconditionFailed(
            f"message size {len(message.body)} is larger than configured max size {limit}"
        )
    exchange = session.exchange_for_publish(message.address.exchange)
    if message.properties.needs_review:
        message = review(message, node.users.get(session.user or ""), None)
    session.require_topics(exchange, message.address)
    destinations = vhost.router.route(exchange, message)
    counters = node.past_traffic[vhost.name]
    counters.publish += 1
    node.message_sizes.add(len(message.body))
    exchange.publish_in += 1
    exchange.publish_out += len(destinations)
    if node.observer:
        node.observer.published(vhost, message, bool(destinations))
    if not destinations:
        counters.drop_unroutable += 1
        vhost.note_unroutable(message)
    if refused := [each.label for each in destinations if not each.put(message)]:
        raise PreconditionFailed(f"the message was refused by {refused[0]}, which is full")
    return bool(destinations)


async def take(queue: Queue, get: Callable[[bool], Entry | None]) -> Entry | None:
    """The next message, unacked, waiting for the disk if need be."""
    while (entry := get(False)) is None and queue.ready:
        available = asyncio.Event()
        queue.when_available(available.set)
        await available.wait()
    return entry


async def move(session: Session, source: str, destination: str, limit: int | None) -> Moved:
    target = session.vhost.queue(destination)
    if source == destination:
        raise PreconditionFailed("the source and the destination are the same queue")
    return await _transfer(session, source, limit, lambda message: (target, message))


async def replay(session: Session, source: str, limit: int | None) -> Moved:
    """Return dead letters to the queue that they last died in, as they were addressed then."""

    def last_home(message: Message) -> tuple[Queue, Message] | None:
        match message.properties.headers().get("x-death"):
            case [
                {"queue": str(name), "exchange": str(exchange), "routing-keys": [str(key), *_]},
                *_,
            ] if name != source and name in session.vhost.queues:
                revived = compose(exchange, key, message.body, message.properties.to_dict())
                revived.dead_lettered = message.dead_lettered
                return session.vhost.queues[name], revived
        return None

    return await _transfer(session, source, limit, last_home)


async def _transfer(session: Session, name: str, limit: int | None, target_of: Target) -> Moved:
    """Each message leaves one queue and joins the other in the same batch."""
    source = session.readable_queue(name)
    session.require("write", "exchange", "")
    if not isinstance(source, ClassicQueue):
        raise PreconditionFailed(f"messages cannot be taken out of the stream {source.label}")
    outcome, journal = Moved(), session.vhost.journal
    skipped: list[Entry] = []
    try:
        for turn in range(1, source.ready + 1):
            if outcome.moved == limit or len(skipped) == MAX_SKIPPED:
                break
            if (entry := await take(source, source.check_out_next)) is None:
                break
            skipped.append(entry)
            target = target_of(entry.message)
            if target and target[0].has_room_for(target[1]):
                source.ack(skipped.pop())
                target[0].put(target[1])
                outcome.moved += 1
            if turn % SLICE == 0 or journal.is_behind():
                stored = asyncio.Event()
                journal.after_commit(stored.set)
                await asyncio.sleep(0)
                await stored.wait()
    finally:
        source.give_back(skipped)
    outcome.skipped = len(skipped)
    return outcome
