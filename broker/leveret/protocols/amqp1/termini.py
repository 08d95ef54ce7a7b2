"""Finds or makes the queue that a source or target stands for, with RabbitMQ's checks."""

from leveret.core.amqp1.kinds import Array, Described, Symbol
from leveret.core.base.errors import BrokerError
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.core.queues.queue import Queue
from leveret.protocols.amqp1 import addresses
from leveret.protocols.amqp1.addresses import NodeAddress
from leveret.protocols.amqp1.faults import UNAUTHORIZED_ACCESS, LinkFault
from leveret.protocols.amqp1.windows import Windows

TEMPORARY_QUEUE = "temporary-queue"
VOLATILE_QUEUE = "rabbitmq:volatile-queue"
# What the broker's terminus says of a dynamic node.
DYNAMIC_NODE = {
    Symbol("lifetime-policy"): Described(Symbol("amqp:delete-on-close:list"), []),
    Symbol("supported-dist-modes"): Array([Symbol("move")]),
}
_MAX_NAME_HINT_BYTES = 150


def target_node(windows: Windows, address: str, is_durable: bool) -> NodeAddress:
    node, vhost = _parse(windows, address, False), windows.session.vhost
    if node.queue is not None and node.declares:
        name = _declare(windows, node.queue, is_durable).name  # Without any line breaks.
        node = NodeAddress("", name, name)
    elif node.queue is not None and node.queue not in vhost.router.named:
        vhost.queue(node.queue)
    require_publishable(windows, node.exchange)
    return node


def require_publishable(windows: Windows, exchange_name: str) -> None:
    windows.session.require("write", "exchange", exchange_name)
    exchange = windows.session.vhost.exchange(exchange_name)
    if exchange.internal:
        raise LinkFault(UNAUTHORIZED_ACCESS, f"forbidden to publish to internal {exchange.label}")


def source_queue(windows: Windows, address: str, is_durable: bool) -> Queue:
    node, session = _parse(windows, address, True), windows.session
    if node.queue is None:
        queue = _declare_bound(windows, node, is_durable)
    elif node.declares:
        queue = _declare(windows, node.queue, is_durable)
    else:
        queue = session.vhost.queue(node.queue)
    return session.readable_queue(queue.name)


def temporary_queue(windows: Windows, container_id: str, link_name: str) -> Queue:
    hint = f"{container_id}-{link_name}"
    is_fit = len(to_bytes(hint)) <= _MAX_NAME_HINT_BYTES and hint.isprintable()
    prefix = f"amq.dyn-{hint}-" if is_fit else "amq.dyn.gen-"
    windows.session.foresee_subscribing(windows.session.unused_name(prefix))
    return windows.session.declare_queue("", False, True, False, _classic(), prefix)[0]


def _parse(windows: Windows, address: str, is_source: bool) -> NodeAddress:
    permits_v1 = "amqp_address_v1" not in windows.connection.node.tuning.disabled
    return addresses.parse(address, is_source, permits_v1)


def _classic() -> Table:
    return Table.of({"x-queue-type": "classic"})


def _declare(windows: Windows, name: str, is_durable: bool) -> Queue:
    """One that exists will do, whatever it is like."""
    session = windows.session
    queue = session.vhost.queues.get(name)
    if queue is None:
        queue, ticket = session.declare_queue(name, is_durable, False, False, _classic())
    else:
        session.require("configure", "queue", name)
        ticket = session.vhost.journal.topology.ticket_for(queue.key)
    windows.outlet.wait_for(ticket)
    return queue


def _declare_bound(windows: Windows, node: NodeAddress, is_durable: bool) -> Queue:
    session = windows.session
    session.vhost.exchange(node.exchange)
    session.foresee_subscribing(session.unused_name(), node.exchange, node.key or "")
    queue = _declare(windows, "", is_durable)
    try:
        ticket = session.bind(node.exchange, "queue", queue.name, node.key or "", Table())
    except BrokerError:
        session.vhost.delete_queue(queue, session.actor)
        raise
    windows.outlet.wait_for(ticket)
    return queue
