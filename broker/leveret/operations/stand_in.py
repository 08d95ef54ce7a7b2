"""A copy of a node, on which an import can be rehearsed."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from leveret.core.base.clock import Clock
from leveret.core.log.journal import Journal
from leveret.core.node import Node
from leveret.core.routing.exchange import Exchange
from leveret.operations.slices import sliced


class _Nowhere:
    """Carries a rehearsal's changes."""

    def wake(self) -> None:
        pass


@asynccontextmanager
async def stand_in(node: Node) -> AsyncIterator[Node]:
    copy = await _copy_of(node)
    yield copy
    for vhost in copy.vhosts.values():  # Or all would be left to one long run of the collector.
        vhost.closing = True
        async for queue in sliced(list(vhost.queues.values())):
            vhost.delete_queue(queue)


async def _copy_of(node: Node) -> Node:
    """The same names, with no messages, bindings or store."""
    copy = Node(Clock(lambda: 0.0, 0), node.tuning, lambda _: Journal(_Nowhere()))
    copy.interpreter = node.interpreter  # It checks values, and follows only the real node.
    copy.users, copy.notices = dict(node.users), node.notices
    async for name, vhost in sliced(list(node.vhosts.items())):
        twin = copy.ensure_vhost(name)
        twin.parameters.values = dict(vhost.parameters.values)
        twin.limits, twin.default_queue_type = dict(vhost.limits), vhost.default_queue_type
        async for each in sliced(list(vhost.exchanges.values())):
            twin.exchanges[each.name] = Exchange(
                name, each.name, each.type, each.durable, False, each.internal, each.arguments
            )
        async for queue in sliced(list(vhost.queues.values())):
            double = twin.add_queue(queue.name, queue.durable, queue.auto_delete, queue.arguments)
            double.owner = queue.owner
    if node.events.vhost_name is not None:
        copy.enable_events(node.events.vhost_name)
    return copy
