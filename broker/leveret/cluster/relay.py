"""Joins a client to the node that owns its vhost."""

import asyncio
from collections.abc import Callable
from typing import cast

from leveret.cluster.hop import Note
from leveret.net.disguise import disguised

# What the owner is told of a client's socket, so that it judges the client and not the relay.
FACTS = ("peername", "sockname", "peercert", "cipher", "websocket", "proxied_tls")
MAX_RECORDED_BYTES = 1024 * 1024


def facts_of(transport: asyncio.BaseTransport) -> Note:
    return {name: transport.get_extra_info(name) for name in FACTS}


def attach(
    transport: asyncio.Transport,
    protocol: asyncio.Protocol,
    received: bytes,
    facts: Note | None = None,
) -> None:
    """Give an open transport to a new protocol, with what has been read from it so far."""
    transport.set_protocol(protocol)
    protocol.connection_made(transport if facts is None else disguised(transport, _told(facts)))
    if not transport.is_closing():
        transport.resume_reading()
        if received:
            protocol.data_received(received)


def _told(facts: Note) -> Note:
    told = {name: facts.get(name) for name in FACTS}
    return {name: tuple(each) if isinstance(each, list) else each for name, each in told.items()}


class Pipe(asyncio.Protocol):
    """One direction of a relay."""

    def __init__(self, other: asyncio.Transport, on_end: Callable[[], object]) -> None:
        self._other = other
        self._on_end = on_end

    def data_received(self, data: bytes) -> None:
        if not self._other.is_closing():
            self._other.write(data)

    def pause_writing(self) -> None:
        if not self._other.is_closing():
            self._other.pause_reading()

    def resume_writing(self) -> None:
        if not self._other.is_closing():
            self._other.resume_reading()

    def connection_lost(self, error: Exception | None) -> None:
        self._other.close()
        self._on_end()


class Doorway(asyncio.Protocol):
    """Records what a client says until its vhost is known, so that the owner can hear it too."""

    def __init__(self, greeter: Callable[["Doorway"], asyncio.Protocol | None]) -> None:
        """`greeter` gives the protocol that talks to the client meanwhile, if any must."""
        self._greeter = greeter
        self._inner: asyncio.Protocol | None = None
        self.recorded = bytearray()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        self._inner = self._greeter(self)
        if self._inner:
            self._inner.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self.recorded += data
        if self._inner is None:
            self.transport.pause_reading()
        elif len(self.recorded) > MAX_RECORDED_BYTES:
            self.transport.abort()
        else:
            self._inner.data_received(data)

    def connection_lost(self, error: Exception | None) -> None:
        if self._inner:
            self._inner.connection_lost(error)

    def admit(self) -> None:
        """Leave the client with the protocol that greeted it."""
        if self._inner:
            self.transport.set_protocol(self._inner)

    def replace(self, successor: asyncio.Protocol) -> None:
        """That protocol has handed the client over."""
        self._inner = successor

    def hold(self) -> None:
        """Take the client back from that protocol."""
        self._inner = None
