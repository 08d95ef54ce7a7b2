from leveret.core.base.text import to_text
from leveret.management.call import Call, Routes
from leveret.management.listing import list_objects, list_rows
from leveret.management.views.redis import show_channels, show_key, summarise

routes = Routes()


@routes.on("GET", "/redis/{vhost}")
def summary(call: Call) -> object:
    return summarise(call.vhost())


@routes.on("GET", "/redis/{vhost}/keys")
async def list_keys(call: Call) -> object:
    keys = sorted(call.vhost().keys(), key=lambda key: (key.database.number, key.name))
    return await list_objects(
        call,
        keys,
        show_key,
        {"name": lambda key: to_text(key.name), "length": lambda key: key.length},
    )


@routes.on("GET", "/redis/{vhost}/channels")
async def list_channels(call: Call) -> object:
    return await list_rows(call, show_channels(call.vhost()))
