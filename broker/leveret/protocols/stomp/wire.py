"""A connection as its handshake and its commands see it: receipts, errors, and the way to fail."""

import logging
from asyncio import BaseTransport
from typing import Final

from leveret.core.base.errors import BrokerError
from leveret.core.base.text import to_bytes
from leveret.core.log.ticket import Ticket
from leveret.net.outlet import Outlet
from leveret.protocols.messaging import MessagingConnection, level_for
from leveret.protocols.site import Site
from leveret.protocols.stomp import frames
from leveret.protocols.stomp.faults import Complaint, Dismissal
from leveret.protocols.stomp.frames import Head, Splitter

VERSIONS: Final = (b"1.0", b"1.1", b"1.2")
MAX_FIRST_FRAME: Final = 64 * 1024  # Until a vhost is open.
CLOSE_SECONDS: Final = 0.5
_MAX_LOGGED: Final = 300


class StompWire(MessagingConnection):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.settings = site.config.stomp
        self.splitter = Splitter(MAX_FIRST_FRAME)
        self.version = b""
        self.session_id = b""

    def connection_made(self, transport: BaseTransport) -> None:
        super().connection_made(transport)
        self.outlet = Outlet(self.outbox)

    def begin(self) -> None:
        self.set_deadline(self.settings.login_timeout / 1000)
        if self.settings.implicit_connect or self.largest_frame() < MAX_FIRST_FRAME:
            self.splitter.max_size = self.largest_frame()

    def largest_frame(self) -> int:
        """As on RabbitMQ, stomp.max_frame_size does not hold over WebSocket."""
        if self.is_web():
            return self.node.tuning.max_message_size + frames.MAX_HEAD_BYTES
        return self.settings.max_frame_size

    def start_serving(self) -> None:
        """Its session is open."""
        raise NotImplementedError

    def send_receipt(self, receipt: bytes | None, ticket: Ticket | None) -> None:
        """It waits for its ticket and for earlier receipts. Deliveries go on meanwhile."""
        if receipt is not None:
            self.outlet.reply(
                ticket, b"RECEIPT\nreceipt-id:" + frames.escape(receipt) + b"\n\n\0\n"
            )

    def complain(self, complaint: Complaint, headers: dict[bytes, bytes]) -> None:
        self._log(logging.WARNING, "sent the error", complaint)
        self.outlet.reply(None, _error_frame(complaint, headers))

    def fail(self, error: Exception, head: Head | None = None) -> None:
        """Tell the client what is wrong with this frame. All but a mere complaint closes."""
        complaint = error if isinstance(error, Complaint) else self._dismissal_for(error)
        if self.closing:
            return
        receipt = None if head is None else head.headers.get(b"receipt")
        headers = {} if receipt is None else {b"receipt-id": receipt}
        if not isinstance(complaint, Dismissal):
            self.complain(complaint, headers)
            return
        self._log(level_for(error), "closing the connection with the error", complaint)
        is_writing, self.deaf = self.splitter.has_more(), True
        self.release()
        self.outbox.send_last(_error_frame(complaint, headers))
        if is_writing:  # To close on a client that still writes may lose the error.
            self.loop.call_later(CLOSE_SECONDS, self._close_late)
        else:
            self.hang_up()

    def _close_late(self) -> None:
        if self in self.node.clients:
            self.hang_up()

    def _dismissal_for(self, error: Exception) -> Dismissal:
        error = self.as_broker_error(error)
        return Dismissal(error.title.lower(), error.reply_text)

    def _log(self, level: int, what: str, complaint: Complaint) -> None:
        gist = f"{what} {complaint.title!r}"
        text = f"{gist}: {str(complaint).strip()[:_MAX_LOGGED]!r}"
        self.write_log(self.logbook.connections, level, text, gist)

    def disconnect(self, error: BrokerError) -> None:
        if self.session is None and not self.closing:
            self.abort()
        else:
            self.fail(error)


def _error_frame(complaint: Complaint, extra: dict[bytes, bytes]) -> bytes:
    headers = {
        b"message": to_bytes(complaint.title),
        b"content-type": b"text/plain",
        b"version": b",".join(VERSIONS),
    }
    # Clients decode it, and some end a frame at the first NUL.
    detail = to_bytes(str(complaint)).decode("utf-8", "replace").replace("\0", "\ufffd")
    return frames.encode(b"ERROR", headers | extra, detail.encode())
