"""One client's socket: passes frames to channels, and catches what they raise."""

from typing import Final

from pamqp import commands

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.counters import Counters
from leveret.core.base.errors import (
    ChannelError,
    ChannelMisuse,
    CommandInvalid,
    FrameError,
    NotAllowed,
    UnexpectedFrame,
)
from leveret.core.base.table import Table
from leveret.core.clients import ConnectionView
from leveret.core.queues.unacked import count_unacked
from leveret.core.session import Session
from leveret.net.outlet import Outlet
from leveret.protocols.amqp import codec, frames
from leveret.protocols.amqp.channel import Channel, Handlers, read_method_id
from leveret.protocols.amqp.handshake import Handshake
from leveret.protocols.amqp.views import view_connection
from leveret.protocols.amqp.wire import Wire
from leveret.protocols.site import Site

_CLOSE: Final = 10 << 16 | 50
_CLOSE_OK: Final = 10 << 16 | 51
_CHANNEL_OPEN: Final = 20 << 16 | 10


class AmqpConnection(Wire):
    def __init__(self, site: Site, handlers: Handlers) -> None:
        super().__init__(site)
        self.channels: dict[int, Channel] = {}
        self.handshake = Handshake(self)
        self._handlers = handlers
        self._greeting: bytes | None = b""
        self._last_channel: Channel | None = None
        # Of channels that have closed, those that still held frames. A number may be used again.
        self._draining: dict[int, Outlet] = {}

    def serve(self, data: bytes) -> None:
        if self._greeting is not None:
            data = self._greet(self._greeting + data)
        try:
            if not self.deaf:
                self.feed(data)
        except FrameError as error:
            self.fail(error, 0)
            self.deaf = True
        self.send_confirms()

    def _greet(self, data: bytes) -> bytes:
        """Check the protocol header, and return what follows it."""
        header = data[: len(frames.PROTOCOL_HEADER)]
        if len(header) < len(frames.PROTOCOL_HEADER):
            self._greeting = data
            return b""
        self._greeting = None
        if self.hand_over(header, data):
            return b""
        self.handshake.greet(header)
        return data[len(header) :]

    # Frames.

    def on_frame(self, kind: int, number: int, data: bytes, start: int, end: int) -> bool:
        channel = self._last_channel
        if channel is None or channel.number != number:
            channel = self._last_channel = self.channels.get(number)
        if channel is None or kind == frames.HEARTBEAT:
            return self._on_other_frame(kind, number, data, start, end)
        try:
            return channel.on_frame(kind, data, start, end)
        except Undecided as undecided:
            self.wait_for(undecided.when_over)
            return False
        except ChannelError as error:
            channel.fail(error, channel.method_id)
        except Exception as error:
            self.fail(error, channel.method_id)
        return True

    def _on_other_frame(self, kind: int, number: int, data: bytes, start: int, end: int) -> bool:
        method_id = 0
        try:
            if kind == frames.METHOD:
                method_id = read_method_id(data, start, end)
            if number == 0 and method_id in (_CLOSE, _CLOSE_OK):
                self._on_close(method_id)
            elif self.closing or (kind == frames.HEARTBEAT and number == 0):
                return True
            elif kind == frames.HEARTBEAT or (kind != frames.METHOD and number == 0):
                raise UnexpectedFrame(f"type {kind} is not allowed on channel {number}")
            elif kind != frames.METHOD:
                raise UnexpectedFrame("expected method frame, got non method frame instead")
            elif number == 0:
                method = codec.method_of(method_id)
                self.handshake.on_method(method, codec.decode(method, data[start + 4 : end]))
            else:
                self._open_channel(number, method_id)
        except Undecided as undecided:
            self.wait_for(undecided.when_over)
            return False
        except Exception as error:
            self.fail(error, method_id)
        return True

    def _open_channel(self, number: int, method_id: int) -> None:
        if self.session is None or method_id != _CHANNEL_OPEN:
            if codec.method_of(method_id) is commands.Channel.CloseOk and self.session is not None:
                return  # Both sides closed the channel at once.
            if self.session is not None and method_id >> 16 == 10:
                raise CommandInvalid("unimplemented method")
            raise ChannelMisuse("expected 'channel.open'")
        refusal = self._channel_refusal(self.session)
        if refusal:
            self.fail(NotAllowed(refusal), 0)
            return
        self.session.forget_verdicts()  # On RabbitMQ each channel begins with none.
        outlet = self._draining.pop(number, None) or Outlet(self.outbox)
        channel = self.channels[number] = Channel(
            self, self.session, number, outlet, self._handlers
        )
        self.node.note_channel_opened(self.session, number)
        channel.send(commands.Channel.OpenOk, b"")

    def _channel_refusal(self, session: Session) -> str:
        count = len(self.channels)
        if 0 < self.channel_max <= count:
            return (
                f"number of channels opened ({count}) has reached "
                f"the negotiated channel_max ({self.channel_max})"
            )
        return self.node.channel_refusal(session.user)

    def forget_channel(self, number: int) -> None:
        channel = self.channels.pop(number)
        self._last_channel = None
        if channel.outlet.held:
            self._draining[number] = channel.outlet
        self.node.note_channel_closed(channel.session, number, channel.holder)

    def traffic(self) -> list[Counters]:
        return [channel.counters for channel in self.channels.values()]

    def view(self) -> ConnectionView:
        return view_connection(self, self.handshake, list(self.channels.values()))

    def client_properties(self) -> Table:
        return self.handshake.client_properties

    def count_unacked(self) -> dict[str, int]:
        return count_unacked([channel.holder for channel in self.channels.values()])

    # Closing.

    def _on_close(self, method_id: int) -> None:
        self.release()
        if method_id == _CLOSE:
            self.outbox.send_last(codec.encode(0, commands.Connection.CloseOk))
        self.hang_up()

    def wind_up(self) -> None:
        """The session then gives back what all the channels hold, at once."""
        for channel in list(self.channels.values()):
            channel.fall_silent()
            self.forget_channel(channel.number)
        if self.session is not None and self.session.vhost.journal.failing:
            for outlet in self._draining.values():
                outlet.drop_held()
