"""The broker's end of a link, in either direction: its credit, and the framing of its messages."""

import struct
from collections import deque
from typing import Any, Final

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.message import OVERHEAD
from leveret.core.queues.queue import Queue
from leveret.protocols.amqp1 import faults, frames
from leveret.protocols.amqp1.faults import INVALID_FIELD, LinkFault, SessionFault
from leveret.protocols.amqp1.frames import MASK, TransferHeads
from leveret.protocols.amqp1.performatives import MIXED, SETTLED, UNSETTLED, AttachFrame
from leveret.protocols.amqp1.scanning import ABSENT, Scanner
from leveret.protocols.amqp1.windows import Windows

_MODES: Final = {UNSETTLED: "unsettled", SETTLED: "settled", MIXED: "mixed"}
MAX_POSTED_BYTES: Final = 8 * 1024 * 1024
# RabbitMQ's Python client fails if it reads some news together with the reply that it waits for.
# RabbitMQ sends such news a moment later, from another process.
AFTERTHOUGHT_SECONDS: Final = 0.03
# A queue may have to read before it knows whether a drain is over. It is asked again this soon.
_FIRST_LOOK_SECONDS: Final = 0.001
_LAST_LOOK_SECONDS: Final = 0.1


class LinkEnd:
    def __init__(self, windows: Windows, attach: AttachFrame, address: str | None) -> None:
        self.windows = windows
        self.name = attach.name
        self.handle = int(attach.handle)
        self.address = address
        self.delivery_count = 0
        self.credit = 0
        self.is_closed = False
        self.temporary: Queue | None = None  # A dynamic node, which ends with the link.

    def start(self) -> None:
        """The client has been answered."""

    def on_flow(self, flow: Scanner) -> None:
        raise NotImplementedError

    def why_broken(self) -> SessionFault:
        """For `fail_soon`, if the cause was not yet plain."""
        raise NotImplementedError

    def close(self) -> None:
        self.is_closed = True
        if self.temporary is not None:
            session = self.windows.session
            session.vhost.delete_queue(self.temporary, session.actor)

    def describe(self) -> dict[str, Any]:
        """Under the names of the management API."""
        return {
            "handle": self.handle,
            "link_name": self.name,
            "delivery_count": self.delivery_count,
            "credit": self.credit,
        }


class IncomingLink(LinkEnd):
    """The client sends."""

    def __init__(
        self, windows: Windows, attach: AttachFrame, address: str | None, credit: int
    ) -> None:
        super().__init__(windows, attach, address)
        self.credit = self._full_credit = credit
        self.delivery_count = int(attach.initial_delivery_count or 0)
        self.max_message_size = windows.connection.node.tuning.max_message_size
        self._is_credit_due = False
        self.is_listed = False  # Among those that `send_due` at the end of this read.
        self._mode = MIXED if attach.snd_settle_mode is None else int(attach.snd_settle_mode)
        # A message that comes in several frames.
        self._id = ABSENT
        self._is_settled = False
        self._pieces = bytearray()
        # What waits for an alarm to end, or for a permission: ids, whether settled, and bytes.
        self._parked: deque[tuple[int, bool, bytes]] = deque()

    def start(self) -> None:
        self._tell_credit()

    def _tell_credit(self) -> None:
        self._is_credit_due = True
        self.send_due()

    def must_wait(self) -> bool:
        return False

    def on_message(
        self, delivery_id: int, settled: bool, data: bytes, start: int, end: int
    ) -> None:
        raise NotImplementedError

    def send_due(self) -> None:
        if self._is_credit_due and not self.is_closed:
            self._is_credit_due = False
            state = frames.link_state(self.handle, self.delivery_count, self.credit)
            self.windows.send_flow(state, 3)

    def on_flow(self, flow: Scanner) -> None:
        if flow.echo:
            self._tell_credit()

    def on_transfer(self, transfer: Scanner, end: int) -> None:
        if self._id != ABSENT:
            self._check_sequel(transfer)
        elif transfer.delivery_id == ABSENT:
            raise LinkFault(INVALID_FIELD, "the first transfer of a message has no delivery-id")
        else:
            self._use_credit()
            if not (transfer.more or transfer.aborted):
                self._check_size(end - transfer.end)
                settled = transfer.settled == 1
                self._check_settling(settled, transfer)
                self._arrive(transfer.delivery_id, settled, transfer.data, transfer.end, end)
                return
            self._id, self._is_settled = transfer.delivery_id, False
        self._is_settled = self._is_settled or transfer.settled == 1
        if transfer.aborted:
            self._take_pieces()
            return
        self._keep(transfer.data, transfer.end, end)
        if not transfer.more:
            delivery_id, whole = self._id, bytes(self._take_pieces())
            self._check_settling(self._is_settled, transfer)
            self._arrive(delivery_id, self._is_settled, whole, 0, len(whole))

    def _arrive(self, delivery_id: int, settled: bool, data: bytes, start: int, end: int) -> None:
        if self._parked or self.must_wait():
            self._parked.append(self._charged(delivery_id, settled, data[start:end]))
        else:
            self._try(delivery_id, settled, data, start, end)

    def _try(self, delivery_id: int, settled: bool, data: bytes, start: int, end: int) -> None:
        try:
            self.on_message(delivery_id, settled, data, start, end)
        except Undecided:
            self._parked.appendleft(self._charged(delivery_id, settled, data[start:end]))
            raise

    def _charged(self, delivery_id: int, settled: bool, data: bytes) -> tuple[int, bool, bytes]:
        self.windows.reserve(len(data) + OVERHEAD)
        return delivery_id, settled, data

    def _unpark(self) -> tuple[int, bool, bytes]:
        parked = self._parked.popleft()
        self.windows.session.unfinished.remove(len(parked[2]) + OVERHEAD)
        return parked

    def _use_credit(self) -> None:
        """It is always renewed: the session's window and the socket hold a client back."""
        if self.credit == 0:
            raise LinkFault(faults.TRANSFER_LIMIT_EXCEEDED, "the link has no credit")
        self.credit -= 1
        self.delivery_count = (self.delivery_count + 1) & MASK
        if self.credit <= self._full_credit // 2:
            self.credit, self._is_credit_due = self._full_credit, True

    def _check_size(self, size: int) -> None:
        if size > self.max_message_size:
            raise faults.too_large(size, self.max_message_size)

    def _check_settling(self, settled: bool, transfer: Scanner) -> None:
        if self._mode == (UNSETTLED if settled else SETTLED):
            raise LinkFault(
                INVALID_FIELD,
                f"sender settle mode is '{_MODES[self._mode]}' but transfer settled flag "
                f"is interpreted as being '{str(settled).lower()}'",
            )
        if transfer.settles_second and not settled:
            raise LinkFault(faults.NOT_IMPLEMENTED, "rcv-settle-mode second not supported")

    def _check_sequel(self, transfer: Scanner) -> None:
        if transfer.delivery_id not in (ABSENT, self._id):
            raise LinkFault(
                INVALID_FIELD,
                f"delivery-id of continuation transfer ({transfer.delivery_id}) differs from "
                f"delivery-id on first transfer ({self._id})",
            )
        if self._is_settled and transfer.settled == 0:
            raise LinkFault(INVALID_FIELD, "a continuation transfer takes back 'settled'")

    def _keep(self, data: bytes, start: int, end: int) -> None:
        self._check_size(len(self._pieces) + end - start)
        self.windows.reserve(end - start)
        self._pieces.extend(memoryview(data)[start:end])

    def _take_pieces(self) -> bytearray:
        pieces, self._pieces, self._id = self._pieces, bytearray(), ABSENT
        self.windows.session.unfinished.remove(len(pieces))
        return pieces

    def publish_parked(self) -> None:
        """The wait is over, or the client is leaving in good order."""
        while self._parked:
            delivery_id, settled, data = self._unpark()
            self._try(delivery_id, settled, data, 0, len(data))
        self.send_due()

    def unconfirmed(self) -> int:
        return len(self._parked)

    def close(self) -> None:
        self._take_pieces()
        while self._parked:
            self._unpark()
        super().close()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "snd_settle_mode": _MODES[self._mode],
            "target_address": self.address,
            "max_message_size": self.max_message_size,
            "unconfirmed_messages": self.unconfirmed(),
        }


class OutgoingLink(LinkEnd):
    """The client receives."""

    def __init__(
        self, windows: Windows, attach: AttachFrame, address: str | None, settled: bool
    ) -> None:
        super().__init__(windows, attach, address)
        self.is_settled = settled
        self.max_message_size = int(attach.max_message_size or 0)
        self.posted: deque[bytes] = deque()  # Settled messages that no queue holds.
        self.posted_bytes = 0
        self._heads = TransferHeads(windows.number, self.handle, settled)
        self._is_draining = False
        self._next_look = 0.0  # In seconds, if one has been arranged.

    def available(self) -> int:
        return len(self.posted)

    def is_flooded(self) -> bool:
        return self.posted_bytes > MAX_POSTED_BYTES

    def has_room(self) -> bool:
        return self.credit > 0 and self.windows.has_room()

    def on_flow(self, flow: Scanner) -> None:
        if flow.link_credit != ABSENT:
            seen = 0 if flow.delivery_count == ABSENT else flow.delivery_count
            on_the_way = frames.distance(self.delivery_count, seen)
            self.credit = min(MASK, max(0, flow.link_credit - on_the_way))
        self._is_draining = flow.drain
        self.go_on()
        if flow.echo and not flow.drain:
            self._send_flow(False)

    def go_on(self) -> None:
        while self.posted and self.has_room():
            message, holder = self.posted.popleft(), self.windows.holder
            self._release(len(message))
            holder.last_tag += 1
            self.transfer(holder.last_tag, b"", message, b"")
        if self.posted and self.credit:
            self.windows.when_room(self.go_on)
        self._end_drain()

    def reserve_for(self, message: bytes) -> None:
        """Before it is posted. Raises SessionFault if the connection's links hold too much."""
        self.windows.reserve(len(message))
        self.posted_bytes += len(message)

    def _release(self, size: int) -> None:
        self.windows.session.unfinished.remove(size)
        self.posted_bytes -= size

    def post(self, message: bytes) -> None:
        self.posted.append(message)
        self.go_on()

    def transfer(self, tag: int, head: bytes, body: bytes, tail: bytes) -> None:
        size = len(head) + len(body) + len(tail)
        try:
            if 0 < self.max_message_size < size:
                raise faults.too_large(size, self.max_message_size)
            self.windows.transfer(self._heads, tag, head, body, tail)
        except SessionFault as fault:
            self.windows.is_ended = True  # No later delivery may pass the id that it has used.
            self.windows.fail_soon(self.handle, fault)
            return
        self.credit -= 1
        self.delivery_count = (self.delivery_count + 1) & MASK
        if self._is_draining and self.credit == 0:
            self._end_drain()

    def _end_drain(self) -> None:
        if not self._is_draining or self.is_closed:
            return
        windows = self.windows
        if windows.is_between_messages() and (self.credit == 0 or self.available() == 0):
            self.delivery_count, self.credit = (self.delivery_count + self.credit) & MASK, 0
            self._is_draining = False
            self._send_flow(True)
        elif not windows.has_room():
            windows.when_room(self.go_on)
        elif not self._next_look:
            self._look_again(_FIRST_LOOK_SECONDS)

    def _look_again(self, seconds: float) -> None:
        self._next_look = seconds
        self.windows.connection.loop.call_later(seconds, self._look)

    def _look(self) -> None:
        self._end_drain()
        seconds, self._next_look = self._next_look, 0.0
        if self._is_draining and not self.is_closed and self.windows.has_room():
            self._look_again(min(2 * seconds, _LAST_LOOK_SECONDS))

    def _send_flow(self, is_drained: bool) -> None:
        state = frames.link_state(self.handle, self.delivery_count, self.credit)
        more = struct.pack(">BIB", 0x70, min(MASK, self.available()), 0x41 if is_drained else 0x42)
        self.windows.send_flow(state + more, 5)

    def close(self) -> None:
        self.credit = 0
        self.posted.clear()
        self._release(self.posted_bytes)
        self.windows.abandon(self._heads)
        super().close()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {
            "source_address": self.address,
            "queue_name": "",
            "send_settled": self.is_settled,
            "max_message_size": self.max_message_size or "unlimited",
            "filter": [],
        }
