"""Publishes, takes, moves and replays messages on behalf of a session."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry, Message, build_address
from leveret.core.base.properties import build_properties
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher
from leveret.core.queues.deadletter import revived
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import ACK, Delivery
from leveret.core.session import Session
from leveret.operations.peek import MAX_BYTES
from leveret.operations.waiting import paged_in, stored

SLICE = 200
# Messages that cannot be moved are held in memory until the end, so a move stops at this many.
MAX_SKIPPED = 10_000

T = TypeVar("T")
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


def publish(
    session: Session, message: Message, *, despite_alarms: bool = False
) -> tuple[bool, Ticket | None]:
    """Also returns whether it was routed."""
    unroutable: list[Message] = []
    publisher = Publisher(
        session.traffic(), lambda each, _: unroutable.append(each), despite_alarms
    )
    ticket = session.publish(message, publisher, False)
    return not unroutable, ticket


async def get(
    session: Session, name: str, count: int, outcome: int, show: Callable[[Entry, Queue], T]
) -> list[T]:
    """Takes messages as a client would, and settles them only once all can be shown."""
    queue, holder = session.readable_queue(name), session.hold(session.traffic())
    shown: list[T] = []
    size = 0
    try:
        while len(shown) < count and size < MAX_BYTES:
            delivery = await _take(queue, lambda: holder.get(queue, outcome == ACK, keep=True))
            if delivery is None:
                break
            size += delivery.entry.message.weight()
            shown.append(show(delivery.entry, queue))
            if len(shown) % SLICE == 0:
                await asyncio.sleep(0)
        ticket = holder.let_go() if outcome == ACK else holder.settle_all(outcome)
    finally:
        session.release([holder])
    await stored([ticket, queue.delivery_ticket()])
    return shown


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
                with suppress(ValueError):  # A publisher's own header may hold any text.
                    address = build_address(exchange, key)
                    return session.vhost.queues[name], message.changed(address, message.properties)
        return None

    return await _transfer(session, source, limit, last_home)


async def _transfer(session: Session, name: str, limit: int | None, target_of: Target) -> Moved:
    """Each message joins one queue and then leaves the other, in the same commit."""
    source = session.readable_queue(name)
    session.require("write", "exchange", "")
    if source.timeline() is not None:
        raise PreconditionFailed(f"messages cannot be taken out of the stream {source.label}")
    outcome, journal = Moved(), session.vhost.journal
    holder, ticket = session.hold(session.traffic()), None
    holder.join_budget()
    try:
        for turn in range(1, source.ready + 1):
            if outcome.moved == limit or outcome.skipped == MAX_SKIPPED or session.vhost.closing:
                break
            if (delivery := await _take(source, lambda: holder.borrow(source))) is None:
                break
            target = target_of(delivery.entry.message)
            if target and target[0].has_room_for(len(target[1].body)):
                ticket = target[0].put(revived(target[1])) or ticket
                ticket = holder.hand_on(delivery) or ticket
                outcome.moved += 1
            else:
                outcome.skipped += 1
            if journal.is_behind():
                await stored([journal.messages.ticket()])
            elif turn % SLICE == 0:
                await asyncio.sleep(0)
    finally:
        holder.give_back()
        session.release([holder])
    await stored([ticket])
    return outcome


async def _take(queue: Queue, attempt: Callable[[], Delivery | None]) -> Delivery | None:
    """The next message, waiting for the disk if need be."""
    while (delivery := attempt()) is None and queue.ready:
        await paged_in(queue.when_available)
    return delivery
