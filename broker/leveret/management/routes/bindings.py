import base64
from collections.abc import Iterable
from itertools import chain
from urllib.parse import quote
from zlib import crc32

from aiohttp import hdrs, web

from leveret.core.auth.rights import Rights
from leveret.core.base.errors import AccessRefused
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.core.routing.destination import Binding, Destination
from leveret.core.vhost import Vhost
from leveret.management.call import Call, Routes, present
from leveret.management.listing import list_objects
from leveret.operations import descriptions
from leveret.operations.entities import Json

BETWEEN = "/bindings/{vhost}/e/{exchange}/{kind}/{destination}"
KINDS = {"q": "queue", "e": "exchange"}

routes = Routes()


def _properties_key(key: str, arguments: Table) -> str:
    """Names one of the bindings between two things."""
    escaped = quote(to_bytes(key), safe="").replace("~", "%7E")
    if not arguments.fields:
        return escaped or "~"
    digest = crc32(arguments.fingerprint()).to_bytes(4, "big")
    return f"{escaped}~{base64.urlsafe_b64encode(digest).decode().rstrip('=')}"


def _show(call: Call, vhost: Vhost, binding: Binding) -> Json:
    key = _properties_key(binding.key, binding.arguments)
    shown = descriptions.show_binding(vhost, binding) | {"properties_key": key}
    if call.ask.is_page:
        shown["may_unbind"] = _may_unbind(call.rights(vhost), vhost, binding)
    return shown


def _may_unbind(rights: Rights, vhost: Vhost, binding: Binding) -> bool:
    if not binding.source or binding.source not in vhost.exchanges:
        return False
    try:
        rights.require_topic("read", vhost.exchanges[binding.source], binding.key)
    except AccessRefused:
        return False
    may_write = rights.may("write", *binding.destination.place)
    return may_write and rights.may("read", "exchange", binding.source)


def _words(pair: tuple[Vhost, Binding]) -> str:
    """What a filter by name looks in."""
    return f"{pair[1].source} {pair[1].key} {pair[1].destination.name}"


def _from_default(vhost: Vhost, targets: Iterable[Destination]) -> list[Binding]:
    default, none = vhost.exchanges[""], Table()
    return [Binding(default, each, each.name, none) for each in targets if each.kind == "queue"]


def _to(vhost: Vhost, target: Destination) -> list[Binding]:
    return _from_default(vhost, [target]) + target.live_incoming()


def _from(vhost: Vhost, source: str) -> list[Binding]:
    return (
        vhost.exchanges[source].live_bindings()
        if source
        else _from_default(vhost, vhost.queues.values())
    )


async def _list(call: Call, pairs: list[tuple[Vhost, Binding]]) -> object:
    pairs.sort(key=lambda pair: (pair[0].name, pair[1].identity))
    return await list_objects(
        call, pairs, lambda pair: _show(call, *pair), {"name": _words} if call.ask.is_page else {}
    )


@routes.on("GET", "/bindings", "/bindings/{vhost}")
async def list_bindings(call: Call) -> object:
    return await _list(
        call,
        [
            (vhost, each)
            for vhost in call.vhosts()
            for source in vhost.exchanges
            for each in _from(vhost, source)
        ],
    )


@routes.on("GET", "/exchanges/{vhost}/{exchange}/bindings/source")
async def outgoing(call: Call) -> object:
    """As on RabbitMQ, what does not exist has no bindings, and is no error."""
    vhost, name = call.vhost(), call.exchange_name()
    bindings = _from(vhost, name) if name in vhost.exchanges else []
    return await _list(call, [(vhost, each) for each in bindings])


@routes.on(
    "GET", "/exchanges/{vhost}/{exchange}/bindings/destination", "/queues/{vhost}/{queue}/bindings"
)
async def incoming(call: Call) -> object:
    vhost, queue = call.vhost(), call.path.get("queue")
    target = vhost.queues.get(queue) if queue else vhost.exchanges.get(call.exchange_name())
    return await _list(call, [(vhost, each) for each in (_to(vhost, target) if target else [])])


def _ends(call: Call) -> tuple[str, str, str]:
    kind = present(KINDS.get(call.path["kind"]))
    name = call.exchange_name("destination") if kind == "exchange" else call.path["destination"]
    return call.exchange_name(), kind, name


def _between(call: Call) -> list[Binding]:
    vhost, (source, kind, name) = call.vhost(), _ends(call)
    target = vhost.queues.get(name) if kind == "queue" else vhost.exchanges.get(name)
    bindings = _to(vhost, target) if target else []
    return [each for each in bindings if each.source == source]


def _named(call: Call) -> Binding:
    """Some tools escape the key twice, as the Location header does, and some only once.

    So `%23` is the name of the binding `#`, and only if there is none that of the binding `%23`.
    """
    bindings, wanted = _between(call), call.path["key"]
    by_name = (each for each in bindings if _properties_key(each.key, each.arguments) == wanted)
    by_key = (each for each in bindings if each.key == wanted and not each.arguments.fields)
    return present(next(by_name if call.ask.is_page else chain(by_name, by_key), None))


@routes.on("GET", BETWEEN)
async def list_between(call: Call) -> object:
    return await _list(call, [(call.vhost(), each) for each in _between(call)])


@routes.on("POST", BETWEEN)
def bind(call: Call) -> object:
    key, arguments = call.body.name("routing_key", ""), call.body.table("arguments")
    call.needs(call.session().bind(*_ends(call), key, arguments))
    parts = call.path["destination"], _properties_key(key, arguments)
    location = "/".join(quote(to_bytes(part), safe="") for part in parts)
    return web.Response(status=201, headers={hdrs.LOCATION: location})


@routes.on("GET", BETWEEN + "/{key}")
def get_binding(call: Call) -> object:
    return _show(call, call.vhost(), _named(call))


@routes.on("DELETE", BETWEEN + "/{key}")
def unbind(call: Call) -> None:
    binding = _named(call)
    call.needs(call.session().unbind(*_ends(call), binding.key, binding.arguments))
