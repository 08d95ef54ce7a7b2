"""A server's listening sockets."""

import asyncio
import logging
import socket
from collections.abc import Callable
from functools import partial

from leveret.config.model import Config, Endpoint
from leveret.net import sockets
from leveret.net.tls import ServerTls

# Tools such as Testcontainers wait for these words.
_AS_RABBITMQ_LOGS = {"amqp": "TCP", "amqp/ssl": "TLS (SSL)"}

log = logging.getLogger("leveret")


class Listeners:
    def __init__(self, config: Config) -> None:
        self.sockets: dict[str, list[socket.socket]] = {}
        self.tls: dict[str, ServerTls] = {}
        self.picked: dict[str, list[Endpoint]] = {}  # With a number for each port that was 0.
        self._config = config
        self._servers: list[asyncio.AbstractServer] = []

    def bind(self) -> None:
        config = self._config
        for protocol, endpoints in config.listeners.items():
            for endpoint in endpoints:
                bound = sockets.bind(endpoint.host or config.host, endpoint.port, config.backlog)
                self.sockets.setdefault(protocol, []).extend(bound)
                picked = endpoint._replace(port=bound[0].getsockname()[1])
                self.picked.setdefault(protocol, []).append(picked)
                for listening in bound if protocol.startswith("amqp") else ():
                    sockets.tune(listening, config.socket_options)

    async def open(self, accept: Callable[[str], asyncio.BaseProtocol]) -> None:
        config, loop = self._config, asyncio.get_running_loop()
        for protocol in self.sockets.keys() & config.tls.keys():
            self.tls[protocol] = ServerTls(protocol, config.tls[protocol])
        for protocol, group in self.sockets.items():
            tls, factory = self.tls.get(protocol), partial(accept, protocol)
            for listening in group:
                server = await loop.create_server(
                    tls.checking_depth(factory) if tls else factory,
                    sock=listening.dup(),
                    backlog=config.backlog,
                    ssl=tls.context if tls else None,
                    ssl_handshake_timeout=config.tls_handshake_timeout / 1000 if tls else None,
                )
                self._servers.append(server)
                log.info("listening for %s on %s", protocol, sockets.describe(listening))
            if kind := _AS_RABBITMQ_LOGS.get(protocol):
                for last in {each.getsockname()[1]: each for each in group}.values():
                    log.info("started %s listener on %s", kind, sockets.describe(last))
        for control in sockets.bind_control(config.control_dirs):
            server = await loop.create_unix_server(partial(accept, "control"), sock=control)
            self._servers.append(server)

    def close(self) -> None:
        for server in self._servers:
            server.close()
        for listening in (each for group in self.sockets.values() for each in group):
            listening.close()
        self.sockets.clear()
