"""Waits for what clients on this machine have already sent.

On Linux a byte is nearly always readable once it is sent. macOS delivers it later, from a queue.
So a marker is sent through that queue: when it arrives, so has everything before it.
"""

import asyncio
import socket
from collections.abc import Collection
from contextlib import suppress

from leveret.core.clients import Client

CATCH_UP_TURNS = 200
# One for the acknowledgement that a sender may be waiting for, and one for what it then sends.
QUIET_MARKERS = 2
MARKER_SECONDS = 1
# A client that keeps talking is waited for this long, and then only while it has bytes unread.
QUIET_SECONDS = 0.1


async def catch_up(clients: Collection[Client]) -> None:
    """A busy client cannot stall this."""
    now, quiet, received = asyncio.get_running_loop().time, 0, _received_from(clients)
    deadline = now() + QUIET_SECONDS
    for _ in range(CATCH_UP_TURNS):
        await _pass_marker()
        before, received = received, _received_from(clients)
        quiet = quiet + 1 if received == before else 0
        is_quiet = quiet >= QUIET_MARKERS or now() > deadline
        if is_quiet and not any(client.has_input() for client in clients):
            return


def _received_from(clients: Collection[Client]) -> list[int]:
    return [client.bytes_received for client in clients]


async def _pass_marker() -> None:
    # Where the system refuses it, turns of the loop must do.
    with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as own:
        own.setblocking(False)
        own.bind(("127.0.0.1", 0))
        own.connect(own.getsockname())
        own.send(b".")
        async with asyncio.timeout(MARKER_SECONDS):
            await asyncio.get_running_loop().sock_recv(own, 1)
    await asyncio.sleep(0)
