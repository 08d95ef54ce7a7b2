"""RabbitMQ's publish and get, and our own republish and explain."""

from dataclasses import asdict

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry, Message
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import ACK, DISCARD, REQUEUE
from leveret.core.review import review
from leveret.management.call import Call, Routes
from leveret.management.views.messages import read_exported, read_message, show_fetched
from leveret.operations import messages
from leveret.operations.explain import explain
from leveret.operations.fields import Fields
from leveret.operations.slices import sliced

ACK_MODES = {
    "ack_requeue_true": REQUEUE,
    "ack_requeue_false": ACK,
    "reject_requeue_true": REQUEUE,
    "reject_requeue_false": DISCARD,
}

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
        shown = show_fetched(entry, queue.outgoing(entry), call.body)
        return shown | {"message_count": queue.ready}

    name = call.queue().name
    call.require_keys("ackmode", "count", "encoding")
    outcome = ACK_MODES[call.body.choice("ackmode", ACK_MODES)]
    count = call.body.integer("count", lowest=0)
    return await messages.get(call.session(), name, count, outcome, show)


@routes.on("POST", "/republish/{vhost}")
async def republish(call: Call) -> object:
    """Every message is read before any is published. `offset` only numbers them in errors."""
    session, body = call.session(), call.body.only("messages", "queue", "offset")
    rows, first = body.get("messages"), body.integer("offset", 0, lowest=0) + 1
    read: list[Message] = []
    if not isinstance(rows, list):
        raise PreconditionFailed("'messages' must be a list")
    async for row in sliced(rows):
        try:
            read.append(read_exported(Fields(row)))
        except PreconditionFailed as error:
            raise PreconditionFailed(f"message {first + len(read)}: {error}") from None
    count, cause = await messages.republish(
        session, read, body.name("queue") if "queue" in body else None
    )
    return {"published": count, "error": cause and f"message {first + count}: {cause}"}


@routes.on("POST", "/exchanges/{vhost}/{exchange}/explain")
def explain_route(call: Call) -> object:
    asked = Fields(call.body.values | {"properties": {"headers": call.body.mapping("headers")}})
    message = review(read_message(call.exchange().name, asked), None, None)
    return asdict(explain(call.vhost(), message))
