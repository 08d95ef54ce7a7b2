from operator import attrgetter

from leveret.core.base.text import to_text
from leveret.core.keys.rows import KINDS
from leveret.management.call import Call, Routes
from leveret.management.listing import list_many, list_rows
from leveret.management.views.redis import show_channels, show_key, summarise

_ORDERS = {
    "": attrgetter("database.number", "name"),
    "name": attrgetter("name", "database.number"),
    "length": attrgetter("length", "database.number", "name"),
}

routes = Routes()


@routes.on("GET", "/redis/{vhost}")
def summary(call: Call) -> object:
    return summarise(call.vhost())


@routes.on("GET", "/redis/{vhost}/keys")
async def list_keys(call: Call) -> object:
    kind = call.query.choice("type", KINDS) if call.query.text("type", "") else None
    fits = None if kind is None else lambda key: key.kind == kind
    keys = call.vhost().keys()
    return await list_many(call, keys, show_key, lambda key: to_text(key.name), _ORDERS, fits)


@routes.on("GET", "/redis/{vhost}/channels")
async def list_channels(call: Call) -> object:
    return await list_rows(call, show_channels(call.vhost()))
