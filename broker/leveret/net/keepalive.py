"""Has the system find dead peers, for a protocol without heartbeats."""

import socket
from asyncio import BaseTransport
from contextlib import suppress

IDLE_SECONDS = 300  # As in Redis.
_TIMES = {
    "TCP_KEEPIDLE": IDLE_SECONDS,
    "TCP_KEEPALIVE": IDLE_SECONDS,  # macOS's name for it.
    "TCP_KEEPINTVL": 100,
    "TCP_KEEPCNT": 3,
}


def keep_alive(transport: BaseTransport) -> None:
    if (own := transport.get_extra_info("socket")) is not None:
        with suppress(OSError):  # The peer may have gone already.
            own.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name, value in _TIMES.items():
                if hasattr(socket, name):
                    own.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
