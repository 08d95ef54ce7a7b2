"""A server's listening sockets."""

import asyncio
import logging
import socket
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from leveret.config.model import Config, Endpoint
from leveret.core.base.errors import StartupError
from leveret.core.node import Node
from leveret.net import sockets
from leveret.net.tls import ServerTls
from leveret.protocols.table import BY_LISTENER

if TYPE_CHECKING:
    from leveret.net.proxy import Vestibule

# Tools such as Testcontainers wait for these words.
_AS_RABBITMQ_LOGS = {"amqp": "TCP", "amqp/ssl": "TLS (SSL)"}

log = logging.getLogger("leveret")


class Listeners:
    def __init__(self, config: Config, node: Callable[[], Node]) -> None:
        self.sockets: dict[str, list[socket.socket]] = {}
        self.tls: dict[str, ServerTls] = {}
        self.picked: dict[str, list[Endpoint]] = {}  # With a number for each port that was 0.
        self.suspended: list[str] = []
        self._config = config
        self._node = node
        self._waiting: dict[str, set[Vestibule]] = defaultdict(set)  # For a PROXY header.
        self._reserved: list[socket.socket] = []
        self._servers: dict[str, list[asyncio.AbstractServer]] = defaultdict(list)

    def bind(self) -> None:
        for protocol, endpoints in self._config.listeners.items():
            self.picked[protocol] = [self._bind(protocol, endpoint) for endpoint in endpoints]

    def _bind(self, protocol: str, endpoint: Endpoint) -> Endpoint:
        config = self._config
        bound = sockets.bind(endpoint.host or config.host, endpoint.port, config.backlog)
        self.sockets.setdefault(protocol, []).extend(bound)
        for listening in bound if protocol.startswith("amqp") else ():
            sockets.tune(listening, config.socket_options)
        return endpoint._replace(port=bound[0].getsockname()[1])

    async def open(self, accept: Callable[[str], asyncio.BaseProtocol]) -> None:
        config, loop, self._accept = self._config, asyncio.get_running_loop(), accept
        for protocol in self.sockets.keys() & config.tls.keys():
            self.tls[protocol] = ServerTls(protocol, config.tls[protocol])
        for protocol in self.sockets:
            await self._open(protocol)
        for control in sockets.bind_control(config.control_dirs):
            server = await loop.create_unix_server(partial(accept, "control"), sock=control)
            self._servers["control"].append(server)

    async def _open(self, protocol: str) -> None:
        config, loop, group = self._config, asyncio.get_running_loop(), self.sockets[protocol]
        tls, accept = self.tls.get(protocol), partial(self._accept, protocol)
        factory = tls.after_handshake(accept) if tls else accept
        if protocol in config.proxied:
            factory, tls = self._behind_proxy(protocol, factory), None  # TLS follows the header.
        for listening in group:
            server = await loop.create_server(
                factory,
                sock=listening.dup(),
                backlog=config.backlog,
                ssl=tls.context if tls else None,
                ssl_handshake_timeout=config.tls_handshake_timeout / 1000 if tls else None,
            )
            self._servers[protocol].append(server)
            log.info("listening for %s on %s", protocol, sockets.describe(listening))
        if kind := _AS_RABBITMQ_LOGS.get(protocol):
            for last in {each.getsockname()[1]: each for each in group}.values():
                log.info("started %s listener on %s", kind, sockets.describe(last))

    def _behind_proxy(
        self, protocol: str, accept: Callable[[], asyncio.BaseProtocol]
    ) -> Callable[[], asyncio.BaseProtocol]:
        from leveret.net.proxy import ProxiedListener, Vestibule

        listener = ProxiedListener(
            self._node,
            accept,
            self.tls.get(protocol),
            self._config.tls_handshake_timeout / 1000,
            # As on RabbitMQ, MQTT's mapping of ports to vhosts is of the broker's own ports.
            "mqtt" not in protocol,
            partial(self._has_room, protocol),
            self._waiting[protocol],
        )
        return partial(Vestibule, listener)

    def _has_room(self, protocol: str) -> bool:
        """The first that is too many may wait, so as to be refused in its protocol's own words."""
        node, waiting = self._node(), len(self._waiting[protocol])
        if protocol not in BY_LISTENER:  # Clients must not keep an operator from the API.
            return waiting <= node.tuning.connection_max
        if protocol.startswith("http"):
            settings = self._config.websockets[BY_LISTENER[protocol].name]
            if waiting > settings.max_connections:
                return False
        waiting = sum(len(group) for name, group in self._waiting.items() if name in BY_LISTENER)
        return waiting <= max(node.tuning.connection_max - len(node.clients), 0)

    def drop_waiting(self, *protocols: str) -> None:
        """Those that a proxy has yet to introduce, at these listeners or else at all."""
        for protocol in protocols or self._waiting:
            for each in list(self._waiting[protocol]):
                each.abort()

    async def add(self, protocol: str, endpoints: list[Endpoint]) -> None:
        """While serving. Raises StartupError if a port is taken."""
        try:
            if protocol in self._config.tls:
                self.tls[protocol] = ServerTls(protocol, self._config.tls[protocol])
            self.picked[protocol] = [self._bind(protocol, endpoint) for endpoint in endpoints]
        except StartupError:
            self.remove(protocol)
            raise
        self._config.listeners[protocol] = endpoints
        if endpoints:
            await self._open(protocol)

    def remove(self, protocol: str) -> None:
        self._close(protocol)
        for named in (self._config.listeners, self.picked, self.tls):
            named.pop(protocol, None)
        if protocol in self.suspended:
            self.suspended.remove(protocol)

    def suspend(self) -> None:
        """Close the ports of clients, so that a load balancer's probe fails too."""
        for protocol in self.sockets.keys() & BY_LISTENER.keys():
            self._close(protocol)
            self.suspended.append(protocol)

    def vacate(self) -> None:
        """Close every port, the API's too, until `resume`."""
        places = [(each.family, each.getsockname()) for g in self.sockets.values() for each in g]
        for protocol in list(self.sockets):
            self._close(protocol)
            self.suspended.append(protocol)
        # Linux refuses connections to a socket that is only bound, and gives its port to nobody
        # who asks for a free one. Elsewhere, such a socket may leave a client waiting.
        for family, address in places if sys.platform == "linux" else ():
            self._reserved.append(reserved := socket.socket(family))
            reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            with suppress(OSError):
                reserved.bind(address)

    def _end_reservations(self) -> None:
        while self._reserved:
            self._reserved.pop().close()

    async def resume(self) -> None:
        """Raises StartupError if a port has been taken meanwhile."""
        while self.suspended:
            protocol = self.suspended[-1]
            try:
                for endpoint in self.picked[protocol]:
                    self._bind(protocol, endpoint)
            except StartupError:
                self._close(protocol)
                raise
            await self._open(self.suspended.pop())
        self._end_reservations()

    def _close(self, protocol: str) -> None:
        for server in self._servers.pop(protocol, ()):
            server.close()
        for listening in self.sockets.pop(protocol, ()):
            listening.close()
        self.drop_waiting(protocol)

    def close(self) -> None:
        for server in (each for group in self._servers.values() for each in group):
            server.close()
        for listening in (each for group in self.sockets.values() for each in group):
            listening.close()
        self.sockets.clear()
        self.drop_waiting()
        self._end_reservations()
