from pamqp.commands import Basic

from leveret.core.base.errors import NotAllowed, PreconditionFailed, Unsupported
from leveret.core.base.properties import REPLY_TO
from leveret.core.base.table import Table
from leveret.core.base.text import unique_name
from leveret.core.queues.queue import Queue
from leveret.protocols.amqp.channel import Channel
from leveret.protocols.amqp.consumers import ChannelConsumer, ReplyAddress
from leveret.protocols.amqp.methods.channel import Handlers
from leveret.protocols.amqp.methods.queue import name_or_last


def qos(channel: Channel, prefetch_size: int, prefetch_count: int, shared: bool) -> None:
    if prefetch_size:
        raise Unsupported(f"prefetch_size!=0 ({prefetch_size})")
    deliveries = channel.deliveries
    deliveries.shared_prefetch = prefetch_count if shared else 0
    if not shared:
        deliveries.prefetch = prefetch_count
    channel.send(Basic.QosOk)
    deliveries.resume_stalled()


def consume(
    channel: Channel,
    queue_name: str,
    tag: str,
    no_local: bool,
    no_ack: bool,
    exclusive: bool,
    nowait: bool,
    arguments: Table,
) -> None:
    deliveries, session = channel.deliveries, channel.session
    queue_name = name_or_last(channel, queue_name)
    if tag in deliveries.consumers:
        raise NotAllowed(f"attempt to reuse consumer tag '{tag}'")
    limit = session.vhost.tuning.consumer_max_per_channel
    if len(deliveries.consumers) >= limit:
        raise NotAllowed(f"reached maximum ({limit}) of consumers per channel")
    tag = tag or unique_name("amq.ctag-")
    if queue_name == REPLY_TO:
        _consume_replies(channel, tag, no_ack, nowait)
        return
    queue = session.readable_queue(queue_name)
    consumer = ChannelConsumer(deliveries, queue, tag, no_ack, exclusive, arguments)
    queue.check_consumer(consumer, deliveries.shared_prefetch > 0)
    deliveries.consumers[tag] = consumer
    queue.add_consumer(consumer)
    _await_delivery_mark(channel, queue)
    if not nowait:
        channel.send(Basic.ConsumeOk, tag)
    queue.resume(consumer)


def _consume_replies(channel: Channel, tag: str, no_ack: bool, nowait: bool) -> None:
    if not no_ack:
        raise PreconditionFailed("reply consumer cannot acknowledge")
    if channel.reply_address:
        raise PreconditionFailed("reply consumer already set")
    address = ReplyAddress(channel.deliveries, unique_name(f"{REPLY_TO}."), tag)
    channel.reply_address = channel.session.vhost.router.reply_addresses[address.name] = address
    if not nowait:
        channel.send(Basic.ConsumeOk, tag)


def _await_delivery_mark(channel: Channel, queue: Queue) -> None:
    # On a failing disk, serving consumers comes before the accuracy of the redelivered flag.
    if queue.durable and not queue.vhost.journal.failing:
        channel.await_store()


def cancel(channel: Channel, tag: str, nowait: bool) -> None:
    if channel.reply_address and channel.reply_address.tag == tag:
        channel.drop_reply_address()
    else:
        channel.deliveries.cancel(tag)
    if not nowait:
        channel.send(Basic.CancelOk, tag)


def get(channel: Channel, queue_name: str, no_ack: bool) -> bool:
    queue = channel.session.readable_queue(name_or_last(channel, queue_name))
    entry = queue.get(no_ack)
    if entry is None and queue.ready:
        queue.when_available(channel.connection.resume)
        return False
    for counters in (channel.counters, queue.counters):
        counters.count_get(entry is not None, no_ack)
    if entry is None:
        channel.send(Basic.GetEmpty, "")
        return True
    _await_delivery_mark(channel, queue)
    tag, address = channel.deliveries.record(queue, entry, None, no_ack), entry.message.address
    fields = tag, entry.redelivered, address.exchange, address.key, queue.ready
    channel.send_content(queue.outgoing(entry), Basic.GetOk, *fields)
    return True


def reject(channel: Channel, tag: int, requeue: bool) -> None:
    channel.settle(tag, False, requeue)


def nack(channel: Channel, tag: int, multiple: bool, requeue: bool) -> None:
    channel.settle(tag, multiple, requeue)


def recover_async(channel: Channel, requeue: bool) -> None:
    if not requeue:
        raise Unsupported("requeue=false")
    channel.deliveries.requeue_all()


def recover(channel: Channel, requeue: bool) -> None:
    if requeue:
        channel.send(Basic.RecoverOk)
    recover_async(channel, requeue)


def cancel_ok(channel: Channel, tag: str) -> None:
    """Some clients answer the broker's own cancel, though it asks for no answer."""


HANDLERS: Handlers = {
    Basic.Qos: qos,
    Basic.Consume: consume,
    Basic.Cancel: cancel,
    Basic.CancelOk: cancel_ok,
    Basic.Get: get,
    Basic.Reject: reject,
    Basic.Nack: nack,
    Basic.RecoverAsync: recover_async,
    Basic.Recover: recover,
}
