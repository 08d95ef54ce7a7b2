"""All that the screen of one vhost, queue, exchange or connection shows."""

from functools import partial

from leveret.core.auth.verdicts import ask_together
from leveret.core.base.message import NEVER
from leveret.core.queues.queue import Queue
from leveret.management.call import Call, Routes
from leveret.management.listing import list_rows
from leveret.management.rates import Key
from leveret.management.replies import no_object
from leveret.management.routes.clients import named_connection
from leveret.management.screens.frame import ACTIONS
from leveret.management.screens.links import count_hindered
from leveret.management.views import node
from leveret.management.views.clients import show_channel, show_connection, show_consumers
from leveret.management.views.queues import show_exchange, show_queue
from leveret.management.views.totals import take_census
from leveret.operations import dropped
from leveret.operations.entities import Json

CHARTED = ("messages_ready", "messages_unacknowledged", "publish", "deliver_get", "ack")

routes = Routes()


def _chart(call: Call, key: Key, names: tuple[str, ...] = CHARTED) -> Json:
    return {"past": call.samples.chart(key, names), "now": call.node.clock.now()}


def _may(call: Call, kind: str, name: str) -> Json:
    """An administrator may look into a vhost that is closed to it."""
    vhost = call.vhost()
    may_enter = partial(call.may_enter, vhost)
    checks = {action: partial(call.rights(vhost).may, action, kind, name) for action in ACTIONS}
    ask_together([may_enter, *checks.values()])
    return {"may": {action: may_enter() and may() for action, may in checks.items()}}


@routes.on("GET", "/page/vhosts/{vhost}")
async def vhost_screen(call: Call) -> object:
    may_enter = call.may_enter(call.vhost("monitor"))  # First, since it may mean beginning again.
    census, vhost = await take_census(call.node), call.vhost("monitor")
    connections = [each for each in census.connections_to([vhost]) if call.may_watch(each.user)]
    casualties = await dropped.count_visible(call.session()) if may_enter else 0
    return {
        **node.show_vhost(call, census, vhost),
        **_chart(call, ("vhost", vhost.name)),
        "connections": len(connections),
        "channels": sum(len(each.channels) for each in connections),
        "consumers": sum(len(queue.consumers) for queue in vhost.queues.values()),
        "exchanges": len(vhost.listed_exchanges()),
        "queues": len(vhost.queues),
        "redis_keys": vhost.count_keys(),
        "delayed": sum(each.delayed.count for each in vhost.exchanges.values() if each.delayed),
        "dropped": casualties,
        "hindered_links": count_hindered(call, vhost),
    }


def _dead_letters(call: Call, queue: Queue) -> Json | None:
    exchange, key = queue.settings.dead_letter_exchange, queue.settings.dead_letter_key
    if exchange is None:
        return None
    return {"exchange": exchange, "key": key, "exists": exchange in call.vhost().exchanges}


@routes.on("GET", "/page/queues/{vhost}/{queue}")
def queue_screen(call: Call) -> object:
    vhost, queue = call.vhost(), call.queue()
    return {
        **show_queue(call, queue, {}),
        **_chart(call, ("queue", vhost.name, queue.name)),
        **_may(call, "queue", queue.name),
        "message_ttl": None if queue.settings.message_ttl == NEVER else queue.settings.message_ttl,
        "dead_letters": _dead_letters(call, queue),
        "warnings": queue.settings.warnings + vhost.policies.passed_over(queue.name, queue.type),
    }


@routes.on("GET", "/page/queues/{vhost}/{queue}/consumers")
async def consumers_of_queue(call: Call) -> object:
    queue, connections = call.queue(), (await take_census(call.node)).connections
    return await list_rows(call, await show_consumers(call, connections, queue))


@routes.on("GET", "/page/exchanges/{vhost}/{exchange}")
def exchange_screen(call: Call) -> object:
    vhost, exchange = call.vhost(), call.exchange()
    return {
        **show_exchange(call, vhost, exchange),
        **_chart(call, ("exchange", vhost.name, exchange.name), ("publish_in", "publish_out")),
        **_may(call, "exchange", exchange.name),
        "alternate": exchange.alternate,
        "alternate_exists": exchange.alternate in vhost.exchanges,
        "bindings_from": len(exchange.bindings),
        "bindings_to": len(exchange.incoming),
    }


@routes.on("GET", "/page/connections/{vhost}/{name}")
async def connection_screen(call: Call) -> object:
    vhost, (client, connection) = call.vhost("monitor"), named_connection(call, call.path["name"])
    if connection.vhost != vhost.name:
        raise no_object()
    owned = [queue for queue in vhost.queues.values() if queue.owner is client.session]
    return {
        **show_connection(call, connection),
        "channels": [show_channel(call, connection, each) for each in connection.channels],
        "consumers": await show_consumers(call, [connection]),
        "exclusive_queues": len(owned),
        "exclusive_messages": sum(queue.total() for queue in owned),
    }
