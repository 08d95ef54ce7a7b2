"""The running totals of each kind of thing, and a census of the whole node."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from leveret.core.base.counters import Counters
from leveret.core.clients import ConnectionView
from leveret.core.node import Node
from leveret.core.queues.queue import Queue
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import Vhost
from leveret.management.rates import Key, Totals
from leveret.operations.slices import sliced

CHURN = (
    "connection_created", "connection_closed", "channel_created", "channel_closed",
    "queue_declared", "queue_created", "queue_deleted",
)  # fmt: skip
_ONLY_ON_CHANNELS = ("confirm", "return_unroutable", "drop_unroutable")


def depth(queues: Iterable[Queue]) -> Totals:
    ready = unacked = dead = 0
    for queue in queues:
        ready += queue.ready
        dead += queue.dead
        unacked += queue.unacked if queue.type != "stream" else 0
    return {
        "messages": ready + unacked + dead,
        "messages_ready": ready,
        "messages_unacknowledged": unacked,
    }


def traffic(counters: Counters) -> dict[str, int]:
    totals = counters.to_dict()
    del totals["publish_confirm"]
    return totals


def queue_traffic(queue: Queue) -> Totals:
    totals = traffic(queue.counters)
    for name in _ONLY_ON_CHANNELS:
        del totals[name]
    return totals


def exchange_traffic(exchange: Exchange) -> Totals:
    return {"publish_in": exchange.publish_in, "publish_out": exchange.publish_out}


def octets(connections: list[ConnectionView]) -> Totals:
    return {
        "recv_oct": sum(each.bytes_received for each in connections),
        "send_oct": sum(each.bytes_sent for each in connections),
    }


def churn(node: Node) -> Totals:
    counts = sum((vhost.churn for vhost in node.vhosts.values()), Counter(node.churn))
    return {name: counts[name] for name in CHURN}


@dataclass
class Census:
    """Every connection, and by vhost all that channels have ever done."""

    connections: list[ConnectionView] = field(default_factory=list)
    traffic: dict[str, Counters] = field(default_factory=lambda: defaultdict(Counters))

    def connections_to(self, vhosts: list[Vhost]) -> list[ConnectionView]:
        names = {vhost.name for vhost in vhosts}
        return [each for each in self.connections if each.vhost in names]


async def take_census(node: Node) -> Census:
    census = Census()
    # The totals are added at one moment, or a channel that closed meanwhile would count twice.
    for name, counters in node.past_traffic.items():
        census.traffic[name].absorb(counters)
    sessions = node.sessions()
    for client, session in sessions:
        for counters in client.traffic():
            census.traffic[session.vhost.name].absorb(counters)
    census.connections = [client.view() async for client, _ in sliced(sessions) if client.session]
    return census


def everything(node: Node, census: Census) -> Iterator[tuple[Key, Totals]]:
    """All in the vhosts that has a rate, under the key that its view asks for."""
    for connection in census.connections:
        yield ("connection", connection.name), octets([connection])
        for channel in connection.channels:
            yield ("channel", connection.name, channel.number), traffic(channel.counters)
    for vhost in list(node.vhosts.values()):
        queues = list(vhost.queues.values())
        yield (
            ("vhost", vhost.name),
            {
                **traffic(census.traffic[vhost.name]),
                **depth(queues),
                **octets(census.connections_to([vhost])),
            },
        )
        for exchange in list(vhost.exchanges.values()):
            yield ("exchange", vhost.name, exchange.name), exchange_traffic(exchange)
        for queue in queues:
            if queue.total() or not queue.counters.is_zero():
                yield ("queue", vhost.name, queue.name), {**queue_traffic(queue), **depth([queue])}
