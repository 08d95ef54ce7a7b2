"""The line that sends. Only the outcome `accepted` confirms a message."""

from collections import deque
from typing import Any, Final

from leveret.core.amqp1.rendering import Renderer
from leveret.core.base.message import Message
from leveret.links.amqp1.end import Amqp1End, LinkListener
from leveret.links.ends import REFUSES, Line
from leveret.links.sockets import FRAME_MAX
from leveret.protocols.amqp import codec
from leveret.protocols.amqp1 import frames
from leveret.protocols.amqp1.composites import composite_of
from leveret.protocols.amqp1.frames import MASK, TRANSFER_SIZE, TransferHeads
from leveret.protocols.amqp1.performatives import Received, Rejected, Released
from leveret.protocols.amqp1.scanning import ABSENT, Scanner

_NO_STATE: Final = b"\x40"


class SinkLine(Line, LinkListener):
    """A message's number is one more than its delivery's id. It is already attached."""

    def __init__(self, end: Amqp1End, settled: bool) -> None:
        super().__init__(end, 0)
        end.listener = self
        self._far = end
        self._sends_settled = settled
        self._heads = TransferHeads(0, 0, settled)
        self._room = min(end.far_frame_max, FRAME_MAX) - TRANSFER_SIZE
        self._renderer = Renderer()
        self._credit = 0
        self._published = 0
        self._settled = 0  # So is each number below it.
        self._settled_early: set[int] = set()
        self._rest: deque[bytes] = deque()  # The frames of a message that wait for the window.

    def request(self, method: codec.Method, values: list[Any]) -> None:
        """For confirm.select, since the link has had its mode from the start."""
        self.answer([])

    def has_room(self) -> bool:
        is_allowed = self._credit > 0 and self._far.window > 0 and not self._rest
        return self._far.has_room() and is_allowed and self.is_open()

    def publish(self, message: Message, mandatory: bool) -> None:
        delivery_id, room = self._published & MASK, self._room
        self._published += 1
        self._credit -= 1
        head, body, tail = self._renderer.render(message, False, 0)
        whole = head + body + tail
        for start in range(0, len(whole), room):
            piece, more = whole[start : start + room], start + room < len(whole)
            self._rest.append(self._heads.head(delivery_id, len(piece), more) + piece)
        self._send_rest()

    def _send_rest(self) -> None:
        far = self._far
        while self._rest and far.window > 0 and self.is_open():
            far.outbox.send(self._rest.popleft())
            far.window -= 1
            far.next_outgoing_id = (far.next_outgoing_id + 1) & MASK

    def is_between_messages(self) -> bool:
        return not self._rest

    def on_flow(self, flow: Scanner) -> None:
        if flow.handle != ABSENT and flow.link_credit != ABSENT:
            seen = 0 if flow.delivery_count == ABSENT else flow.delivery_count
            self._credit = flow.link_credit - frames.distance(self._published & MASK, seen)
        self._send_rest()
        if flow.handle != ABSENT and flow.echo:
            state = frames.link_state(0, self._published & MASK, max(0, self._credit))
            self._far.send_flow(state, 3)
        self.party.room_made()

    def on_disposition(self, disposition: Scanner) -> None:
        is_taken = disposition.is_accepted
        if self._sends_settled or not disposition.is_receiver:
            return
        if not (is_taken or self._is_refusal(disposition)):
            return
        if disposition.settled != 1:
            settling = frames.disposition(0, False, disposition.first, disposition.last, _NO_STATE)
            self._far.outbox.send(settling)
        first = max(self._number_of(disposition.first), self._settled + 1)
        last = min(self._number_of(disposition.last), self._published)
        if first > self._settled + 1:
            for number in range(first, last + 1):
                self._settled_early.add(number)
                self.party.confirmed(number, False, is_taken)
        elif first <= last:
            self._settle_to(last)
            self.party.confirmed(last, True, is_taken)

    def _number_of(self, delivery_id: int) -> int:
        return self._published + 1 - frames.distance(self._published & MASK, delivery_id)

    def _settle_to(self, last: int) -> None:
        early = self._settled_early
        if early:
            early.difference_update(range(self._settled + 1, last + 1))
            while last + 1 in early:
                last += 1
                early.remove(last)
        self._settled = last

    def _is_refusal(self, disposition: Scanner) -> bool:
        state = disposition.state()
        outcome = None if state is None else composite_of(state)
        if isinstance(outcome, Rejected):
            why = None if outcome.error is None else outcome.error.description
            self.refusal = f"rejects messages: {why:.500}" if why else REFUSES
        elif isinstance(outcome, Released):
            self.refusal = "releases messages, as when no queue is bound for them"
        elif outcome is None or isinstance(outcome, Received):
            return disposition.settled == 1
        return True

    def hold(self, is_held: bool) -> None:
        pass

    def let_go(self) -> None:
        self._rest.clear()
