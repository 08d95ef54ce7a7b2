"""A connection's open transactions. Nothing in one is routed or settled until its COMMIT."""

from collections.abc import Callable
from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher
from leveret.core.queues.unacked import Delivery, Holder
from leveret.core.session import Session
from leveret.protocols.stomp.faults import Complaint, bad_value, shown

MAX_OPEN: Final = 1000
MAX_STEPS: Final = 50_000  # SEND, ACK and NACK frames, in all of them. Others wait for a commit.
MAX_NAME_BYTES: Final = 1024


class Postponed:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.receipts: list[bytes] = []  # Of those messages.
        self.settlements: list[tuple[int, int]] = []  # A tag and an outcome.
        self.size = 0


class Transactions:
    def __init__(self, session: Session, publisher: Publisher, holder: Holder) -> None:
        self.open: dict[bytes, Postponed] = {}
        self._session = session
        self._publisher = publisher
        self._holder = holder
        self._steps = 0

    def begin(self, name: bytes) -> None:
        if len(name) > MAX_NAME_BYTES:
            raise bad_value(b"transaction", name, f"at most {MAX_NAME_BYTES} bytes")
        if name in self.open:
            raise Complaint("Bad transaction", f'Transaction "{shown(name)}" has already begun\n')
        if len(self.open) >= MAX_OPEN:
            raise PreconditionFailed(f"the limit of {MAX_OPEN} open transactions is reached")
        self.open[name] = Postponed()

    def add_message(self, name: bytes, message: Message, receipt: bytes | None) -> None:
        postponed = self._extend(name)
        self._session.unfinished.add(message.weight())
        postponed.size += message.weight()
        postponed.messages.append(message)
        if receipt is not None:
            postponed.receipts.append(receipt)

    def add_settlement(self, name: bytes, tag: int, outcome: int) -> None:
        self._extend(name).settlements.append((tag, outcome))

    def end(self, name: bytes) -> Postponed:
        postponed = self.find(name)
        del self.open[name]
        self._steps -= len(postponed.messages) + len(postponed.settlements)
        self._session.unfinished.remove(postponed.size)
        return postponed

    def commit(
        self, postponed: Postponed, has_receipt: bool, take: Callable[[Holder, int], list[Delivery]]
    ) -> Ticket | None:
        """All of it reaches the store in one batch. If it raises, the connection must end."""
        holder = self._holder
        self._publisher.confirming = has_receipt or len(postponed.receipts) > 0
        for tag, outcome in postponed.settlements:
            holder.uncommitted.append((take(holder, tag), outcome))
        return self._session.publish_whole(postponed.messages, self._publisher, holder)

    def _extend(self, name: bytes) -> Postponed:
        postponed = self.find(name)
        if self._steps >= MAX_STEPS:
            raise PreconditionFailed(f"the limit of {MAX_STEPS} uncommitted frames is reached")
        self._steps += 1
        return postponed

    def find(self, name: bytes) -> Postponed:
        postponed = self.open.get(name)
        if postponed is None:
            raise Complaint("Bad transaction", f'Invalid transaction identifier: "{shown(name)}"\n')
        return postponed
