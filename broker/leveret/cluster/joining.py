"""Makes a server one node of a cluster. Only `--store` imports this, and with it psycopg."""

import asyncio
import logging
import socket
from collections.abc import Awaitable
from functools import partial
from typing import Protocol, cast

from aiohttp import web

from leveret.cluster import api, imports
from leveret.cluster.dialling import Dialler
from leveret.cluster.directory import Peer
from leveret.cluster.events import EventRelay
from leveret.cluster.hop import Note
from leveret.cluster.membership import Arrival, Membership
from leveret.cluster.relay import Doorway
from leveret.cluster.tables import LeasedTables
from leveret.config.model import Config
from leveret.core.auth.identity import NOBODY, Identity
from leveret.core.auth.users import is_loopback
from leveret.core.base.errors import BrokerError, ConnectionForced, StartupError
from leveret.management.app import Answer, Management
from leveret.management.call import Call
from leveret.net import sockets
from leveret.net.connection import Connection
from leveret.net.keepalive import keep_alive
from leveret.operations.entities import Json
from leveret.operations.host import Host
from leveret.operations.waiting import stored
from leveret.protocols.table import BY_LISTENER
from leveret.store.errors import Unavailable
from leveret.store.storage import Storage

log = logging.getLogger("leveret")


class Home(Host, Protocol):
    """What a cluster needs from its server."""

    storage: Storage

    def new_connection(self, listener: str) -> Connection: ...
    def management(self) -> Awaitable[Management]: ...


class Joining:
    _member: Membership | None = None
    _event_relay: EventRelay | None = None

    def __init__(self, server: Home, url: str) -> None:
        self._server, self._url = server, url
        self.tables = LeasedTables(url)

    async def join(self, definitions: list[tuple[str, Json]]) -> None:
        server, config, store = self._server, self._server.config, self._server.storage.store
        try:
            await stored(server.node.pending())
            host = config.peer_address.host or await store.run(self.tables.link.own_address)
            if is_loopback(host) and not config.peer_address.host:
                log.warning(
                    "this node tells the others to reach it at %s, from where it reaches the "
                    "database. If any is on another machine, set --peer-address.",
                    host,
                )
            bound = server.sockets["clustering"] = sockets.bind(
                _where_to_listen(config, host), config.peer_address.port, config.backlog
            )
            port = bound[0].getsockname()[1]
            server.node.name += "" if config.names_node else f"-{port}"
            me = Peer(self.tables.node_id, server.node.name, host, port)
            self._member = member = Membership(
                server.node, server.storage, self.tables, self._url, me,
                Dialler(config.tls.get("clustering")), self._accept_greeted,
            )  # fmt: skip
            member.answerers["import"] = partial(imports.answer_import, server)
            member.answerers["http"] = self._answer_peer
            await member.start()
            self._event_relay = EventRelay(server.node, member)
            await store.run(self.tables.finish_setup)
            for _, each in definitions:
                await imports.import_everywhere(server, member, each)
        except (Unavailable, BrokerError) as error:
            raise StartupError(f"cannot join the cluster: {error}") from None

    async def leave(self) -> None:
        if self._event_relay:
            self._event_relay.stop()
        if self._member:
            await self._member.stop()
        for scope in self._server.storage.scopes():
            self._server.storage.give_up(scope)

    @property
    def member(self) -> Membership:
        assert self._member
        return self._member

    # Requests for the API.

    async def dispatch(self, call: Call, locally: Answer) -> web.Response:
        return await api.dispatch(self.member, call, locally)

    async def _answer_peer(self, note: Note) -> Note:
        management = await self._server.management()
        return await api.answer_peer(self._server.node, management.answer, note)

    # Clients.

    def accept(self, listener: str) -> asyncio.BaseProtocol:
        if listener == "clustering":
            return self.member.accept_hop()
        return Doorway(partial(self._greet, listener))

    def _greet(self, listener: str, doorway: Doorway) -> asyncio.Protocol | None:
        front_end = BY_LISTENER[listener]
        if front_end.fixed_vhost:
            keep_alive(doorway.transport)  # If it is relayed, the owner cannot reach its socket.
            vhost = front_end.fixed_vhost(self._server.config)
            self.member.seat(doorway, Arrival(front_end.name, vhost, None))
            return None

        def is_served_here(vhost: str, identity: Identity) -> bool:
            if vhost in self._server.node.vhosts:
                doorway.admit()
                return True
            self.member.seat(doorway, Arrival(listener, vhost, identity))
            return False

        connection = self._server.new_connection(listener)
        connection.is_served_here, connection.on_hand_over = is_served_here, doorway.replace
        return cast("asyncio.Protocol", connection)

    async def reach(self, vhost: str, identity: Identity | None, end: asyncio.Protocol) -> bool:
        """For the end of a link whose URI names no host."""
        arrival = Arrival(BY_LISTENER["amqp"].name, vhost, identity, is_link=True)
        return await self.member.lead(arrival, end)

    def _accept_greeted(self, arrival: Arrival, is_available: bool) -> asyncio.Protocol:
        front_end = BY_LISTENER[arrival.protocol]
        if front_end.fixed_vhost and not is_available:
            return _Unavailable(front_end.unavailable)
        connection = self._server.new_connection(arrival.protocol)
        connection.is_greeted = not arrival.is_link
        connection.vouched_for = arrival.identity or (NOBODY if arrival.is_link else None)
        connection.is_served_here = None if is_available else _refuse
        return cast("asyncio.Protocol", connection)


def _refuse(vhost: str, identity: Identity) -> bool:
    raise ConnectionForced(f"no node can serve vhost '{vhost}' just now")


class _Unavailable(asyncio.Protocol):
    def __init__(self, words: bytes) -> None:
        self._words = words

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast("asyncio.Transport", transport).write(self._words)
        transport.close()


def _where_to_listen(config: Config, host: str) -> str:
    """An address that was given may be a name, or belong to a gateway."""
    if config.peer_address.host is None:
        return host
    try:
        return host if is_loopback(socket.gethostbyname(host)) else "0.0.0.0"
    except OSError:
        return "0.0.0.0"
