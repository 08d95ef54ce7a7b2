"""A connection as its handshake, publishers and subscriptions see it."""

import logging
from asyncio import BaseTransport
from typing import Final

from leveret.core.base.errors import BrokerError, NotAllowed
from leveret.core.base.meters import STREAM_PROTOCOL, Meter
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.net.cutter import Cutter
from leveret.net.outlet import Outlet
from leveret.protocols.messaging import MessagingConnection
from leveret.protocols.site import Site
from leveret.protocols.stream import codec, codes

CLOSE_SECONDS: Final = 1


class StreamWire(MessagingConnection, Cutter):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.counters = Meter()
        self.counters.protocol = STREAM_PROTOCOL
        self.expect_frames(site.config.streams.frame_max)  # 0 means no limit.
        self.deliver_version = 1
        self._correlation = 0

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
        error = self.as_broker_error(error)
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
