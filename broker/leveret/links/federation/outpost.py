"""What an exchange's link keeps on its upstream, under RabbitMQ's names.

Messages pass from the origin through an inlet, which is an internal exchange, into a queue. There
they wait while the link is down. At each start the link makes the other of two inlets, binds it as
its exchange is bound now, and only then deletes the first, with any bindings that are out of date.
"""

from pamqp.commands import Exchange, Queue

from leveret.core.base.table import Table
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.core.routing.exchange import UPSTREAM
from leveret.links.asking import ask, exists
from leveret.links.ends import PRECONDITION_FAILED, End, LinkError
from leveret.links.federation.link import Charter

PURPOSE = {"x-internal-purpose": "federation"}


def queue_name(charter: Charter, own_vhost: str, vhost: str) -> str:
    origin, own = charter.upstream.origin, charter.resource.name
    ending = f":{own_vhost}:{own}" if own_vhost != vhost else f":{own}" if own != origin else ""
    return f"federation: {origin} -> {charter.cluster_name}{ending}"


class Outpost:
    def __init__(self, end: End, name: str) -> None:
        self.end = end
        self.queue = name
        self.spare = f"{name} S"  # It takes the messages while the queue is being replaced.
        self.inlets = f"{name} A", f"{name} B"
        if len(to_bytes(self.spare)) > SHORT_STRING_MAX:
            raise end.error(f"the name {name!r} is too long for a queue and its exchanges")

    async def present_inlets(self) -> list[str]:
        return [x for x in self.inlets if await exists(self.end, Exchange.Declare, exchange=x)]

    async def has_queue(self, name: str) -> bool:
        return await exists(self.end, Queue.Declare, queue=name)

    async def declare_queue(self, name: str, arguments: dict[str, object]) -> None:
        table = Table.of(arguments | PURPOSE)
        await ask(self.end, Queue.Declare, queue=name, durable=True, arguments=table)

    async def declare_inlet(self, name: str, limits: Table | None) -> None:
        """Without limits, or where their type is not known, every message passes."""
        fields = {"exchange": name, "durable": True, "auto_delete": True, "internal": True}
        if limits is not None:
            try:
                await ask(
                    self.end, Exchange.Declare, exchange_type=UPSTREAM, arguments=limits, **fields
                )
                return
            except LinkError as error:
                if error.code != PRECONDITION_FAILED:
                    raise
        arguments = Table.of(PURPOSE)
        await ask(self.end, Exchange.Declare, exchange_type="fanout", arguments=arguments, **fields)

    async def lead(self, inlet: str, queue: str, instead_of: str | None = None) -> None:
        await ask(self.end, Queue.Bind, queue=queue, exchange=inlet)
        if instead_of is not None:
            await ask(self.end, Queue.Unbind, queue=instead_of, exchange=inlet)

    async def delete_inlets(self, *names: str) -> None:
        for name in names:
            await ask(self.end, Exchange.Delete, exchange=name)

    async def delete_queue(self, name: str) -> None:
        await ask(self.end, Queue.Delete, queue=name)
