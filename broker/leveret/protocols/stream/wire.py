"""A connection as its handshake, publishers and subscriptions see it."""

import logging
from asyncio import BaseTransport
from functools import partial
from typing import Final

from leveret.core.base.errors import BrokerError, InternalError, NotAllowed
from leveret.core.base.meters import STREAM_PROTOCOL, Meter
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Holder
from leveret.net.connection import Connection
from leveret.net.outlet import Outlet
from leveret.protocols.site import Site
from leveret.protocols.stream import codec, codes

CLOSE_SECONDS: Final = 1

log: Final = logging.getLogger("leveret.connection")


class StreamWire(Connection):
    def __init__(self, site: Site) -> None:
        super().__init__(site.node, site.flusher)
        self.site = site
        self.counters = Meter()
        self.counters.protocol = STREAM_PROTOCOL
        self.frame_max = site.config.streams.frame_max  # 0 means no limit.
        self.deliver_version = 1
        self.watches_stalls = True
        self._correlation = 0
        self._awaits_room = False

    def connection_made(self, transport: BaseTransport) -> None:
        super().connection_made(transport)
        self.outlet = Outlet(self.outbox)

    def lose_stream(self, stream: Queue) -> None:
        """It is deleted, or out of bounds. The client hears of that once."""
        raise NotImplementedError

    def lose_forbidden_streams(self) -> None:
        """Its user has logged in again."""
        raise NotImplementedError

    def new_correlation(self) -> int:
        self._correlation = (self._correlation + 1) & 0x7FFFFFFF
        return self._correlation

    def has_room_for(self, holder: Holder) -> bool:
        """If not, its consumers are resumed when that changes."""
        if self.outlet.has_room():
            return True
        if not self._awaits_room:
            self._awaits_room = True
            self.outbox.on_room.append(partial(self._on_room, holder))
        return False

    def _on_room(self, holder: Holder) -> None:
        self._awaits_room = False
        holder.resume_stalled()

    def reply(
        self, key: int, correlation: int, code: int, rest: bytes = b"", ticket: Ticket | None = None
    ) -> None:
        head = codec.number(correlation, 4) + codec.number(code, 2)
        self.outlet.reply(ticket, codec.frame(key | codes.RESPONSE, head + rest))

    def warn_of(self, what: str, error: BrokerError) -> None:
        """The protocol has only a code for it, so the cause goes to the log."""
        self.warn(f"{what}: {str(error)!r}")

    def fail(self, error: Exception) -> None:
        """Nothing more is read. The socket stays open for a moment, or the farewell may be lost."""
        if not isinstance(error, BrokerError):
            log.error("%s: internal error", self.name, exc_info=error)
            error = InternalError(f"{type(error).__name__}; see the broker's log")
        if self.closing:
            return
        self.warn_of("closing the connection", error)
        if self.session is None:
            self.hang_up()
            return
        reason = to_bytes(str(error))[:SHORT_STRING_MAX].decode("utf-8", "ignore")
        farewell = codec.number(1, 4) + codec.number(codes.outcome_of(error), 2)
        self.deaf = True
        self.release()
        self.outbox.send_last(codec.frame(codes.CLOSE, farewell + codec.string(reason)))
        self.set_deadline(CLOSE_SECONDS)

    def on_expiry(self) -> None:
        self.disconnect(NotAllowed("the token has expired"))

    def disconnect(self, error: BrokerError) -> None:
        """As on RabbitMQ, without a farewell: clients take one as final, and do not reconnect."""
        if self.session is None:
            self.abort()
        else:
            text = f"closing the connection: {str(error)!r}"
            self.write_log(self.logbook.connections, logging.INFO, text, text)
            self.hang_up()
