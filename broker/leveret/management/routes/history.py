"""What became of a message, and the messages that no queue holds."""

from leveret.core.base.exits import NO_ROUTE
from leveret.core.history.dropped import Casualty
from leveret.core.session import Session
from leveret.management.call import Call, Routes
from leveret.management.choosing import MAX_SHOWN, SHOWING, count_of, page_of, parameters
from leveret.management.views.messages import show_casualty, show_handle, show_peeked
from leveret.operations import dropped
from leveret.operations.fields import Fields
from leveret.operations.selection import KEYS, Selection
from leveret.operations.slices import sliced
from leveret.operations.trace import trace
from leveret.operations.visible import may_see
from leveret.operations.wording import show_time

routes = Routes()


@routes.on("GET", "/trace", "/trace/{vhost}")
async def trace_message(call: Call) -> object:
    sessions = [Session(vhost, call.user, call.actor) for vhost in call.those_open(call.vhosts())]
    return await trace(sessions, parameters(call, "id").text("id"))


@routes.on("GET", "/unroutable/{vhost}")
def unroutable(call: Call) -> object:
    """Newest first, and only from exchanges that the user may read."""
    session, fields = call.session(), parameters(call, *KEYS, *SHOWING)
    selection, (offset, count) = Selection.read(fields), page_of(fields, MAX_SHOWN)
    chosen = [
        each
        for each in reversed(session.vhost.router.unroutable)
        if may_see(session, ("exchange", each.message.address.exchange), each.message.address.key)
        and selection.takes(each.message, NO_ROUTE)
    ]
    return [
        show_peeked(each.message, fields, each.body_size) | {"time": show_time(each.time)}
        for each in chosen[offset : offset + count]
    ]


async def _dropped(call: Call, fields: Fields) -> list[Casualty]:
    queue = fields.name("queue") if "queue" in fields else None
    return await dropped.chosen(call.session(), Selection.read(fields), queue)


@routes.on("GET", "/dropped/{vhost}")
async def list_dropped(call: Call) -> object:
    """Newest first."""
    fields = parameters(call, "queue", *KEYS, *SHOWING)
    offset, count = page_of(fields, 100)
    chosen = (await _dropped(call, fields))[::-1][offset : offset + count]
    return [show_casualty(each, fields) | show_handle(call, each) async for each in sliced(chosen)]


@routes.on("POST", "/dropped/{vhost}/put-back")
async def put_back(call: Call) -> object:
    """With a count, the newest: those that the list shows first. They go in their old order."""
    fields = parameters(call, "queue", *KEYS, "count", "destination", "dry_run")
    chosen = (await _dropped(call, fields))[::-1][: count_of(fields)][::-1]
    destination = fields.name("destination") if "destination" in fields else None
    return await dropped.put_back(call.session(), chosen, destination, fields.flag("dry_run"))
