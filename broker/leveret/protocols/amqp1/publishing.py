"""A link on which a client publishes."""

from typing import Final

from leveret.core.amqp1.kinds import Malformed, Symbol
from leveret.core.amqp1.reading import SectionReader
from leveret.core.amqp1.sections import Sections
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import NotFound, Refused
from leveret.core.base.message import NOWHERE, Address, Message, build_address
from leveret.core.publisher import Publisher
from leveret.core.queues.queue import Queue
from leveret.protocols.amqp1 import addresses, faults, frames
from leveret.protocols.amqp1.addresses import NodeAddress
from leveret.protocols.amqp1.faults import INVALID_FIELD, PRECONDITION_FAILED, Fault, LinkFault
from leveret.protocols.amqp1.link import AFTERTHOUGHT_SECONDS, IncomingLink
from leveret.protocols.amqp1.outcomes import Outcomes
from leveret.protocols.amqp1.performatives import AttachFrame, Rejected, encoded, error_of
from leveret.protocols.amqp1.scanning import Scanner
from leveret.protocols.amqp1.windows import Windows

LINK_CREDIT: Final = 170


class PublishingLink(IncomingLink):
    def __init__(
        self, windows: Windows, attach: AttachFrame, address: str | None, node: NodeAddress | None
    ) -> None:
        """Without a node it is anonymous, and each message says where it goes."""
        super().__init__(windows, attach, address, LINK_CREDIT)
        self._node = node
        self._fixed: Address | None = None
        if node is not None and node.key is not None:
            self._fixed = build_address(node.exchange, node.key)
        self._session = windows.session
        self._publisher = Publisher(windows.counters, self._on_unroutable, True)
        self._publisher.is_answered = False
        self._publisher.channel = windows.number
        self._reader = SectionReader()
        self._outcomes = Outcomes(windows)
        self._is_routed = True
        self._queue: Queue | None = None
        # The last message's, while they repeat.
        self._sections: Sections | None = None
        self._address = NOWHERE
        self._wanted: object = None  # Its `to` or its subject.

    def start(self) -> None:
        if self._node is not None and self._node.queue is not None:
            queue = self._queue = self._session.vhost.queues.get(self._node.queue)
            if queue is not None:
                queue.on_deleted = queue.on_deleted or {}
                queue.on_deleted[self._lose_queue] = None
        super().start()

    def send_due(self) -> None:
        self._outcomes.send_due()
        super().send_due()

    def unconfirmed(self) -> int:
        return self._outcomes.unconfirmed() + super().unconfirmed()

    def on_transfer(self, transfer: Scanner, end: int) -> None:
        try:
            super().on_transfer(transfer, end)
        except LinkFault as fault:
            if self._node is None and transfer.settled == 1:
                fault.info = {Symbol("delivery-tag"): transfer.delivery_tag()}
            raise

    def must_wait(self) -> bool:
        return self.windows.is_blocked

    def on_message(
        self, delivery_id: int, settled: bool, data: bytes, start: int, end: int
    ) -> None:
        try:
            sections, body = self._reader.read(data, start, end)
        except Malformed as error:
            raise LinkFault(faults.DECODE_ERROR, str(error)) from None
        publisher = self._publisher
        publisher.confirming, self._is_routed = not settled, True
        if not settled:
            publisher.counters.publish_confirm += 1
        try:
            if sections is not self._sections:
                self._address, self._sections = self._address_of(sections), sections
            message = Message(self._address, sections, body)
            ticket = self._session.publish(message, publisher, not settled)
        except Undecided:
            publisher.counters.publish_confirm -= not settled  # It will be counted again.
            raise
        except Refused as error:
            if not settled:
                self._reject(delivery_id, Fault(faults.RESOURCE_LIMIT_EXCEEDED, str(error)))
        except NotFound as error:
            self._misaddressed(delivery_id, settled, LinkFault(faults.NOT_FOUND, str(error)))
        except LinkFault as fault:
            self._misaddressed(delivery_id, settled, fault)
        else:
            if settled:
                return
            if self._is_routed:
                self._outcomes.accept(delivery_id, ticket, publisher.last_exchange)
            else:
                self._outcomes.refuse(delivery_id, frames.RELEASED_STATE)

    def _on_unroutable(self, message: Message, mandatory: bool) -> None:
        self._is_routed = False

    def _reject(self, delivery_id: int, fault: Fault) -> None:
        self._outcomes.refuse(delivery_id, encoded(Rejected(error_of(fault))))

    def _misaddressed(self, delivery_id: int, settled: bool, fault: LinkFault) -> None:
        """An anonymous link outlives that, if the client can be told in an outcome."""
        if self._node is None and not settled:
            self._reject(delivery_id, fault)
            return
        if not settled:
            self._outcomes.refuse(delivery_id, frames.RELEASED_STATE)
        raise fault

    def _address_of(self, sections: Sections) -> Address:
        if sections.needs_review:
            _check_copies(sections.annotations().get("x-cc", []))
        if self._fixed is not None:
            return self._fixed
        wanted = sections.fields().get("to" if self._node is None else "subject")
        if wanted != self._wanted or wanted is None:
            self._address, self._wanted = self._address_from(wanted), wanted
        return self._address

    def _address_from(self, wanted: object) -> Address:
        if self._node is not None:
            key = wanted if isinstance(wanted, str) else ""
            if not addresses.is_short(key):
                raise LinkFault(INVALID_FIELD, "a subject that is a routing key exceeds 255 bytes")
            return build_address(self._node.exchange, key)
        if not isinstance(wanted, str):
            raise LinkFault(
                PRECONDITION_FAILED, "anonymous terminus requires 'to' address to be set"
            )
        node = addresses.parse_v2(wanted)
        if node is None:
            raise LinkFault(PRECONDITION_FAILED, f"bad 'to' address string: {wanted}")
        return build_address(node.exchange, node.key or "")

    def _lose_queue(self) -> None:
        self.windows.connection.loop.call_soon(self._await_deletion)

    def _await_deletion(self) -> None:
        """The detach follows the reply to whoever deleted the queue, which waits for the store."""
        assert self._queue is not None
        ticket = self._session.vhost.journal.topology.ticket_for(self._queue.key)
        if ticket is None:
            self._detach_later()
        else:
            ticket.when_done(self._detach_later)

    def _detach_later(self) -> None:
        self.windows.connection.loop.call_later(AFTERTHOUGHT_SECONDS, self._detach)

    def _detach(self) -> None:
        if self._queue is not None and not self.is_closed:
            fault = LinkFault(faults.RESOURCE_DELETED, f"{self._queue.label} was deleted")
            self.windows.fail_soon(self.handle, fault)

    def close(self) -> None:
        if self._queue is not None and self._queue.on_deleted is not None:
            self._queue.on_deleted.pop(self._lose_queue, None)
        self._outcomes.close()
        super().close()


def _check_copies(keys: object) -> None:
    if not isinstance(keys, list) or not all(
        isinstance(key, str) and addresses.is_short(key) for key in keys
    ):
        raise LinkFault(INVALID_FIELD, "bad value for 'x-cc' message-annotation")
