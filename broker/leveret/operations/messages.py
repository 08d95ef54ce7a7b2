"""Publishes and takes messages on behalf of a session."""

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import TypeVar

from leveret.core.base.errors import BrokerError, NotFound, PreconditionFailed
from leveret.core.base.message import Entry, Message, build_address
from leveret.core.base.properties import build_properties
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import ACK, Delivery
from leveret.core.session import Session
from leveret.operations.peek import MAX_BYTES
from leveret.operations.slices import SLICE, sliced
from leveret.operations.waiting import decided, paged_in, stored

T = TypeVar("T")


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
    session.vhost.commons.clock.now()  # A socket's reader does so for its messages.
    ticket = session.publish(message, publisher, False)
    return not unroutable, ticket


def publish_all_or_none(
    session: Session, publisher: Publisher, messages: list[Message]
) -> Ticket | None:
    """If one queue would refuse one of them, no queue gets any."""
    session.vhost.commons.clock.now()
    session.foresee_publishing(messages)
    return session.publish_whole(messages, publisher, None)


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


async def republish(
    session: Session, messages: list[Message], queue_name: str | None
) -> tuple[int, str | None]:
    """To their exchanges, or else into one queue. Returns how many, and why the next was not."""
    queue = None if queue_name is None else session.vhost.queue(queue_name)
    last: Ticket | None = None
    count, error = 0, None
    async for message in sliced(messages):
        try:
            last = await decided(partial(_publish_again, session, message, queue)) or last
        except BrokerError as refusal:
            error = str(refusal)
            break
        count += 1
    await stored([last])
    return count, error


def _publish_again(session: Session, message: Message, queue: Queue | None) -> Ticket | None:
    if session.vhost.closing or (queue is not None and queue.deleted):
        raise NotFound("its destination is gone")
    if queue is not None:
        return session.put_into(queue, message)
    unroutable: list[Message] = []
    publisher = Publisher(session.traffic(), lambda each, _: unroutable.append(each), False)
    ticket = publish_all_or_none(session, publisher, [message])
    if unroutable:
        raise NotFound(session.vhost.router.why_unroutable(message.address))
    return ticket


async def _take(queue: Queue, attempt: Callable[[], Delivery | None]) -> Delivery | None:
    """The next message, waiting for the disk if need be."""
    while (delivery := attempt()) is None and queue.ready:
        await paged_in(queue.when_available)
    return delivery
