"""RabbitMQ's publish and get, and our own peek, explain, replay and move."""

from dataclasses import asdict

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry
from leveret.core.review import review
from leveret.management.call import Call, Routes
from leveret.management.replies import Refusal
from leveret.management.slices import sliced
from leveret.management.views.messages import read_message, show_entry, show_message, show_time
from leveret.operations import messages, peek
from leveret.operations.explain import explain
from leveret.operations.fields import Fields

ACK_MODES = ("ack_requeue_true", "ack_requeue_false", "reject_requeue_true", "reject_requeue_false")
MAX_PEEK = 10_000

routes = Routes()


@routes.on("POST", "/exchanges/{vhost}/{exchange}/publish")
def publish(call: Call) -> object:
    exchange = call.exchange()
    call.require_keys("routing_key", "properties", "payload", "payload_encoding")
    if call.node.alarms:
        raise Refusal(
            503, "blocked", f"publishers are blocked: {' & '.join(call.node.alarms.values())}"
        )
    message = read_message(exchange.name, call.body)
    return {"routed": messages.publish(call.node, call.session(), message)}


@routes.on("POST", "/queues/{vhost}/{queue}/get")
async def get(call: Call) -> object:
    name = call.queue().name
    call.require_keys("ackmode", "count", "encoding")
    queue, mode = call.session().readable_queue(name), call.body.choice("ackmode", ACK_MODES)
    counters = queue.counters, call.node.past_traffic[queue.vhost.name]
    taken: list[Entry] = []
    shown, size = [], 0
    try:
        async for _ in sliced(range(call.body.integer("count", lowest=0))):
            entry = await messages.take(queue, queue.get) if size < peek.MAX_BYTES else None
            for each in counters:
                each.count_get(entry is not None, mode == "ack_requeue_false")
            if entry is None:
                break
            taken.append(entry)
            size += entry.message.weight()
            shown.append(
                show_entry(entry, queue.outgoing(entry), call.body) | {"message_count": queue.ready}
            )
    except BaseException:
        queue.reject(taken, True)
        raise
    if mode == "ack_requeue_false":
        for entry in taken:
            queue.ack(entry)
    else:
        queue.reject(taken, mode.endswith("true"))
    return shown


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
        entries = await peek.ready(queue, _count(call))
    else:
        entries = peek.unacked(call.node, queue, _count(call))
    return [show_entry(each, queue.outgoing(each), call.query) async for each in sliced(entries)]


@routes.on("GET", "/exchanges/{vhost}/{exchange}/delayed")
async def peek_at_delayed(call: Call) -> object:
    exchange = call.exchange()
    call.session().require("read", "exchange", exchange.name)
    if exchange.delayed is None:
        raise PreconditionFailed(f"{exchange.label} does not delay messages")
    entries = await peek.delayed(exchange.delayed, _count(call))
    return [
        show_message(each.message, call.query) | {"due": show_time(each.time)}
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
