"""Makes a server one node of a cluster. Only `--store` imports this, and with it psycopg."""

import asyncio
import socket
import ssl
from functools import partial
from typing import TYPE_CHECKING, cast

from leveret.cluster.directory import Peer
from leveret.cluster.membership import Membership
from leveret.cluster.relay import Doorway
from leveret.config.model import Config
from leveret.core.auth.users import is_loopback
from leveret.core.base.errors import BrokerError, ConnectionForced, StartupError
from leveret.operations import spreading
from leveret.operations.entities import Json
from leveret.protocols.amqp.connection import Connection
from leveret.server import sockets
from leveret.store.errors import Unavailable
from leveret.store.postgres import PostgresTables

if TYPE_CHECKING:
    from leveret.server.server import Server


class Joining:
    member: Membership

    def __init__(self, server: "Server", url: str) -> None:
        self._server, self._url = server, url
        self.tables = PostgresTables(url)

    async def join(self, definitions: list[tuple[str, Json]]) -> Membership:
        server, config, store = self._server, self._server.config, self._server.storage.store
        assert store
        try:
            await server.stored()
            host = config.peer_address.host or await store.run(self.tables.link.own_address)
            server.sockets["clustering"] = sockets.bind(
                _where_to_listen(config, host), config.peer_address.port, config.backlog
            )
            port = server.port("clustering")
            server.node.name += "" if config.names_node else f"-{port}"
            me = Peer(self.tables.node_id, server.node.name, host, port)
            self.member = member = Membership(
                server.node,
                server.storage,
                self.tables,
                self._url,
                me,
                _dialling_context(config),
                self._accept_greeted,
            )
            server.cluster = member
            member.answerers["import"] = partial(spreading.answer_import, server)
            member.answerers["http"] = server.web.answer_peer
            await member.start()
            await store.run(self.tables.finish_setup)
            for _, each in definitions:
                await spreading.import_everywhere(server, each, None)
        except (Unavailable, BrokerError) as error:
            raise StartupError(f"cannot join the cluster: {error}") from None
        return member

    def accept(self, protocol: str) -> asyncio.BaseProtocol:
        if protocol == "clustering":
            return self.member.accept_hop()
        return Doorway(self._greet_redis if protocol == "resp" else self._greet_amqp)

    def _greet_redis(self, doorway: Doorway) -> None:
        config = self._server.config
        self.member.seat(doorway, "resp", config.redis_vhost or config.default_vhost)

    def _greet_amqp(self, doorway: Doorway) -> asyncio.Protocol:
        def is_served_here(vhost: str) -> bool:
            if vhost in self._server.node.vhosts:
                doorway.admit()
                return True
            self.member.seat(doorway, "amqp", vhost)
            return False

        connection = self._server.new_connection("amqp")
        cast("Connection", connection).is_served_here = is_served_here
        return connection

    def _accept_greeted(self, protocol: str) -> asyncio.Protocol:
        protocol, _, unavailable = protocol.partition("/")
        if unavailable and protocol == "resp":
            return _Unavailable()
        connection = self._server.new_connection(protocol)
        if isinstance(connection, Connection):
            connection.is_greeted = True
            connection.is_served_here = _refuse if unavailable else None
        return connection


def _refuse(vhost: str) -> bool:
    raise ConnectionForced(f"no node can serve vhost '{vhost}' just now")


class _Unavailable(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        cast("asyncio.Transport", transport).write(b"-LOADING no node can serve Redis just now\r\n")
        transport.close()


def _where_to_listen(config: Config, host: str) -> str:
    """An address that was given may be a name, or belong to a gateway."""
    if config.peer_address.host is None:
        return host
    try:
        return host if is_loopback(socket.gethostbyname(host)) else "0.0.0.0"
    except OSError:
        return "0.0.0.0"


def _dialling_context(config: Config) -> ssl.SSLContext | None:
    tls = config.tls.get("clustering")
    if tls is None:
        return None
    try:
        context = ssl.create_default_context(cafile=tls.cacertfile or None)
        context.load_cert_chain(tls.certfile, tls.keyfile or None, tls.password)
    except OSError as error:
        raise StartupError(f"cluster.tls cannot use the files in ssl_options: {error}") from None
    # Nodes go by address, and the cluster's secret proves who they are.
    context.check_hostname = False
    return context
