"""Holds a connection from a proxy until its header has come, and then steps out of the way."""

import asyncio
import logging
from collections.abc import Callable
from typing import Any, NamedTuple, cast

from leveret.core.auth.users import is_loopback
from leveret.core.base.actor import Actor
from leveret.core.events.logbook import note
from leveret.core.node import Node
from leveret.net.disguise import disguised
from leveret.net.proxy_header import BadProxyHeader, ProxyHeader, read_header
from leveret.net.tls import ServerTls

NO_ADDRESS = "0.0.0.0"


class ProxiedListener(NamedTuple):
    node: Callable[[], Node]  # A restart makes a new one.
    accept: Callable[[], asyncio.BaseProtocol]
    tls: ServerTls | None
    tls_seconds: float
    takes_destination: bool  # Otherwise a client is said to have reached the listener's own port.
    has_room: Callable[[], bool]
    waiting: set["Vestibule"]


def facts_from(header: ProxyHeader, proxy: tuple[str, int]) -> dict[str, Any]:
    """A client is on loopback only if the header says so, and comes from there itself."""
    if header.is_proxys_own:
        return {}
    host, port = header.source or (NO_ADDRESS, proxy[1])
    if is_loopback(host) and not is_loopback(proxy[0]):
        host = proxy[0]  # It means that machine's loopback, not ours.
    facts = {"peername": (host, port), "proxied_tls": header.tls}
    return facts | ({"sockname": header.destination} if header.destination else {})


class Vestibule(asyncio.Protocol):
    def __init__(self, listener: ProxiedListener) -> None:
        self._listener = listener
        self._received = b""
        self._securing: asyncio.Task[None] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._socket = cast("asyncio.Transport", transport)
        self._proxy = self._end("peername")
        seconds = self._listener.node().tuning.handshake_timeout / 1000
        self._deadline = asyncio.get_running_loop().call_later(
            seconds, self._refuse, "no whole PROXY header came within handshake_timeout"
        )
        if self._listener.has_room():
            self._listener.waiting.add(self)
        else:
            self._refuse("the limit of connections is reached")

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._securing:  # The handshake has just ended, and this is what followed it.
            return
        try:
            header = read_header(self._received)
        except BadProxyHeader as error:
            self._refuse(str(error))
        else:
            if header:
                self._admit(header)

    def eof_received(self) -> None:
        """One that has said nothing is only a probe of the port."""
        if self._received and not self._securing:
            self._refuse("it ended in the middle of its PROXY header")

    def connection_lost(self, error: Exception | None) -> None:
        self._leave()
        if self._securing:
            self._securing.cancel()

    def abort(self) -> None:
        self.connection_lost(None)
        self._socket.abort()

    def _admit(self, header: ProxyHeader) -> None:
        self._deadline.cancel()
        if not self._listener.takes_destination:
            header = header._replace(destination=None)
        facts, rest = facts_from(header, self._proxy), self._received[header.size :]
        self._received = b""
        if tls := self._listener.tls:
            self._socket.pause_reading()
            self._securing = asyncio.create_task(self._secure(tls, rest, facts))
        else:
            self._hand_over(self._socket, rest, facts)

    async def _secure(self, tls: ServerTls, hello: bytes, facts: dict[str, Any]) -> None:
        try:
            secured = await asyncio.get_running_loop().start_tls(
                self._socket,
                self,
                tls.context_after(hello),
                server_side=True,
                ssl_handshake_timeout=self._listener.tls_seconds,
            )
        except OSError:
            secured = None
        self._securing = None
        if secured is None:
            self._leave()  # The loop closes the socket, once it has sent the client its alert.
        else:
            self._hand_over(secured, self._received, facts)

    def _hand_over(self, transport: asyncio.Transport, rest: bytes, facts: dict[str, Any]) -> None:
        self._leave()
        protocol = self._listener.accept()
        transport.set_protocol(protocol)
        protocol.connection_made(disguised(transport, facts))
        if rest and not transport.is_closing():
            # The first may have passed the socket on already.
            cast("asyncio.Protocol", transport.get_protocol()).data_received(rest)

    def _leave(self) -> None:
        self._deadline.cancel()
        self._listener.waiting.discard(self)

    def _refuse(self, reason: str) -> None:
        actor = Actor("", "{}:{} -> {}:{}".format(*self._proxy, *self._end("sockname")))
        summed = self._listener.node().events.logbook.connections
        note(summed, logging.WARNING, actor, f": refused, since {reason}", reason)
        self.abort()

    def _end(self, name: str) -> tuple[str, int]:
        host, port, *_ = self._socket.get_extra_info(name) or (NO_ADDRESS, 0)
        return host, port
