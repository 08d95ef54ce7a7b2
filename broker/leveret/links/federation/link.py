"""What the links of exchanges and of queues share."""

import asyncio
import zlib
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from leveret.core.base.text import to_bytes
from leveret.core.routing.destination import Destination
from leveret.core.vhost import Vhost
from leveret.links.ends import End, LinkError
from leveret.links.federation.upstreams import Upstream
from leveret.links.harbour import Harbour
from leveret.links.link import FAILED, RUNNING, BrokerLink, log
from leveret.links.local.end import LocalEnd
from leveret.links.pump import Flow, Pump
from leveret.links.running import run_to_end
from leveret.links.uris import AmqpUri
from leveret.operations.entities import Json

Duty = Callable[[], Awaitable[None]]


class Charter(NamedTuple):
    """If any of it changes, the link is replaced."""

    resource: Destination
    upstream: Upstream
    policy_name: str
    cluster_name: str


class FederationLink(BrokerLink):
    def __init__(self, harbour: Harbour, vhost: Vhost, charter: Charter) -> None:
        resource, upstream = charter.resource, charter.upstream
        super().__init__(
            harbour,
            f"Federation link (upstream: {upstream.name}, policy: {charter.policy_name})",
            f"federation link of {resource.kind} {resource.name!r} in vhost {vhost.name!r} "
            f"from {upstream.name!r}",
            upstream.delay,
        )
        self.vhost = vhost
        self.charter = charter
        self.upstream = upstream
        self.pump: Pump | None = None  # While it runs.
        key = vhost.name, resource.kind, resource.name, upstream.name, upstream.origin
        self.id = f"{zlib.crc32(to_bytes(repr(key))):08x}"

    async def connect_here(self) -> End:
        """As on RabbitMQ, the downstream's end has no user."""
        return await self.connect([AmqpUri("amqp://", None, vhost=self.vhost.name)])

    async def start_pump(self, there: End, here: End, flow: Flow, *, paused: bool = False) -> Pump:
        """Call `run_pump` next."""
        flow.ack_mode, flow.prefetch = self.upstream.ack_mode, self.upstream.prefetch
        flow.on_trouble = self.note_trouble
        pump = Pump(await there.open_line(), await here.open_line(), flow)
        await pump.start(paused=paused)
        self.pump = pump
        return pump

    async def run_pump(self, pump: Pump, duty: Duty | None = None) -> None:
        """The duty goes on beside it, and stops it by raising LinkError."""
        beside = duty and asyncio.create_task(self._perform(duty, pump))
        try:
            await run_to_end(pump)
        finally:
            self.pump = None
            if beside is not None:
                beside.cancel()

    async def _perform(self, duty: Duty, pump: Pump) -> None:
        try:
            await duty()
        except LinkError as error:
            pump.interrupted(error)
        except Exception:
            log.exception("%s: internal error", self.title)
            pump.interrupted(LinkError("internal error; see the broker's log"))

    # Its status, under RabbitMQ's names.

    def state_changed(self) -> None:
        self.harbour.node.events.tell("federation.link.status", None, self.status())

    def tell_removed(self) -> None:
        self.harbour.node.events.tell("federation.link.removed", None, self.identity())

    def phase(self) -> str:
        return "error" if self.state == FAILED else self.state

    def identity(self) -> Json:
        kind, upstream = self.charter.resource.kind, self.upstream
        return {
            kind: self.charter.resource.name,
            f"upstream_{kind}": upstream.origin,
            **({"consumer_tag": upstream.consumer_tag} if kind == "queue" else {}),
            "type": kind,
            "vhost": self.vhost.name,
            "upstream": upstream.name,
            "id": self.id,
        }

    def status(self) -> Json:
        status = self.identity() | {
            "node": self.harbour.node.name,
            "status": self.phase(),
            "uri": self.upstream.uris[0].shown,
            "timestamp": self.timestamp(),
        }
        if self.state == RUNNING and (pump := self.pump) is not None:
            status["uri"] = pump.source.end.shown
            if isinstance(here := pump.sink.end, LocalEnd):
                status["local_connection"] = here.name
            if reason := pump.hindrance():
                status["reason"] = reason
        return status | ({"error": self.error} if self.error else {})
