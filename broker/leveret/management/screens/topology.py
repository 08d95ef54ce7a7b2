"""The part of a vhost's graph that one picture can hold, and a count of the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice

from leveret.core.history.events import Place
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.exchange import BUILT_IN
from leveret.core.vhost import Vhost
from leveret.management.call import Call, Routes
from leveret.operations.entities import Json
from leveret.operations.slices import sliced

MAX_NODES = 80
MAX_ARROWS = 200
BINDINGS_NAMED = 3  # Of those that share an arrow.
SLICE = 1000

routes = Routes()


@dataclass(eq=False)
class Arrow:
    source: Place
    target: Place
    kind: str
    key: str | None = None  # Of dead letters.
    bindings: list[Binding] = field(default_factory=list)


Graph = dict[Place, list[Arrow]]  # Each arrow is listed at both its ends.


@routes.on("GET", "/page/topology/{vhost}")
async def topology(call: Call) -> object:
    """Around the node in focus, or the names that fit a filter, or else the best connected."""
    vhost, query = call.vhost(), call.query
    arrows = await _arrows(vhost)
    graph = await _graph(vhost, arrows)
    wanted = query.text("name", "").lower()
    if "kind" in query:
        focus = query.text("kind"), query.text("focus", "")
        seeds = [focus] if focus in graph else []
        near = _spread(graph, seeds, query.integer("steps", 1, lowest=1), wanted)
    elif wanted:
        near = _spread(graph, sorted(place for place in graph if wanted in place[1].lower()), 1, "")
    else:
        used = [place for place in graph if graph[place] or not _is_built_in(place)]
        near = iter(sorted(used, key=lambda place: (-len(graph[place]), place)))
    shown = set(islice(near, MAX_NODES))
    between = [each for each in arrows if each.source in shown and each.target in shown]
    drawn = dict.fromkeys(between[:MAX_ARROWS])
    hidden = Counter(
        "unused" if _is_built_in(place) and not graph[place] else place[0]
        for place in graph.keys() - shown
    )
    hidden["binding"] = sum(len(each.bindings) for each in arrows if each not in drawn)
    return {
        "nodes": [
            _show_node(vhost, place) | {"hidden": sum(each not in drawn for each in graph[place])}
            for place in sorted(shown)
        ],
        "arrows": [_show_arrow(each) for each in drawn],
        "hidden": hidden,
    }


def _end(destination: Destination) -> Place:
    """Here a stream is a queue like the others."""
    return destination.kind, destination.name


def _is_built_in(place: Place) -> bool:
    return place[0] == "exchange" and place[1] in BUILT_IN


async def _arrows(vhost: Vhost) -> list[Arrow]:
    arrows: list[Arrow] = []
    async for exchange in sliced(vhost.listed_exchanges(), SLICE):
        if exchange.alternate is not None:
            arrows.append(Arrow(_end(exchange), ("exchange", exchange.alternate), "alternate"))
        by_target: dict[Place, list[Binding]] = defaultdict(list)
        async for binding in sliced(exchange.live_bindings(), SLICE):
            by_target[_end(binding.destination)].append(binding)
        arrows += [Arrow(_end(exchange), to, "binding", None, by) for to, by in by_target.items()]
    queues = list(vhost.queues.values())
    return [arrow async for q in sliced(queues, SLICE) if (arrow := _dead_letters(q))] + arrows


def _dead_letters(queue: Queue) -> Arrow | None:
    exchange, key = queue.settings.dead_letter_exchange, queue.settings.dead_letter_key
    if exchange is None:
        return None
    if exchange == "" and key is not None:
        return Arrow(_end(queue), ("queue", key), "dead letters")
    return Arrow(_end(queue), ("exchange", exchange), "dead letters", key)


async def _graph(vhost: Vhost, arrows: list[Arrow]) -> Graph:
    graph: Graph = {_end(each): [] for each in (*vhost.listed_exchanges(), *vhost.queues.values())}
    async for arrow in sliced(arrows, SLICE):
        for end in {arrow.source, arrow.target}:
            graph.setdefault(end, []).append(arrow)
    return graph


def _spread(graph: Graph, seeds: list[Place], steps: int, wanted: str) -> Iterator[Place]:
    """Nearest first. Of the neighbours, only those with `wanted` in their names."""
    seen, ring = set(seeds), seeds
    while ring:
        yield from ring
        ends = {end for place in ring for a in graph[place] for end in (a.source, a.target)}
        ring = sorted(end for end in ends - seen if steps and wanted in end[1].lower())
        seen.update(ring)
        steps -= 1


def _show_node(vhost: Vhost, place: Place) -> Json:
    kind, name = place
    shown: Json = {"kind": kind, "name": name}
    if kind == "queue" and (queue := vhost.queues.get(name)):
        shown |= {"type": queue.type, "messages": queue.total(), "consumers": len(queue.consumers)}
    elif kind == "exchange" and (exchange := vhost.exchanges.get(name)):
        shown["type"] = exchange.type
    return shown


def _show_arrow(arrow: Arrow) -> Json:
    return {
        "source": arrow.source,
        "target": arrow.target,
        "kind": arrow.kind,
        "key": arrow.key,
        "count": len(arrow.bindings),
        "bindings": [
            {"key": each.key, "arguments": each.arguments}
            for each in arrow.bindings[:BINDINGS_NAMED]
        ],
    }
