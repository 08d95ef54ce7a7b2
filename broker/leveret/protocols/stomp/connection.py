"""One client's socket: cuts its bytes into frames, and catches what their handlers raise."""

from typing import Final

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.counters import Counters
from leveret.core.base.errors import FrameError, NotAllowed
from leveret.core.base.table import Table
from leveret.core.clients import ConnectionView
from leveret.core.queues.unacked import count_unacked
from leveret.net.pacing import FIRST_LOOK
from leveret.protocols.site import Site
from leveret.protocols.stomp.channel import StompChannel
from leveret.protocols.stomp.commands import HANDLERS, refuse_unknown
from leveret.protocols.stomp.frames import Head
from leveret.protocols.stomp.handshake import StompHandshake
from leveret.protocols.stomp.sending import Sending
from leveret.protocols.stomp.views import CLIENT_PROPERTIES, view_connection
from leveret.protocols.stomp.wire import StompWire

_MANY_HEADERS: Final = 32


class StompConnection(StompWire):
    def __init__(self, site: Site) -> None:
        super().__init__(site)
        self._handshake = StompHandshake(self)
        self._channel: StompChannel | None = None
        self._sending: Sending | None = None

    def start_serving(self) -> None:
        assert self.session
        if refusal := self.node.channel_refusal(self.session.user):
            raise NotAllowed(refusal)
        self._channel = StompChannel(self, self.session)
        self._sending = Sending(self._channel)
        self.splitter.max_size = self.largest_frame()

    def serve(self, data: bytes) -> None:
        self.splitter.add(data)
        try:
            self._serve_frames()
        except FrameError as error:
            self.fail(error)

    def _serve_frames(self) -> None:
        splitter, steps = self.splitter, 0
        next_look = FIRST_LOOK
        while not (self.paused or self.deaf):
            head = splitter.peek()
            if head is None:
                return
            is_costly = len(head.headers) > _MANY_HEADERS
            if is_costly:
                self.start_timing()
            try:
                if not self._on_frame(head):
                    continue
            except Undecided as undecided:
                self.wait_for(undecided.when_over)
                return
            except Exception as error:
                self.fail(error, head)
            splitter.advance()
            if is_costly:
                self.stop_timing()
            steps += 1
            if steps == next_look:
                next_look = self.look_at_turn(steps)

    def _on_frame(self, head: Head) -> bool:
        """Returns False if the frame is to be offered again."""
        channel, sending = self._channel, self._sending
        if self.must_wait_for_client():
            self.paused = True
        elif channel is None or sending is None:
            return self._handshake.on_frame(head)
        elif head.command != b"SEND":
            HANDLERS.get(head.command, refuse_unknown)(channel, head)
            return True
        elif self.must_wait_to_publish(channel.session.vhost.journal):
            self.paused = True
        else:
            sending.send(head, self.splitter.body)
            return True
        return False

    def wind_up(self) -> None:
        self.splitter.forget()
        channel, self._channel, self._sending = self._channel, None, None
        if channel is not None:
            channel.close()

    def traffic(self) -> list[Counters]:
        return [] if self._channel is None else [self._channel.counters]

    def count_unacked(self) -> dict[str, int]:
        return {} if self._channel is None else count_unacked([self._channel.holder])

    def client_properties(self) -> Table:
        return Table.of(CLIENT_PROPERTIES)

    def view(self) -> ConnectionView:
        return view_connection(self, self._handshake, self._channel)
