"""Opens the end of a link that is across a socket: TCP, TLS, and the client's handshake."""

import asyncio
import os
import socket
import ssl
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import cast

from pamqp.commands import Connection as Methods

from leveret.config.tls import Tls
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.links.ends import LinkError
from leveret.links.remote import RemoteEnd
from leveret.links.sockets import FRAME_MAX, SocketEnd
from leveret.links.uris import AmqpUri
from leveret.net.tls import client_context
from leveret.protocols.amqp import frames
from leveret.version import VERSION

CAPABILITIES = (
    "publisher_confirms", "exchange_exchange_bindings", "basic.nack", "consumer_cancel_notify",
    "connection.blocked", "authentication_failure_close",
)  # fmt: skip


async def dial(
    uri: AmqpUri, name: str, properties: Mapping[str, object] | None = None
) -> RemoteEnd:
    """`name` and `properties` are what it tells the broker of itself. Raises LinkError."""
    end = RemoteEnd(uri.shown, uri.vhost)
    async with connecting(end, uri):
        await greet(end, uri, {"connection_name": name, **(properties or {})})
    return end


@asynccontextmanager
async def connecting(end: SocketEnd, uri: AmqpUri) -> AsyncIterator[None]:
    """The handshake goes inside, under the same timeout. If it fails, the socket is closed."""
    try:
        async with asyncio.timeout(uri.connection_timeout / 1000):
            context = await _context_for(uri)
            server_name = None if context is None else uri.server_name
            await end.loop.create_connection(
                lambda: cast("asyncio.Protocol", end), cast("str", uri.host), uri.port,
                ssl=context, server_hostname=server_name,
            )  # fmt: skip
            try:
                yield
            except BaseException:
                end.fail("the handshake failed")
                raise
    except TimeoutError:
        raise end.error(f"no answer within {uri.connection_timeout / 1000:g} s") from None
    except (OSError, ValueError) as error:
        raise end.error(f"cannot connect: {_describe(error)}") from None


async def _context_for(uri: AmqpUri) -> ssl.SSLContext | None:
    if uri.tls is None:
        return None
    try:
        context = await asyncio.to_thread(_load, uri.tls)
    except (OSError, ValueError) as error:
        raise LinkError(f"{uri.shown}: cannot use its TLS files: {_describe(error)}") from None
    if uri.server_name == "":
        context.check_hostname = False
    return context


def _load(tls: Tls) -> ssl.SSLContext:
    for path in (tls.cacertfile, tls.certfile, tls.keyfile):
        if os.path.exists(path) and not os.path.isfile(path):  # A pipe would hold this thread.
            raise ValueError("one of them is not a regular file")
    return client_context(tls)


def _describe(error: Exception) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted ({error.verify_message})"
    if isinstance(error, ssl.SSLError):
        return f"TLS failed ({error.reason or error})"
    if isinstance(error, socket.gaierror):
        return "the host is not known"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno).lower()
    return str(error) or "the connection was closed"


async def greet(end: RemoteEnd, uri: AmqpUri, properties: Mapping[str, object]) -> None:
    """From the protocol header to an open vhost. If that fails, the socket is closed."""
    try:
        _, _, told, offered, _ = await end.greeting
        end.cluster_name = told.text("cluster_name") or ""
        mechanism = uri.mechanism.upper()
        if uri.host is not None and mechanism.encode() not in offered.split():
            raise end.error(f"it does not offer the mechanism {mechanism}")
        own = {"product": "Leveret", "version": VERSION, **properties}
        channel_max, frame_max, heartbeat = await end.main.call(
            Methods.StartOk,
            client_properties=Table.of(own | {"capabilities": dict.fromkeys(CAPABILITIES, True)}),
            mechanism=mechanism,
            response=_response(uri),
            locale="en_US",
        )
        end.channel_max = _lowest(channel_max, uri.channel_max, 2**16 - 1)
        end.frame_max = max(frames.MIN_FRAME_MAX, _lowest(frame_max, uri.frame_max or FRAME_MAX))
        heartbeat = uri.heartbeat and _lowest(heartbeat, uri.heartbeat)
        end.main.send(Methods.TuneOk, end.channel_max, end.frame_max, heartbeat)
        if heartbeat:
            end.start_heartbeats(heartbeat, frames.HEARTBEAT_FRAME)
        await end.main.call(Methods.Open, virtual_host=uri.vhost)
    except BaseException:
        end.fail("the handshake failed")
        raise


def _lowest(*limits: int) -> int:
    return min(limit for limit in limits if limit)


def _response(uri: AmqpUri) -> bytes:
    user, password = uri.user or "guest", "guest" if uri.password is None else uri.password
    if uri.mechanism == "plain":
        return to_bytes(f"\0{user}\0{password}")
    if uri.mechanism == "amqplain":
        return Table.of({"LOGIN": user, "PASSWORD": password}).encode()
    return b""
