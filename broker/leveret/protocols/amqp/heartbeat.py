"""Heartbeats in both directions. They run on real time, whatever the broker's clock does."""

import logging
from asyncio import TimerHandle
from typing import TYPE_CHECKING

from leveret.protocols.amqp.frames import HEARTBEAT_FRAME

if TYPE_CHECKING:
    from leveret.protocols.amqp.connection import Connection

# There are two ticks to an interval, and a client may be silent for two intervals.
SILENT_TICKS = 5

log = logging.getLogger("leveret")


class Heartbeat:
    __slots__ = ("_connection", "_received", "_sent", "_silent", "_timer", "seconds")

    def __init__(self, connection: "Connection") -> None:
        self._connection = connection
        self.seconds = 0
        self._timer: TimerHandle | None = None
        self._sent = self._received = self._silent = 0

    def start(self, seconds: int) -> None:
        self.seconds = seconds
        if seconds:
            self._timer = self._connection.loop.call_later(seconds / 2, self._tick)

    def stop(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _tick(self) -> None:
        connection = self._connection
        heard = connection.bytes_received != self._received or connection.paused
        self._silent = 0 if heard else self._silent + 1
        if self._silent >= SILENT_TICKS:
            log.warning(
                "%s: missed heartbeats, timeout %ds", connection.handshake.name, self.seconds
            )
            connection.abort()
            return
        if connection.outbox.bytes_sent == self._sent and not connection.transport.is_closing():
            # Past the outbox, which may be waiting for the disk.
            connection.transport.write(HEARTBEAT_FRAME)
        self._sent, self._received = connection.outbox.bytes_sent, connection.bytes_received
        self.start(self.seconds)
