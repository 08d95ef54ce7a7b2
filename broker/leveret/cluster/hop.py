"""A connection between two nodes. Each proves that it knows the secret in the database."""

import asyncio
import hmac
import json
import secrets
import ssl
from collections.abc import Awaitable, Callable
from typing import Any, cast

from leveret.cluster.directory import Peer

GREETING_SECONDS = 2
NONCE_BYTES = 16
PROOF_BYTES = 32
MAX_NOTE_BYTES = 512 * 1024 * 1024

Note = dict[str, Any]


class Hop(asyncio.Protocol):
    """Exchanges a few notes. Its transport can then be given to another protocol."""

    def __init__(
        self, secret: str, on_accept: Callable[["Hop"], Awaitable[None]] | None = None
    ) -> None:
        self._secret = secret.encode()
        self._on_accept = on_accept
        self._received = bytearray()
        self._arrival = asyncio.Event()
        self._wanted = NONCE_BYTES + PROOF_BYTES
        self._nonces = b""
        self._roles = (b"acceptor", b"dialler") if on_accept else (b"dialler", b"acceptor")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast("asyncio.Transport", transport)
        if self._on_accept:
            self._task = asyncio.ensure_future(self._on_accept(self))

    def data_received(self, data: bytes) -> None:
        self._received += data
        if len(self._received) >= self._wanted:
            self.transport.pause_reading()
        self._arrival.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._arrival.set()

    async def greet(self) -> None:
        """Raises OSError unless the other side is a node of this cluster."""
        async with asyncio.timeout(GREETING_SECONDS):
            self.transport.write(ours := secrets.token_bytes(NONCE_BYTES))
            theirs = await self._take(NONCE_BYTES)
            self._nonces = theirs + ours if self._on_accept else ours + theirs
            self.transport.write(self._proof(self._roles[0], b""))
            await self._check_proof(b"")

    def send(self, note: Note) -> None:
        data = json.dumps(note).encode()
        self.transport.write(len(data).to_bytes(4) + data + self._proof(self._roles[0], data))

    async def receive(self) -> Note:
        size = int.from_bytes(await self._take(4))
        if size > MAX_NOTE_BYTES:
            raise ConnectionError("a note from another node is too large")
        data = await self._take(size)
        await self._check_proof(data)
        note: Note = json.loads(data)
        return note

    def leftover(self) -> bytes:
        return bytes(self._received)

    def _proof(self, role: bytes, data: bytes) -> bytes:
        return hmac.digest(self._secret, role + self._nonces + data, "sha256")

    async def _check_proof(self, data: bytes) -> None:
        if not hmac.compare_digest(
            await self._take(PROOF_BYTES), self._proof(self._roles[1], data)
        ):
            raise ConnectionError("the other side is not a node of this cluster")

    async def _take(self, size: int) -> bytes:
        self._wanted = size
        while len(self._received) < size:
            if self.transport.is_closing():
                raise ConnectionError("the other node hung up")
            self.transport.resume_reading()
            self._arrival.clear()
            await self._arrival.wait()
        data = bytes(self._received[:size])
        del self._received[:size]
        return data


async def dial(peer: Peer, secret: str, context: ssl.SSLContext | None) -> Hop:
    async with asyncio.timeout(GREETING_SECONDS):
        _, hop = await asyncio.get_running_loop().create_connection(
            lambda: Hop(secret), peer.host, peer.port, ssl=context
        )
    try:
        await hop.greet()
    except BaseException:
        hop.transport.abort()
        raise
    return hop
