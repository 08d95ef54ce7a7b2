"""Which names there are, for a form's suggestions and warnings."""

from heapq import nsmallest

from leveret.core.auth.rights import checked_as
from leveret.core.base.patterns import checked_pattern, matches
from leveret.core.queues.policies import TARGETS, Policy
from leveret.core.queues.queue import Queue
from leveret.management.call import Call, Routes
from leveret.operations.entities import Json
from leveret.operations.slices import sliced

SHOWN = 8

routes = Routes()


def _some(names: list[str]) -> Json:
    return {"count": len(names), "first": nsmallest(SHOWN, names)}


@routes.on("GET", "/page/names/{vhost}/{kind}")
async def names_like(call: Call) -> object:
    vhost, text = call.vhost(), call.query.text("text", "")
    names = vhost.queues.keys() if call.path["kind"] == "queue" else vhost.exchanges.keys()
    like = [name async for name in sliced(list(names), 5000) if name and text in name]
    return _some(like) | {"exists": text in names}


@routes.on("GET", "/page/permitted/{vhost}", level="administrator")
async def permitted_by(call: Call) -> object:
    vhost, pattern = call.vhost(), checked_pattern(call.query.text("pattern", ""))

    async def fitting(names: list[str]) -> Json:
        return _some(
            [n async for n in sliced(names) if pattern and matches(pattern, checked_as(n))]
        )

    exchanges = [each.name or "amq.default" for each in vhost.listed_exchanges()]
    return {"queues": await fitting(list(vhost.queues)), "exchanges": await fitting(exchanges)}


@routes.on("GET", "/page/covered/{vhost}", level="policymaker")
async def covered_by(call: Call) -> object:
    vhost, pattern = call.vhost(), checked_pattern(call.query.text("pattern", ""))
    keys = dict.fromkeys(call.query.words("keys", []))
    policy = Policy("", pattern, keys, apply_to=call.query.choice("apply-to", TARGETS))
    queues: list[Queue] = []
    unable: list[str] = []
    async for queue in sliced(list(vhost.queues.values())):
        if policy.covers(queue.name, queue.type):
            if policy.unsupported_by(queue.type):
                unable.append(queue.name)
            else:
                queues.append(queue)
    exchanges = [
        each.name
        async for each in sliced(vhost.listed_exchanges())
        if each.name and policy.covers(each.name, None)
    ]
    return {
        "queues": _some([queue.name for queue in queues]),
        "exchanges": _some(exchanges),
        "unable": _some(unable),
        "messages": sum(queue.total() for queue in queues),
    }
