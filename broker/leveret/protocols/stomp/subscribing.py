"""SUBSCRIBE and UNSUBSCRIBE, and the subscription that a /temp-queue stands for."""

from collections.abc import Callable

from leveret.core.base.errors import BrokerError, NotAllowed
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes, to_text
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.protocols.stomp import declaring
from leveret.protocols.stomp.channel import StompChannel
from leveret.protocols.stomp.consuming import (
    AUTO,
    BY_DESTINATION,
    BY_ID,
    CUMULATIVE,
    INDIVIDUAL,
    StompSubscription,
    describe_tag,
)
from leveret.protocols.stomp.destinations import (
    BOUND,
    QUEUE,
    TEMP_PREFIX,
    TOPIC,
    Target,
    target_of,
)
from leveret.protocols.stomp.faults import Complaint, Dismissal, bad_value
from leveret.protocols.stomp.frames import Head, read_number

MAX_ID_BYTES = 1024
MAX_PREFETCH = 2**31 - 1


def subscribe(channel: StompChannel, head: Head) -> None:
    wire, holder = channel.wire, channel.holder
    target = target_of(head, wire.settings.topic_exchange)
    tag, arguments = _tag_of(head), declaring.consumer_arguments(head)
    mode = head.headers.get(b"ack", AUTO)
    if mode not in (AUTO, CUMULATIVE, INDIVIDUAL):
        raise bad_value(b"ack", mode, "auto, client or client-individual")
    if tag in holder.consumers:
        detail = f"A subscription identified by '{tag}' already exists."
        raise Dismissal("Duplicated subscription identifier", detail)
    _require_room(channel)
    if (prefetch := head.headers.get(b"prefetch-count")) is not None:
        # As on RabbitMQ, it also holds for later subscriptions that name none.
        holder.prefetch = read_number(b"prefetch-count", prefetch, 0, MAX_PREFETCH)
    for name in declaring.idle_headers(head, arguments):
        wire.warn(f"ignoring {name} in SUBSCRIBE, as RabbitMQ does with that header or its value")

    def start_on(queue: Queue) -> StompSubscription:
        channel.session.readable_queue(queue.name)
        subscription = StompSubscription(channel, queue, tag, mode, arguments)
        subscription.target = target
        subscription.start()
        return subscription

    if target.kind in BOUND:
        subscription, ticket = _start_bound(channel, target, head, start_on)
    elif target.kind == QUEUE:
        channel.session.foresee_subscribing(target.address.key)
        queue, ticket = channel.ensure_queue(target, head)
        subscription = start_on(queue)
    else:
        subscription, ticket = start_on(channel.session.readable_queue(target.address.key)), None
    if (receipt := head.headers.get(b"receipt")) is not None:
        wire.send_receipt(receipt, ticket)
        wire.outlet.line_up()
    subscription.queue.resume(subscription)


def _start_bound(
    channel: StompChannel,
    target: Target,
    head: Head,
    start_on: Callable[[Queue], StompSubscription],
) -> tuple[StompSubscription, Ticket | None]:
    """If it fails, a queue that was made for it does not stay."""
    session, address = channel.session, target.address
    name = declaring.subscription_queue_name(session, target, head)
    session.foresee_subscribing(name or session.unused_name(), address.exchange, address.key)
    count = len(session.vhost.queues)
    queue, declared = declaring.declare(session, target, head, name)
    try:
        bound = session.bind(address.exchange, "queue", queue.name, address.key, Table())
        return start_on(queue), bound or declared
    except BrokerError:
        if len(session.vhost.queues) > count:
            session.delete_queue(queue.name, False, False)
        raise


def unsubscribe(channel: StompChannel, head: Head) -> None:
    tag, ticket = _tag_of(head), None
    subscription = channel.holder.consumers.get(tag)
    if not isinstance(subscription, StompSubscription):
        detail = (
            "UNSUBSCRIBE must refer to an existing subscription.\n"
            f'Subscription to "{describe_tag(tag)}" not found.\n'
        )
        raise Complaint("No subscription found", detail)
    target = subscription.target
    if target is not None and target.kind == TOPIC and declaring.is_durable(head):
        name = declaring.subscription_queue_name(channel.session, target, head)
        channel.session.may("configure", "queue", name)  # If that must wait, so does the cancel.
        channel.holder.cancel(tag)
        _, ticket = channel.session.delete_queue(name, False, False)
    else:
        channel.holder.cancel(tag)
    channel.wire.send_receipt(head.headers.get(b"receipt"), ticket)


def reply_queue_for(channel: StompChannel, reply_to: bytes) -> bytes:
    """The name of the queue behind a /temp-queue, which is made and subscribed to at first use."""
    tag = BY_ID + _checked(b"reply-to", reply_to)
    subscription = channel.holder.consumers.get(tag)
    if subscription is None:
        _require_room(channel)
        channel.session.foresee_subscribing(channel.session.unused_name())
        queue, _ = channel.session.declare_queue("", False, True, True, Table())
        channel.session.readable_queue(queue.name)
        subscription = StompSubscription(channel, queue, tag, AUTO, Table())
        subscription.start()
        queue.resume(subscription)
    return to_bytes(subscription.queue.name)


def _tag_of(head: Head) -> str:
    given, destination = head.headers.get(b"id"), head.headers.get(b"destination")
    command = to_text(head.command)
    if given is not None:
        if given.startswith(TEMP_PREFIX):
            raise Complaint("Invalid id", f"{command} 'id' may not start with /temp-queue/\n")
        return BY_ID + _checked(b"id", given)
    if declaring.is_durable(head):
        raise Complaint("Missing Header", "Header 'id' is required for durable subscriptions")
    if destination is None:
        detail = f"{command} must include a 'destination' or 'id' header"
        raise Complaint("Missing destination or id", detail)
    return BY_DESTINATION + _checked(b"destination", destination)


def _checked(name: bytes, value: bytes) -> str:
    if len(value) > MAX_ID_BYTES:
        raise bad_value(name, value, f"at most {MAX_ID_BYTES} bytes")
    return to_text(value)


def _require_room(channel: StompChannel) -> None:
    limit = channel.wire.node.tuning.consumer_max_per_channel
    if len(channel.holder.consumers) >= limit:
        raise NotAllowed(f"reached maximum ({limit}) of consumers per channel")
