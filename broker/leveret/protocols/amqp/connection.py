"""One client's socket: passes frames to channels, and is the one place that answers errors."""

import logging
from asyncio import AbstractEventLoop, BaseTransport, TimerHandle, Transport
from collections.abc import Callable
from typing import Any, Final, cast

from pamqp import commands

from leveret.core.base.counters import Counters
from leveret.core.base.errors import (
    BrokerError,
    ChannelError,
    ChannelMisuse,
    CommandInvalid,
    ConnectionForced,
    FrameError,
    InternalError,
    NotAllowed,
    UnexpectedFrame,
)
from leveret.core.base.message import Entry
from leveret.core.base.text import SHORT_STRING_MAX, to_bytes
from leveret.core.clients import ConnectionView
from leveret.core.log.journal import Journal
from leveret.core.node import Node
from leveret.core.queues.queue import Queue
from leveret.core.session import Session
from leveret.net.outbox import TURN_BYTES, Flusher, Outbox
from leveret.protocols.amqp import codec, frames
from leveret.protocols.amqp.channel import Channel, read_method_id
from leveret.protocols.amqp.handshake import Handshake
from leveret.protocols.amqp.heartbeat import Heartbeat
from leveret.protocols.amqp.publisher import Unfinished
from leveret.protocols.amqp.reader import FrameReader
from leveret.protocols.amqp.views import view_connection

CLOSE_SECONDS: Final = 3
_CLOSE: Final = 10 << 16 | 50
_CLOSE_OK: Final = 10 << 16 | 51
_CHANNEL_OPEN: Final = 20 << 16 | 10

log: Final = logging.getLogger("leveret")

Handlers = dict[int, Callable[..., bool | None]]


class Connection(FrameReader):
    """An asyncio protocol. It does not inherit from one, since a compiled class cannot."""

    def __init__(
        self,
        node: Node,
        loop: AbstractEventLoop,
        flusher: Flusher,
        handlers: Handlers,
    ) -> None:
        super().__init__(node.tuning.frame_max)
        self.node = node
        self.loop = loop
        self.session: Session | None = None
        self.channels: dict[int, Channel] = {}
        self.channel_max = 0
        self.bytes_received = 0
        self.unfinished = Unfinished(node.tuning.max_uncommitted())
        self.closing = False
        self.told_blocked = False
        # In a cluster: who decides where a vhost is served, and whether another node began this.
        self.is_served_here: Callable[[str], bool] | None = None
        self.is_greeted = False
        self._flusher = flusher
        self._handlers = handlers
        self._greeting: bytes | None = b""
        self._deaf = False
        self._publishes = False
        self._alarmed = len(node.alarms) > 0
        self._last_channel: Channel | None = None
        self._confirming: list[Channel] = []
        self._deadline: TimerHandle | None = None

    # The socket.

    def connection_made(self, transport: BaseTransport) -> None:
        self.transport = cast("Transport", transport)
        self.transport.set_write_buffer_limits(TURN_BYTES)
        self.outbox = Outbox(self.transport, self._flusher)
        self.handshake = Handshake(self)
        self.heartbeat = Heartbeat(self)
        self.node.clients[self] = None
        self.set_deadline(self.node.tuning.handshake_timeout / 1000)
        if len(self.node.clients) > self.node.tuning.connection_max:
            log.warning("%s: refused, since connection_max is reached", self.handshake.name)
            self.abort()

    def data_received(self, data: bytes) -> None:
        self.bytes_received += len(data)
        if self._greeting is not None:
            data = self._greet(self._greeting + data)
        self._read(data)

    def eof_received(self) -> bool:
        return False

    def pause_writing(self) -> None:
        self.outbox.set_socket_full(True)

    def resume_writing(self) -> None:
        self.outbox.set_socket_full(False)

    def connection_lost(self, error: Exception | None) -> None:
        self._deaf = True
        self._release()
        self.set_deadline(None)
        self.node.clients.pop(self, None)

    def _greet(self, data: bytes) -> bytes:
        """Check the protocol header, and return what follows it."""
        header = data[: len(frames.PROTOCOL_HEADER)]
        if len(header) < len(frames.PROTOCOL_HEADER):
            self._greeting = data
            return b""
        self._greeting = None
        self.handshake.greet(header)
        return data[len(header) :]

    def _read(self, data: bytes | None) -> None:
        """With None, go on from a pause."""
        if self._deaf:
            return
        self._flusher.begin_read()
        try:
            if data is None:
                self.unpause()
            else:
                self.feed(data)
        except FrameError as error:
            self.fail(error, 0)
            self._deaf = True
        if self._confirming:
            for channel in self._confirming:
                channel.send_confirms()
            self._confirming = []
        if self.paused and not self.transport.is_closing():
            self.transport.pause_reading()
            if self.yielded:
                self.resume()
        self._flusher.end_read()

    def resume(self) -> None:
        """Offer the waiting frame again, outside whatever call has made way for it."""
        self.loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        if self.paused and not self.transport.is_closing():
            self.transport.resume_reading()
            self._read(None)

    # Frames.

    def on_frame(self, kind: int, number: int, data: bytes, start: int, end: int) -> bool:
        channel = self._last_channel
        if channel is None or channel.number != number:
            channel = self._last_channel = self.channels.get(number)
        if channel is None or kind == frames.HEARTBEAT:
            self._on_other_frame(kind, number, data, start, end)
            return True
        try:
            return channel.on_frame(kind, data, start, end)
        except ChannelError as error:
            channel.fail(error, channel.method_id)
        except Exception as error:
            self.fail(error, channel.method_id)
        return True

    def _on_other_frame(self, kind: int, number: int, data: bytes, start: int, end: int) -> None:
        method_id = 0
        try:
            if kind == frames.METHOD:
                method_id = read_method_id(data, start, end)
            if number == 0 and method_id in (_CLOSE, _CLOSE_OK):
                self._on_close(method_id)
            elif self.closing or (kind == frames.HEARTBEAT and number == 0):
                return
            elif kind == frames.HEARTBEAT or (kind != frames.METHOD and number == 0):
                raise UnexpectedFrame(f"type {kind} is not allowed on channel {number}")
            elif kind != frames.METHOD:
                raise UnexpectedFrame("expected method frame, got non method frame instead")
            elif number == 0:
                method = _method(method_id)
                self.handshake.on_method(method, codec.decode(method, data[start + 4 : end]))
            else:
                self._open_channel(number, method_id)
        except Exception as error:
            self.fail(error, method_id)

    def dispatch(self, channel: Channel, method_id: int, payload: bytes) -> bool:
        if self.is_flooded():
            return False
        values = codec.decode(_method(method_id), payload)
        handler = self._handlers.get(method_id)
        if handler is None:
            raise CommandInvalid("unimplemented method")
        return handler(channel, *values) is not False

    def _open_channel(self, number: int, method_id: int) -> None:
        if self.session is None or method_id != _CHANNEL_OPEN:
            if _method(method_id) is commands.Channel.CloseOk and self.session is not None:
                return  # Both sides closed the channel at once.
            if self.session is not None and method_id >> 16 == 10:
                raise CommandInvalid("unimplemented method")
            raise ChannelMisuse("expected 'channel.open'")
        refusal = self._channel_refusal(self.session)
        if refusal:
            self.fail(NotAllowed(refusal), 0)
            return
        channel = self.channels[number] = Channel(self, self.session, number)
        self.node.churn["channel_created"] += 1
        channel.send(commands.Channel.OpenOk, b"")

    def _channel_refusal(self, session: Session) -> str:
        count = len(self.channels)
        if 0 < self.channel_max <= count:
            return (
                f"number of channels opened ({count}) has reached "
                f"the negotiated channel_max ({self.channel_max})"
            )
        limit = self.node.users[session.user or ""].limits.get("max-channels", -1)
        if limit >= 0 and limit <= sum(
            [
                len(client.channels)
                for client, other in self.node.sessions()
                if other.user == session.user and isinstance(client, Connection)
            ]
        ):
            return (
                f"number of channels opened for user '{session.user}' has reached "
                f"the maximum allowed user limit of ({limit})"
            )
        return ""

    def forget_channel(self, channel: Channel) -> None:
        channel.close()
        del self.channels[channel.number]
        self._last_channel = None
        self.node.churn["channel_closed"] += 1
        self.node.past_traffic[channel.session.vhost.name].absorb(channel.counters)

    def confirm_soon(self, channel: Channel) -> None:
        if not self._confirming or self._confirming[-1] is not channel:
            self._confirming.append(channel)

    def send(self, method: codec.Method, *values: Any) -> None:
        self.outbox.send(codec.encode(0, method, *values))

    def can(self, capability: str) -> bool:
        return self.handshake.capabilities.get(capability) is True

    # Flow control. Reading stops only at a publish, so a client's earlier acks still count.

    def admits_publish(self, journal: Journal) -> bool:
        self._publishes = True
        if self._alarmed:
            self._announce_alarms()
            return False
        if journal.is_behind():
            journal.after_commit(self.resume)
            return False
        return not self.is_flooded()

    def is_flooded(self) -> bool:
        """If so, it is resumed when that changes."""
        flooded = self.outbox.is_flooded()
        if flooded:
            self.outbox.on_room.append(self.resume)
        return flooded

    def alarms_changed(self) -> None:
        self._alarmed = len(self.node.alarms) > 0
        if self._publishes and not self.closing:
            self._announce_alarms()
        for channel in list(self.channels.values()):
            channel.note_alarms()
        self.resume()

    def _announce_alarms(self) -> None:
        if self.told_blocked != self._alarmed:
            self.told_blocked = self._alarmed
            if not self.can("connection.blocked"):
                return
            if self._alarmed:
                self.send(commands.Connection.Blocked, _fit(" & ".join(self.node.alarms.values())))
            else:
                self.send(commands.Connection.Unblocked)

    def access_changed(self) -> None:
        for channel in list(self.channels.values()):
            for tag, consumer in list(channel.deliveries.consumers.items()):
                if not channel.session.may("read", consumer.queue.name):
                    channel.deliveries.cancel(tag)
                    channel.announce_cancel(tag)

    def is_reading(self) -> bool:
        return not (self.paused or self.transport.is_closing())

    def name(self) -> str:
        return self.handshake.name

    def traffic(self) -> list[Counters]:
        return [channel.counters for channel in self.channels.values()]

    def view(self) -> ConnectionView:
        return view_connection(self)

    def unacked(self) -> list[tuple[Queue, Entry]]:
        channels = self.channels.values()
        return [
            (d.queue, d.entry) for channel in channels for d in channel.deliveries.unacked.values()
        ]

    def redeliver(self, queue: Queue | None) -> int:
        return sum(
            [channel.deliveries.redeliver(queue) for channel in list(self.channels.values())]
        )

    # Closing.

    def report(self, number: int, close: codec.Method, error: BrokerError, method_id: int) -> None:
        text = _fit(error.reply_text)
        level = logging.INFO if isinstance(error, ConnectionForced) else logging.WARNING
        log.log(level, "%s: closing channel %d: %r", self.handshake.name, number, text)
        self.outbox.send(
            codec.encode(number, close, error.code, text, method_id >> 16, method_id & 0xFFFF)
        )

    def fail(self, error: Exception, method_id: int) -> None:
        if not isinstance(error, BrokerError):
            log.error("%s: internal error", self.handshake.name, exc_info=error)
            error = InternalError(f"{type(error).__name__}; see the broker's log")
        if not self.closing:
            self._release()
            self.report(0, commands.Connection.Close, error, method_id)
            self.set_deadline(CLOSE_SECONDS)
            self.resume()

    def disconnect(self, error: BrokerError) -> None:
        if self.session is None and not self.closing:
            self.abort()
        else:
            self.fail(error, 0)

    def hang_up(self) -> None:
        self._deaf = True
        self._release()
        self.outbox.close()
        self.set_deadline(10 * CLOSE_SECONDS)

    def drop_held_replies(self) -> None:
        self.outbox.drop_held()

    def step_aside(self) -> None:
        """Leave the socket, as it is, to whoever relays the client."""
        self.connection_lost(None)

    def abort(self) -> None:
        self._deaf = True
        self._release()
        self.transport.abort()

    def set_deadline(self, seconds: float | None) -> None:
        if self._deadline is not None:
            self._deadline.cancel()
        self._deadline = None if seconds is None else self.loop.call_later(seconds, self.abort)

    def _on_close(self, method_id: int) -> None:
        self._release()
        if method_id == _CLOSE:
            self.send(commands.Connection.CloseOk)
        self.hang_up()

    def _release(self) -> None:
        if self.closing:
            return
        self.closing = True
        self.heartbeat.stop()
        channels = list(self.channels.values())
        for channel in channels:
            channel.send_confirms()
            channel.deliveries.closing = True
        for channel in channels:
            self.forget_channel(channel)
        if self.session is not None:
            self.session.close()
            self.session = None
            self.node.churn["connection_closed"] += 1
            log.debug("%s: closed", self.handshake.name)
        self._flusher.notify()


def _method(method_id: int) -> codec.Method:
    method = codec.BY_ID.get(method_id)
    if method is None:
        raise FrameError(f"unknown method {method_id & 0xFFFF} of class {method_id >> 16}")
    return method


def _fit(text: str) -> str:
    """Valid UTF-8 that fits a short string, since clients decode it."""
    data = to_bytes(text)
    if len(data) > SHORT_STRING_MAX:
        data = data[: SHORT_STRING_MAX - 3] + b"..."
    return data.decode("utf-8", "ignore")
