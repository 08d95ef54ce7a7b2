"""One client's socket: passes frames to sessions, and catches what they raise."""

from typing import Final

from leveret.core.amqp1.kinds import Malformed
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.counters import Counters
from leveret.core.base.errors import BrokerError, NotAllowed
from leveret.core.base.table import Table
from leveret.core.clients import ConnectionView
from leveret.core.queues.unacked import count_unacked
from leveret.net.outlet import Outlet
from leveret.protocols.amqp1 import faults, frames, performatives
from leveret.protocols.amqp1.composites import Composite
from leveret.protocols.amqp1.faults import Fault, SessionFault
from leveret.protocols.amqp1.frames import DISPOSITION, FLOW, TRANSFER, FrameCutter
from leveret.protocols.amqp1.handshake import Opening
from leveret.protocols.amqp1.performatives import (
    AttachFrame,
    BeginFrame,
    CloseFrame,
    DetachFrame,
    EndFrame,
)
from leveret.protocols.amqp1.scanning import ABSENT, Scanner
from leveret.protocols.amqp1.session import AmqpSession
from leveret.protocols.amqp1.views import view_connection
from leveret.protocols.messaging import MessagingConnection, level_for
from leveret.protocols.site import Site

CLOSE_SECONDS: Final = 3
_SMALL_FRAME: Final = 4096


class Amqp1Connection(MessagingConnection, FrameCutter):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self.expect_frames(site.node.tuning.initial_frame_max)
        self.expects_header = True
        self.sessions: dict[int, AmqpSession] = {}
        self.opening = Opening(self, self)
        self._scanner = Scanner()
        self._due: list[AmqpSession] = []
        # Of sessions that have ended, those that still held frames. A number may be used again.
        self._draining: dict[int, Outlet] = {}

    def serve(self, data: bytes) -> None:
        try:
            self.feed(data)
        except Fault as fault:
            if not self.deaf:  # Or else the socket may be a relay's by now.
                self.fail(fault)
                self.hang_up()
        self._scanner.data = b""
        for session in self._due:
            session.send_due()
        self._due.clear()

    # Frames.

    def on_header(self, header: bytes) -> None:
        if not self.deaf:
            self.opening.on_header(header)

    def on_frame(self, kind: int, channel: int, data: bytes, start: int, end: int) -> bool:
        if self.deaf:
            return True
        try:
            if self.session is None:
                self._outside_session(kind, performatives.parse(data[start:end])[0])
            elif kind != frames.AMQP:
                raise Fault(faults.FRAMING_ERROR, f"a frame of type {kind} after the handshake")
            else:
                return self._dispatch(channel, data, start, end)
        except Undecided as undecided:
            self.wait_for(undecided.when_over)
            return False
        except Exception as error:
            self.fail(error)
        return True

    def _outside_session(self, kind: int, performative: Composite) -> None:
        if not self.closing:
            self.opening.on_frame(kind, performative)
        elif isinstance(performative, CloseFrame):
            self.hang_up()

    def _dispatch(self, channel: int, data: bytes, start: int, end: int) -> bool:
        scanner, session = self._scanner, self.sessions.get(channel)
        code = scanner.read(data, start, end)
        if code != DISPOSITION or scanner.settled != 1:
            if self.must_wait_for_client():
                return False
            if code == TRANSFER and session is not None and self._must_wait_to_publish(session):
                return False
        is_usual = code == TRANSFER or (code == DISPOSITION and scanner.is_accepted)
        if session is not None and is_usual and end - start <= _SMALL_FRAME:
            self._pass_to(session, code, end)
            return True
        self.start_timing()
        if session is not None and code in (TRANSFER, DISPOSITION, FLOW):
            self._pass_to(session, code, end)
        else:
            self._on_other_frame(channel, performatives.parse(data[start:end])[0])
        self.stop_timing()
        return True

    def _pass_to(self, session: AmqpSession, code: int, end: int) -> None:
        scanner = self._scanner
        try:
            if code == TRANSFER:
                if not session.is_listed:
                    session.is_listed = True
                    self._due.append(session)
                session.on_transfer(scanner, end)
            elif code == DISPOSITION:
                session.on_disposition(scanner)
            else:
                session.on_flow(scanner)
        except Undecided as undecided:  # Its link has parked the message.
            self.wait_for(undecided.when_over, self._publish_parked)
        except (BrokerError, SessionFault) as error:
            session.fail(error, ABSENT if code == DISPOSITION else scanner.handle)

    def _must_wait_to_publish(self, session: AmqpSession) -> bool:
        """Under an alarm the window holds it back, so that its dispositions are still read."""
        return (
            self.has_added
            and not session.is_blocked
            and self.must_wait_for_store(session.session.vhost.journal)
        )

    def _on_other_frame(self, channel: int, performative: Composite) -> None:
        session, limit = self.sessions.get(channel), self.opening.channel_max
        if channel > limit:
            raise Fault(
                faults.FRAMING_ERROR,
                f"channel number ({channel}) exceeds maximum channel number ({limit:d})",
            )
        if isinstance(performative, CloseFrame):
            self._on_close()
        elif session is None:
            if isinstance(performative, BeginFrame):  # Any other may be for one that has failed.
                self._begin(channel, performative)
        elif isinstance(performative, AttachFrame):
            try:
                session.on_attach(performative)
            except SessionFault as fault:
                session.fail(fault, int(performative.handle))
        elif isinstance(performative, DetachFrame):
            session.on_detach(performative)
        elif isinstance(performative, EndFrame):
            session.on_end()
        else:
            text = f"Unexpected frame {performative.title}"
            session.fail(SessionFault(faults.ILLEGAL_STATE, text), ABSENT)

    def _begin(self, channel: int, begin: BeginFrame) -> None:
        assert self.session is not None
        if begin.remote_channel is not None:
            raise Fault(faults.ILLEGAL_STATE, "a begin answers a session that was never begun")
        outlet = self._draining.pop(channel, None) or Outlet(self.outbox)
        self.session.forget_verdicts()  # On RabbitMQ each session begins with none.
        session = self.sessions[channel] = AmqpSession(
            self, self.session, channel, outlet, self.opening.opened, begin, self._forget
        )
        session.on_token = self._renew

    def _forget(self, channel: int) -> None:
        ended = self.sessions.pop(channel)
        if ended.outlet.held:
            self._draining[channel] = ended.outlet
        ended.session.retire(ended.counters)

    def alarms_changed(self) -> None:
        for session in self.sessions.values():
            session.set_blocked(len(self.node.alarms) > 0)
        if not self.node.alarms:
            self.loop.call_soon(self._publish_parked)
        self.resume()

    def _publish_parked(self) -> None:
        self.insist(self._publish_unblocked, self.fail)

    def _publish_unblocked(self) -> None:
        for session in list(self.sessions.values()):
            session.publish_unblocked()

    # Tokens.

    def on_expiry(self) -> None:
        self.fail(NotAllowed("credential expired"))

    def _renew(self, token: str) -> None:
        session = self.session
        if session is not None and session.identity is not None:
            renewal = self.site.logins.renew(session.identity, token, session.actor)
            if not renewal.done():  # Otherwise there is no token to renew.
                self.after(renewal, self._renewed)

    def _renewed(self, identity: Identity | None) -> None:
        assert self.session is not None
        try:
            if identity is None:
                raise NotAllowed("credential update failed. For details see the broker logfile.")
            self.assume(identity)
            self.session.require_entry(self.peer[0])
            self.session.cancel_forbidden_consumers()
        except Exception as error:
            self.fail(error)

    # Looking at it.

    def traffic(self) -> list[Counters]:
        return [session.counters for session in self.sessions.values()]

    def view(self) -> ConnectionView:
        return view_connection(self, self.opening, list(self.sessions.values()))

    def client_properties(self) -> Table:
        return self.opening.client_properties

    def count_unacked(self) -> dict[str, int]:
        return count_unacked([session.holder for session in self.sessions.values()])

    # Closing.

    def _on_close(self) -> None:
        for session in list(self.sessions.values()):
            session.publish_parked()
        self.release()
        self.outbox.send_last(performatives.framed(0, CloseFrame()))
        self.hang_up()

    def on_silence(self, seconds: int) -> None:
        description = "no frame received from client within idle timeout threshold"
        self.fail(Fault(faults.RESOURCE_LIMIT_EXCEEDED, description))

    def disconnect(self, error: BrokerError) -> None:
        if self.session is None and not self.closing:
            self.abort()
        else:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        if self.closing:
            return
        fault = self._fault_of(error)
        text = f"{fault.condition} - {fault}"
        level = level_for(error)
        self.write_log(self.logbook.connections, level, f"closing the connection: {text!r}", text)
        if not self.opening.may_explain(error):
            self.hang_up()
            return
        self.opening.answer()
        self.release()
        self.outbox.send_last(performatives.framed(0, CloseFrame(performatives.error_of(fault))))
        self.set_deadline(CLOSE_SECONDS)
        self.resume()

    def _fault_of(self, error: Exception) -> Fault:
        if isinstance(error, Fault):
            return error
        if isinstance(error, BrokerError):
            return faults.fault_of(error)
        if isinstance(error, Malformed):
            return Fault(faults.DECODE_ERROR, str(error))
        return Fault(faults.INTERNAL_ERROR, str(self.as_broker_error(error)))

    def wind_up(self) -> None:
        """The core's session then gives back what all of these hold, at once."""
        for session in self.sessions.values():
            session.holder.closing = True
        for session in list(self.sessions.values()):
            session.fall_silent()
            self._forget(session.number)
        if self.session is not None and self.session.vhost.journal.failing:
            for outlet in self._draining.values():
                outlet.drop_held()
