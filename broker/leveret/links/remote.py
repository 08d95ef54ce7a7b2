"""The end of a link that is across a socket: an AMQP 0-9-1 client, made of the broker's parts."""

from asyncio import BaseTransport
from collections import deque
from collections.abc import Awaitable
from typing import Any

from pamqp import commands

from leveret.core.base.errors import FrameError
from leveret.core.base.message import NOWHERE, Address, Message, build_address
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.text import read_long
from leveret.core.base.tuning import LARGEST_MAX_MESSAGE_SIZE
from leveret.core.review import passable
from leveret.links.ends import Line, Reply
from leveret.links.sockets import CLOSE_SECONDS, FRAME_MAX, SocketEnd
from leveret.links.waits import Requests, opened, take_leave
from leveret.net.outlet import Outlet
from leveret.protocols.amqp import codec, frames
from leveret.protocols.amqp.channel import read_method_id
from leveret.protocols.amqp.content import ContentWriter
from leveret.protocols.amqp.reader import FrameReader


class RemoteEnd(SocketEnd, FrameReader):
    """`dialling` makes one, and greets the broker on its `main` line."""

    def __init__(self, shown: str, vhost: str) -> None:
        super().__init__(shown, vhost, "AMQP 0-9-1")
        self.paused = False
        self.expect_frames(FRAME_MAX)
        self.channel_max = 0
        self._last_number = 0

    def connection_made(self, transport: BaseTransport) -> None:
        super().connection_made(transport)
        self.main = RemoteLine(self, 0)
        self.greeting = self.main.await_greeting()
        self.outbox.send(frames.PROTOCOL_HEADER)

    def take(self, data: bytes) -> None:
        self.feed(data)

    def on_frame(self, kind: int, channel: int, data: bytes, start: int, end: int) -> bool:
        line = self.lines.get(channel)
        if kind != frames.HEARTBEAT and isinstance(line, RemoteLine):
            line.on_frame(kind, data, start, end)
        return True

    def open_line(self) -> Awaitable[Line]:
        self.require_open()
        if len(self.lines) > self.channel_max:
            raise self.error(f"all of its {self.channel_max} channels are in use")
        # Numbers go round, since a late reply may still come under one that has just been freed.
        number = self._last_number % self.channel_max + 1
        while number in self.lines:
            number = number % self.channel_max + 1
        self._last_number = number
        return opened(RemoteLine(self, number))

    def close(self) -> Awaitable[None]:
        return take_leave(self, self._farewell(), CLOSE_SECONDS if self.blocked_by is None else 0)

    def _farewell(self) -> Requests:
        """RabbitMQ may drop the last acks of a channel that is not closed first."""
        yield from [line.close() for line in list(self.lines.values()) if line.number]
        yield self.main.call(commands.Connection.Close, reply_code=200)


class RemoteLine(Line):
    """It can also call basic.get, whose reply has the message after its fields, if there is one."""

    def __init__(self, end: RemoteEnd, number: int) -> None:
        super().__init__(end, number)
        self._remote = end
        self._outlet = Outlet(end.outbox)
        self._content = ContentWriter(self._outlet, number, end.frame_max)
        self._awaited: deque[list[str]] = deque()  # For each call, the names of its replies.
        # The latest basic.publish, without its last byte.
        self._published_to = b""
        self._was_mandatory = False
        self._publish_frame = b""
        # The delivery that is coming in. Content without a tag is returned, or has been asked for.
        self._tag = 0
        self._redelivered = False
        self._address = NOWHERE
        self._properties = NO_PROPERTIES
        self._missing = 0
        self._pieces: list[bytes] = []
        self._got: list[Any] | None = None  # The fields of basic.get-ok.

    def request(self, method: codec.Method, values: list[Any]) -> None:
        is_login = method is commands.Connection.StartOk
        self._awaited.append(
            [commands.Connection.Tune.name] if is_login else method.valid_responses
        )
        self.send(method, *values)

    def await_greeting(self) -> Reply:
        self._awaited.append([commands.Connection.Start.name])
        self.replies.append(self.end.loop.create_future())
        return self.replies[-1]

    def _on_reply(self, method: codec.Method, values: list[Any]) -> None:
        """On RabbitMQ it is a queue that answers a consume or a cancel, and it may be late."""
        for position, names in enumerate(self._awaited):
            if method.name in names:
                del self._awaited[position]
                self.answer(values, position)
                return
        raise FrameError(f"{method.name} answers nothing")

    def send(self, method: codec.Method, *values: Any) -> None:
        self._outlet.send(codec.encode(self.number, method, *values))

    def let_go(self) -> None:
        self._remote.review_holds()

    def ack(self, tag: int, multiple: bool) -> None:
        if self.is_open():
            self._outlet.send(frames.confirm_frame(self.number, frames.ACK, tag, multiple))

    def hold(self, is_held: bool) -> None:
        self.is_held = is_held
        self._remote.review_holds()

    def has_room(self) -> bool:
        return self._remote.has_room() and self.end.blocked_by is None and self.is_open()

    def publish(self, message: Message, mandatory: bool) -> None:
        address = message.address.encoded
        if address != self._published_to or mandatory != self._was_mandatory:
            self._published_to, self._was_mandatory = address, mandatory
            self._publish_frame = frames.publish_frame(self.number, address, mandatory)
        if message.properties.encoding or message.properties.needs_review:
            message = passable(message)
        self._content.write(self._publish_frame, message)

    def on_frame(self, kind: int, data: bytes, start: int, end: int) -> None:
        if kind == frames.BODY:
            self._on_body(data[start:end])
        elif kind == frames.HEADER:
            self._on_header(data, start, end)
        else:
            method_id = read_method_id(data, start, end)
            if method_id == frames.DELIVER:
                self._on_deliver(data, start + 5 + data[start + 4], end)
            elif method_id == frames.ACK or method_id == frames.NACK:
                number, multiple = _read_tag(data, start + 4), data[start + 12] & 1 != 0
                self.party.confirmed(number, multiple, method_id == frames.ACK)
            else:
                method = codec.method_of(method_id)
                self._on_method(method, codec.decode(method, data[start + 4 : end]))

    def _on_deliver(self, data: bytes, at: int, end: int) -> None:
        self._tag, self._redelivered = _read_tag(data, at), data[at + 8] & 1 != 0
        encoded = data[at + 9 : end]
        if encoded != self._address.encoded:
            self._address = Address(encoded)

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        raw = data[start + 12 : end]
        if raw != self._properties.raw:
            self._properties = Properties(raw)
        self._missing = _read_tag(data, start + 4)
        if self._missing > LARGEST_MAX_MESSAGE_SIZE:
            raise FrameError(f"a message of {self._missing} bytes")
        if self._missing == 0:
            self._on_body(b"")

    def _on_body(self, body: bytes) -> None:
        self._missing -= len(body)
        if self._missing < 0:
            raise FrameError("a body is longer than its content header says")
        if self._missing or self._pieces:
            self._pieces.append(body)
            if self._missing:
                return
            body, self._pieces = b"".join(self._pieces), []
        tag, self._tag = self._tag, 0
        if tag:
            message = Message(self._address, self._properties, body)
            self.party.delivered(tag, self._redelivered, message)
        elif self._got is not None:
            got, self._got = self._got, None
            message = Message(build_address(got[2], got[3]), self._properties, body)
            self._on_reply(commands.Basic.GetOk, [*got, message])

    def _on_method(self, method: codec.Method, values: list[Any]) -> None:
        end = self.end
        if method is commands.Connection.Close:
            self.send(commands.Connection.CloseOk)
            end.fail(values[1], values[0])
        elif method is commands.Channel.Close:
            self.send(commands.Channel.CloseOk)
            self.fail(end.error(values[1], values[0]))
        elif method is commands.Connection.Blocked:
            end.set_blocked(values[0])
        elif method is commands.Connection.Unblocked:
            end.set_blocked(None)
        elif method is commands.Basic.Cancel:
            self.tell_cancelled()
        elif method is commands.Basic.Return:
            self.tell_returned(values[2], values[3])
        elif method is commands.Basic.GetOk:
            self._got = values
        else:
            self._on_reply(method, values)


def _read_tag(data: bytes, at: int) -> int:
    if frames.IS_COMPILED:
        return read_long(data, at) << 32 | read_long(data, at + 4)
    tag: int = frames.unpack_tag(data, at)[0]
    return tag
