"""An AMQP session: passes frames to its links, and decides what an error ends."""

import logging
from collections.abc import Callable
from functools import partial

from leveret.core.base.errors import BrokerError
from leveret.core.queues.rereading import await_dead_letters
from leveret.core.queues.unacked import count_unacked
from leveret.core.session import Session
from leveret.net.connection import Connection
from leveret.net.outlet import Outlet
from leveret.protocols.amqp1 import attaching, faults, frames
from leveret.protocols.amqp1.faults import Fault, LinkFault, SessionFault
from leveret.protocols.amqp1.link import IncomingLink, LinkEnd
from leveret.protocols.amqp1.performatives import (
    AttachFrame,
    BeginFrame,
    DetachFrame,
    EndFrame,
    OpenFrame,
    error_of,
)
from leveret.protocols.amqp1.scanning import ABSENT, Scanner
from leveret.protocols.amqp1.settling import settle
from leveret.protocols.amqp1.windows import Windows


class AmqpSession(Windows):
    def __init__(
        self,
        connection: Connection,
        session: Session,
        number: int,
        outlet: Outlet,
        opened: OpenFrame,
        begin: BeginFrame,
        on_end: Callable[[int], None],
    ) -> None:
        super().__init__(connection, session, number, outlet, int(opened.max_frame_size), begin)
        self.links: dict[int, LinkEnd] = {}
        self.is_listed = False  # Among those that `send_due` at the end of this read.
        self.handle_max = min(
            int(begin.handle_max), connection.node.tuning.link_max_per_session - 1
        )
        self._container_id = opened.container_id
        self._on_end = on_end
        # Those that the broker has detached. What the client sent before it knew is ignored.
        self._detached: set[int] = set()
        self._due: list[IncomingLink] = []
        self.holder.shared_prefetch = 0
        self.holder.why_closing = "its session ended"
        self.holder.join_budget()
        if self.holder.tap is not None:
            self.holder.tap.channel = number
        self.send(
            BeginFrame(
                remote_channel=number,
                next_outgoing_id=0,
                incoming_window=self.offered_window(),
                outgoing_window=frames.MASK,
                handle_max=self.handle_max,
            )
        )

    # Frames. Each may raise what `fail` takes.

    def on_transfer(self, transfer: Scanner, end: int) -> None:
        self.count_transfer()
        link = self.links.get(transfer.handle)
        if not isinstance(link, IncomingLink):
            self._require_detached(transfer.handle)
            return
        if not link.is_listed:
            link.is_listed = True
            self._due.append(link)
        link.on_transfer(transfer, end)

    def send_due(self) -> None:
        """At the end of a read, so that one frame answers many."""
        self.is_listed = False
        for link in self._due:
            link.is_listed = False
            link.send_due()
        self._due.clear()
        if self.is_window_due and not self.is_ended:
            self.send_flow()

    def on_flow(self, flow: Scanner) -> None:
        was_shut = self.remote_incoming_window == 0
        self.note_window(flow)
        link = self.links.get(flow.handle)
        if link is not None:
            link.on_flow(flow)
        elif flow.handle != ABSENT:
            self._require_detached(flow.handle)
        elif flow.echo:
            self.send_flow()
        if was_shut:
            self.go_on()

    def on_disposition(self, disposition: Scanner) -> None:
        if disposition.is_receiver:  # The broker settles first, so a sender has nothing to add.
            settle(self, disposition)
            if self.holder.condemned_in:
                self.connection.wait_for(partial(await_dead_letters, self.holder))

    def on_attach(self, attach: AttachFrame) -> None:
        handle = int(attach.handle)
        if handle > self.handle_max:
            raise SessionFault(
                faults.FRAMING_ERROR,
                f"link handle value ({handle}) exceeds "
                f"maximum link handle value ({self.handle_max})",
            )
        if handle in self.links:
            raise SessionFault(faults.HANDLE_IN_USE, f"link handle {handle} is in use")
        self._detached.discard(handle)
        making = attaching.Attaching(self, self._container_id, attach)
        try:
            link = self.links[handle] = making.make_link(self.links.values())
        except (BrokerError, Fault) as error:
            fault = _as_fault(error)
            if isinstance(fault, LinkFault):
                self.send(attaching.refusal(attach))
            raise fault from None
        self.send(making.answer)
        link.start()

    def on_detach(self, detach: DetachFrame) -> None:
        handle = int(detach.handle)
        link = self.links.get(handle)
        if isinstance(link, IncomingLink):
            self._publish_parked([link])
        if handle in self.links:
            self._close_link(handle)
            self.send(DetachFrame(handle, detach.closed))
        self._detached.discard(handle)

    def on_end(self) -> None:
        self.publish_parked()
        if not self.holder.closing:
            self._end(EndFrame())

    def _require_detached(self, handle: int) -> None:
        if handle not in self._detached:
            raise SessionFault(faults.UNATTACHED_HANDLE, f"Unattached link handle: {handle}")

    # Alarms.

    def publish_parked(self) -> None:
        self._publish_parked(self._incoming())

    def publish_unblocked(self) -> None:
        """A request to /management waits for no alarm, since it may be what clears it."""
        self._publish_parked([link for link in self._incoming() if not link.must_wait()])

    def _incoming(self) -> list[IncomingLink]:
        return [each for each in self.links.values() if isinstance(each, IncomingLink)]

    def _publish_parked(self, links: list[IncomingLink]) -> None:
        for link in links:
            try:
                link.publish_parked()
            except (BrokerError, SessionFault) as error:
                self.fail(error, link.handle)

    # Failing.

    def fail(self, error: Exception, handle: int) -> None:
        """Ends that link or the session. Raises what costs more."""
        fault = _as_fault(error)
        if not isinstance(fault, SessionFault):
            raise fault
        is_link = isinstance(fault, LinkFault) and handle != ABSENT
        what = f"link {handle} of session" if is_link else "session"
        text = f"{fault.condition} - {fault}"
        summed = self.connection.logbook.channels
        self.connection.write_log(
            summed, logging.WARNING, f"closing {what} {self.number}: {text!r}", text
        )
        if is_link:
            self._close_link(handle)
            self._detached.add(handle)
            self.send(DetachFrame(handle, True, error_of(fault)))
        else:
            self._end(EndFrame(error_of(fault)))

    def fail_soon(self, handle: int, fault: SessionFault | None) -> None:
        self.connection.loop.call_soon(self._fail_link, self.links.get(handle), fault)

    def _fail_link(self, link: LinkEnd | None, fault: SessionFault | None) -> None:
        if link is not None and not self.holder.closing and (self.is_ended or not link.is_closed):
            self.fail(fault or link.why_broken(), link.handle)

    def time_out(self, limit: int) -> None:
        self.holder.why_closing = "its session passed the consumer timeout"
        description = (
            f"delivery acknowledgement on session {self.number} timed out. "
            f"Timeout value used: {limit} ms"
        )
        self.fail(SessionFault(faults.PRECONDITION_FAILED, description), ABSENT)

    # Ending.

    def _close_link(self, handle: int) -> None:
        link = self.links.pop(handle, None)
        if link is not None:
            link.close()
            self.connection.loop.call_soon(self.go_on)  # It may have been in mid-message.

    def _end(self, farewell: EndFrame) -> None:
        self.connection.warn_of_unacked(f"session {self.number}", count_unacked([self.holder]))
        self.fall_silent()
        self.session.release([self.holder])
        self.send(farewell)
        self._on_end(self.number)

    def fall_silent(self) -> None:
        """All of ending, but for giving its messages back."""
        self.is_ended = self.holder.closing = True
        if self.session.vhost.journal.failing:
            self.outlet.drop_held()
        links, self.links = self.links, {}
        for link in links.values():
            link.close()


def _as_fault(error: Exception) -> Exception:
    return faults.fault_of(error) if isinstance(error, BrokerError) else error
