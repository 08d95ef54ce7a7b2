"""Which names there are, for a form's suggestions and warnings."""

from heapq import nsmallest

from leveret.core.auth.rights import checked_as
from leveret.core.base.patterns import checked_pattern, matches
from leveret.management.call import Call, Routes
from leveret.operations.entities import Json
from leveret.operations.slices import sliced

SHOWN = 8

routes = Routes()


def some_of(names: list[str]) -> Json:
    return {"count": len(names), "first": nsmallest(SHOWN, names)}


@routes.on("GET", "/page/names/{vhost}/{kind}")
async def names_like(call: Call) -> object:
    vhost, text = call.vhost(), call.query.text("text", "")
    names = vhost.queues.keys() if call.path["kind"] == "queue" else vhost.exchanges.keys()
    like = [name async for name in sliced(list(names), 5000) if name and text in name]
    return some_of(like) | {"exists": text in names}


@routes.on("GET", "/page/permitted/{vhost}", level="administrator")
async def permitted_by(call: Call) -> object:
    vhost, pattern = call.vhost(), checked_pattern(call.query.text("pattern", ""))

    async def fitting(names: list[str]) -> Json:
        return some_of(
            [n async for n in sliced(names) if pattern and matches(pattern, checked_as(n))]
        )

    exchanges = [each.name or "amq.default" for each in vhost.listed_exchanges()]
    return {"queues": await fitting(list(vhost.queues)), "exchanges": await fitting(exchanges)}
