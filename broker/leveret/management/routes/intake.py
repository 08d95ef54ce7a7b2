"""What `leveret import` asks of the broker that it fills. These routes are for it alone."""

from leveret.core.base.errors import Refused
from leveret.core.base.message import NEVER
from leveret.core.queues.stream import StreamQueue
from leveret.core.session import Session
from leveret.management.call import Call, Routes
from leveret.operations.imports import sift_definitions
from leveret.operations.intake import read_parcels, take_in

routes = Routes(level="administrator")


@routes.on("POST", "/import")
async def sift(call: Call) -> object:
    """Changes nothing."""
    refused, warnings = await sift_definitions(call.node, call.body.values)
    return {"refused": refused, "warnings": warnings}


@routes.on("POST", "/import/{vhost}/{queue}")
def take(call: Call) -> object:
    """The source has checked each publisher's rights, and its `user_id`."""
    queue, origin = call.queue(), call.body.name("origin")
    session = Session(call.vhost(), None, call.actor)
    session.find_queue(queue.name)  # It may be a client's own.
    taken, ticket, refusal = take_in(
        session, queue, read_parcels(call.body.get("messages")), origin
    )
    call.needs(ticket)
    is_full = isinstance(refusal, Refused) or not queue.has_room_for(0, 0, 0)
    return {
        "taken": taken,
        "is_full": is_full,
        "error": None if refusal is None or isinstance(refusal, Refused) else str(refusal),
        "expires": None if queue.settings.expires == NEVER else queue.settings.expires,
        "offset": queue.copied_until.get(origin, 0) if isinstance(queue, StreamQueue) else None,
    }
