from collections.abc import Callable
from operator import attrgetter

from leveret.core.queues.queue import Queue
from leveret.management.call import Call, Routes
from leveret.management.listing import list_objects, with_columns
from leveret.management.replies import written
from leveret.management.views.clients import show_consumers
from leveret.management.views.figures import oldest_held
from leveret.management.views.queues import show_queue
from leveret.management.views.totals import take_census
from leveret.operations.entities import queue_arguments
from leveret.operations.fields import checked_name

CHEAP_FIELDS: dict[str, Callable[[Queue], object]] = {
    "name": attrgetter("name"),
    "type": attrgetter("type"),
    "messages": lambda queue: queue.total(),
    "messages_ready": attrgetter("ready"),
    "messages_unacknowledged": attrgetter("unacked"),
    "consumers": lambda queue: len(queue.consumers),
}

routes = Routes()


@routes.on("GET", "/queues", "/queues/detailed", "/queues/{vhost}")
async def list_queues(call: Call) -> object:
    queues = [vhost.queues[name] for vhost in call.vhosts() for name in sorted(vhost.queues)]
    held = await oldest_held([] if call.hides_stats else call.vhosts())
    return await list_objects(call, queues, lambda q: show_queue(call, q, held), CHEAP_FIELDS)


@routes.on("GET", "/queues/{vhost}/{queue}")
async def get_queue(call: Call) -> object:
    queue = call.queue()
    connections = (await take_census(call.node)).connections if queue.consumers else []
    held = await oldest_held([call.vhost()] if queue.unacked else [])
    details = {
        "consumer_details": await show_consumers(call, connections, queue),
        "incoming": [],
        "deliveries": [],
    }
    return with_columns(call, show_queue(call, queue, held) | details)


@routes.on("PUT", "/queues/{vhost}/{queue}")
def put_queue(call: Call) -> object:
    session, body = call.session(), call.body
    name, arguments = checked_name(call.path["queue"], "a queue's name"), queue_arguments(body)
    existed = name in session.vhost.queues
    # RabbitMQ's default too: a queue that says nothing is transient, if its type allows that.
    queue_type = arguments.text("x-queue-type") or session.vhost.default_queue_type
    durable = body.flag("durable", queue_type != "classic")
    _, ticket = session.declare_queue(name, durable, False, body.flag("auto_delete"), arguments)
    call.needs(ticket)
    if body.get("node", "") not in ("", call.node.name):
        call.warnings.append("ignoring 'node', since a queue is on the node of its vhost")
    return written(existed)


@routes.on("DELETE", "/queues/{vhost}/{queue}")
def delete_queue(call: Call) -> None:
    """Unlike a client, an operator may delete another connection's exclusive queue."""
    queue = call.queue()
    call.session().require("configure", "queue", queue.name)
    queue.check_deletable(call.query.flag("if-unused"), call.query.flag("if-empty"))
    call.needs(call.vhost().delete_queue(queue, call.actor))


@routes.on("DELETE", "/queues/{vhost}/{queue}/contents")
def purge_queue(call: Call) -> None:
    _, ticket = call.session().purge_queue(call.queue().name)
    call.needs(ticket)
