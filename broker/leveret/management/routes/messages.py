"""RabbitMQ's publish and get, and our own peek, explain, replay and move."""

from dataclasses import asdict

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import ACK, DISCARD, REQUEUE
from leveret.core.review import review
from leveret.management.call import Call, Routes
from leveret.management.views.messages import read_message, show_entry, show_message, show_time
from leveret.operations import messages, peek
from leveret.operations.explain import explain
from leveret.operations.fields import Fields
from leveret.operations.slices import sliced

ACK_MODES = {
    "ack_requeue_true": REQUEUE,
    "ack_requeue_false": ACK,
    "reject_requeue_true": REQUEUE,
    "reject_requeue_false": DISCARD,
}
MAX_PEEK = 10_000

routes = Routes()


@routes.on("POST", "/exchanges/{vhost}/{exchange}/publish")
def publish(call: Call) -> object:
    exchange = call.exchange()
    call.require_keys("routing_key", "properties", "payload", "payload_encoding")
    routed, ticket = messages.publish(call.session(), read_message(exchange.name, call.body))
    call.needs(ticket)
    return {"routed": routed}


@routes.on("POST", "/queues/{vhost}/{queue}/get")
async def get(call: Call) -> object:
    def show(entry: Entry, queue: Queue) -> object:
        return show_entry(entry, queue.outgoing(entry), call.body) | {"message_count": queue.ready}

    name = call.queue().name
    call.require_keys("ackmode", "count", "encoding")
    outcome = ACK_MODES[call.body.choice("ackmode", ACK_MODES)]
    count = call.body.integer("count", lowest=0)
    return await messages.get(call.session(), name, count, outcome, show)


def _count(call: Call) -> int:
    count = call.query.integer("count", 10, lowest=0)
    if count > MAX_PEEK:
        raise PreconditionFailed(f"'count' may be at most {MAX_PEEK}")
    return count


@routes.on("GET", "/queues/{vhost}/{queue}/peek")
async def peek_at_queue(call: Call) -> object:
    queue = call.queue()
    call.session().require("read", "queue", queue.name)
    if call.query.choice("state", ("ready", "unacked"), "ready") == "ready":
        entries = await peek.ready(queue, _count(call), peek.MAX_BYTES)
    else:
        entries = await peek.unacked(call.vhost(), queue, _count(call), peek.MAX_BYTES)
    return [show_entry(each, queue.outgoing(each), call.query) async for each in sliced(entries)]


@routes.on("GET", "/exchanges/{vhost}/{exchange}/delayed")
async def peek_at_delayed(call: Call) -> object:
    exchange = call.exchange()
    call.session().require("read", "exchange", exchange.name)
    if exchange.delayed is None:
        raise PreconditionFailed(f"{exchange.label} does not delay messages")
    entries = await peek.delayed(exchange.delayed, _count(call), peek.MAX_BYTES)
    return [
        show_message(each.message, call.query) | {"due": show_time(each.due)}
        async for each in sliced(entries)
    ]


@routes.on("POST", "/exchanges/{vhost}/{exchange}/explain")
def explain_route(call: Call) -> object:
    asked = Fields(call.body.values | {"properties": {"headers": call.body.mapping("headers")}})
    message = review(read_message(call.exchange().name, asked), None, None)
    return asdict(explain(call.vhost(), message))


@routes.on("GET", "/unroutable/{vhost}")
def unroutable(call: Call) -> object:
    """Newest first, and only from exchanges that the user may read."""
    session = call.session()
    return [
        show_message(each.message, call.query)
        | {"payload_bytes": each.body_size, "time": show_time(each.time)}
        for each in reversed(session.vhost.router.unroutable)
        if session.may("read", each.message.address.exchange or "amq.default")
    ]


def _limit(call: Call) -> int | None:
    return call.body.integer("count", lowest=0) if "count" in call.body else None


@routes.on("POST", "/queues/{vhost}/{queue}/replay")
async def replay(call: Call) -> object:
    return asdict(await messages.replay(call.session(), call.queue().name, _limit(call)))


@routes.on("POST", "/queues/{vhost}/{queue}/move")
async def move(call: Call) -> object:
    source, destination = call.queue().name, call.body.name("destination")
    return asdict(await messages.move(call.session(), source, destination, _limit(call)))
