"""This node as one of several: it finds each vhost's owner, and talks to it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NamedTuple

from leveret.cluster import hop, relay
from leveret.cluster.dialling import Dialler
from leveret.cluster.directory import Peer
from leveret.cluster.hop import Hop, Note
from leveret.cluster.leases import FAILURES, RENEW_SECONDS, Leases
from leveret.cluster.relay import Doorway, Pipe
from leveret.cluster.tables import LEASE_SECONDS, LeasedTables
from leveret.core.auth.identity import Identity
from leveret.core.base.errors import Unreachable
from leveret.core.node import Node
from leveret.store.storage import Storage

# Long enough for a lost node's leases to lapse.
LOCATE_SECONDS = LEASE_SECONDS + 3
ASK_SECONDS = 60

# Makes the protocol for a client that a doorway has greeted. False: no node has its vhost.
Acceptor = Callable[["Arrival", bool], asyncio.Protocol]

log = logging.getLogger("leveret")


class Arrival(NamedTuple):
    """A client that is ready to open its vhost, as one node tells another of it."""

    protocol: str  # The name of a listener.
    vhost: str
    identity: Identity | None  # None if it logs in later.
    is_link: bool = False  # If so, it has not been greeted, and needs no identity.

    def to_note(self) -> Note:
        return self._asdict() | {"identity": self.identity and self.identity.to_note()}

    @classmethod
    def from_note(cls, note: Note) -> "Arrival":
        identity = note.get("identity")  # A node of an older release sends none.
        return cls(
            note["protocol"],
            note["vhost"],
            identity and Identity.from_note(identity),
            note.get("is_link", False),
        )


class Membership:
    def __init__(
        self,
        node: Node,
        storage: Storage,
        tables: LeasedTables,
        url: str,
        me: Peer,
        dialler: Dialler,
        accept: Acceptor,
    ) -> None:
        self.answerers: dict[str, Callable[[Note], Awaitable[Note]]] = {"refresh": self._refresh}
        self._node, self._me, self._dialler, self._accept = node, me, dialler, accept
        self._leases = Leases(node, storage, tables, url, me, self._cut_stale_hops)
        self._hops: dict[asyncio.Transport, Peer] = {}
        self._seating: set[asyncio.Task[None]] = set()

    async def start(self) -> None:
        await self._leases.start()

    async def stop(self) -> None:
        for task in self._seating:
            task.cancel()
        for transport in list(self._hops):
            transport.close()
        await self._leases.stop()
        await self._tell_all()

    # Who has what.

    def others(self) -> list[str]:
        return [each for each in self._leases.directory.peers if each != self._me.id]

    def vhosts(self) -> list[str]:
        return list(self._leases.directory.leases)

    async def locate(self, vhost: str, *, take: bool = True) -> str | None:
        """The id of the other node that has it. None if it is here, or does not exist.

        If it has no owner, this node takes it, or else waits for the node that has fewest to.
        """
        deadline, fresh = asyncio.get_running_loop().time() + LOCATE_SECONDS, False
        while vhost not in self._node.vhosts:
            directory = self._leases.directory
            if (owner := directory.owner_of(vhost)) and owner != self._me:
                return owner.id
            if fresh and vhost not in directory.leases:
                break
            if take and vhost in directory.leases:
                await self._leases.take(vhost)
            if vhost not in self._node.vhosts:
                if asyncio.get_running_loop().time() > deadline:
                    raise Unreachable(f"no node can serve vhost '{vhost}' just now")
                await asyncio.sleep(RENEW_SECONDS / 5 * fresh)
                await self.look_again()
                fresh = True
        return None

    async def look_again(self) -> None:
        try:
            await self._leases.refresh()
        except FAILURES:
            raise Unreachable("this node cannot reach the database") from None

    # Asking other nodes.

    async def ask(self, node_id: str, kind: str, note: Note) -> Note:
        peer = self._leases.directory.peers.get(node_id)
        if peer is None:
            raise Unreachable("a node has just left")
        try:
            link = await self._dialler.dial(peer, self._leases.directory.secret)
            self._hops[link.transport] = peer
            try:
                link.send({"kind": kind, **note})
                return await asyncio.wait_for(link.receive(), ASK_SECONDS)
            finally:
                del self._hops[link.transport]
                link.transport.close()
        except OSError as error:
            raise Unreachable(
                f"cannot reach the node {peer.name}: {str(error) or 'no answer'}"
            ) from None

    async def announce(self) -> None:
        """Have every node see a change to users or vhosts now, and not at its next renewal."""
        with suppress(Unreachable):
            await self.look_again()
        await self._tell_all()

    async def _tell_all(self) -> None:
        await asyncio.gather(
            *(self.ask(each, "refresh", {}) for each in self.others()), return_exceptions=True
        )

    async def _refresh(self, note: Note) -> Note:
        with suppress(*FAILURES):
            await self._leases.refresh()
            await self._leases.reload_users()
        return {}

    def accept_hop(self) -> Hop:
        return Hop(self._leases.directory.secret, self._answer)

    async def _answer(self, link: Hop) -> None:
        try:
            await link.greet()
            note = await link.receive()
            if note["kind"] != "relay":
                link.send(await self.answerers[note["kind"]](note))
            elif note["vhost"] in self._node.vhosts:
                link.send({"welcome": True})
                relay.attach(
                    link.transport,
                    self._accept(Arrival.from_note(note), True),
                    link.leftover(),
                    note["facts"],
                )
                return
        except OSError as error:
            log.debug("a hop has failed: %s", error)
        except Exception:
            log.exception("internal error in answering another node")
        link.transport.close()

    # Relaying clients.

    def seat(self, doorway: Doorway, arrival: Arrival) -> None:
        doorway.hold()
        task = asyncio.create_task(self._seat(doorway, arrival))
        self._seating.add(task)
        task.add_done_callback(self._seating.discard)

    async def _seat(self, doorway: Doorway, arrival: Arrival) -> None:
        client, is_available = doorway.transport, True
        try:
            async with asyncio.timeout(LOCATE_SECONDS):
                while (owner := await self.locate(arrival.vhost)) and not client.is_closing():
                    with suppress(OSError):
                        return await self._relay(
                            doorway, arrival, self._leases.directory.peers[owner]
                        )
                    await asyncio.sleep(RENEW_SECONDS / 5)
                    await self.look_again()
        except (Unreachable, TimeoutError):
            is_available = False
        if not client.is_closing():
            relay.attach(client, self._accept(arrival, is_available), bytes(doorway.recorded))
        return None

    async def _relay(self, doorway: Doorway, arrival: Arrival, owner: Peer) -> None:
        client = doorway.transport
        link = await self._announce_to(owner, arrival, relay.facts_of(client))
        if client.is_closing():
            link.transport.abort()
            raise ConnectionError("the client has left")
        self._hops[link.transport] = owner
        relay.attach(
            link.transport,
            Pipe(client, lambda: self._hops.pop(link.transport, None)),
            link.leftover(),
        )
        relay.attach(client, Pipe(link.transport, lambda: None), bytes(doorway.recorded))

    async def _announce_to(self, owner: Peer, arrival: Arrival, facts: Note | None) -> Hop:
        link = await self._dialler.dial(owner, self._leases.directory.secret)
        try:
            link.send({"kind": "relay", "facts": facts, **arrival.to_note()})
            await asyncio.wait_for(link.receive(), hop.GREETING_SECONDS)
        except BaseException:
            link.transport.abort()
            raise
        return link

    async def lead(self, arrival: Arrival, client: asyncio.Protocol) -> bool:
        """Join a client that has no socket to its vhost. False if no other node has that.

        Raises OSError or Unreachable.
        """
        if (owner := await self.locate(arrival.vhost)) is not None:
            link = await self._announce_to(self._leases.directory.peers[owner], arrival, None)
            relay.attach(link.transport, client, link.leftover())
        return owner is not None

    def _cut_stale_hops(self) -> None:
        """A frozen node closes nothing by itself."""
        self._dialler.forget_all_but(self._leases.directory.peers)
        for transport, peer in list(self._hops.items()):
            if peer.id not in self._leases.directory.peers:
                transport.abort()
