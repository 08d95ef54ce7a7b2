"""The pair of links to /management: requests come on one, and replies leave on its namesake."""

from collections import deque
from typing import Final

from leveret.core.amqp1.kinds import Malformed
from leveret.core.log.ticket import Ticket
from leveret.protocols.amqp1.addresses import MANAGEMENT
from leveret.protocols.amqp1.faults import DECODE_ERROR, PRECONDITION_FAILED, SessionFault
from leveret.protocols.amqp1.link import IncomingLink, OutgoingLink
from leveret.protocols.amqp1.management.requests import respond
from leveret.protocols.amqp1.performatives import AttachFrame
from leveret.protocols.amqp1.windows import Windows

REQUEST_CREDIT: Final = 8
MAX_UNSENT_REPLIES: Final = 1000
MAX_REQUEST_BYTES: Final = 128 * 1024  # It is decoded whole.


class ResponseLink(OutgoingLink):
    def __init__(self, windows: Windows, attach: AttachFrame) -> None:
        super().__init__(windows, attach, MANAGEMENT, True)
        self._unstored: deque[tuple[Ticket | None, bytes]] = deque()

    def available(self) -> int:
        return len(self.posted) + len(self._unstored)

    def answer(self, ticket: Ticket | None, reply: bytes) -> None:
        """In order, each after its ticket. The session's other links go on meanwhile."""
        self.reserve_for(reply)
        self._unstored.append((ticket, reply))
        if ticket is None:
            self._post_stored()
        else:
            ticket.when_done(self._post_stored)

    def _post_stored(self) -> None:
        unstored = self._unstored
        while unstored and ((ticket := unstored[0][0]) is None or ticket.stored):
            self.post(unstored.popleft()[1])

    def close(self) -> None:
        self._unstored.clear()
        super().close()


class RequestLink(IncomingLink):
    def __init__(self, windows: Windows, attach: AttachFrame) -> None:
        super().__init__(windows, attach, MANAGEMENT, REQUEST_CREDIT)
        self.max_message_size = MAX_REQUEST_BYTES
        self.partner: ResponseLink | None = None

    def on_message(
        self, delivery_id: int, settled: bool, data: bytes, start: int, end: int
    ) -> None:
        partner = self.partner
        if partner is None or partner.is_closed:
            raise SessionFault(
                PRECONDITION_FAILED, "received transfer on half open management link pair"
            )
        if partner.available() >= MAX_UNSENT_REPLIES or partner.is_flooded():
            raise SessionFault(
                PRECONDITION_FAILED, "insufficient credit for the replies on the management link"
            )
        try:
            partner.answer(*respond(self.windows.session, data[start:end], self.windows.on_token))
        except Malformed as error:
            raise SessionFault(DECODE_ERROR, str(error)) from None
