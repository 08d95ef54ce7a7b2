"""A channel. Publishes and acks are read here, from their bytes; `methods` has the rest."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final

from pamqp import commands

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import (
    BrokerError,
    CommandInvalid,
    FrameError,
    PreconditionFailed,
    Refused,
    UnexpectedFrame,
    Unsupported,
)
from leveret.core.base.message import NOWHERE, Address, Message
from leveret.core.base.meters import AMQP091
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.text import read_long
from leveret.core.base.tuning import LARGEST_MAX_MESSAGE_SIZE
from leveret.core.events import traffic
from leveret.core.log.ticket import Ticket
from leveret.core.publisher import Publisher
from leveret.core.queues.rereading import await_dead_letters
from leveret.core.queues.unacked import ACK, Subscription, count_unacked
from leveret.core.session import Session
from leveret.net.cutter import piece_of
from leveret.net.outlet import Outlet
from leveret.protocols.amqp import codec, frames
from leveret.protocols.amqp.confirms import Confirms
from leveret.protocols.amqp.consumers import ChannelReplies, Receiver
from leveret.protocols.amqp.content import ContentWriter
from leveret.protocols.amqp.wire import Wire

_CLOSE: Final = 20 << 16 | 40
_CLOSE_OK: Final = 20 << 16 | 41
# What a channel can expect, besides one kind of frame.
_CLOSING: Final = 0
_OVERSIZED_BODY: Final = -1
_REPEAT: Final = -2  # The last frame of a message that had to wait for a permission.

Handlers = dict[int, Callable[..., bool | None]]


class Channel:
    def __init__(
        self, connection: Wire, session: Session, number: int, outlet: Outlet, handlers: Handlers
    ) -> None:
        self.connection = connection
        self.session = session
        self.number = number
        self.outlet = outlet
        self.counters = session.new_meter(AMQP091)
        self.content = ContentWriter(outlet, number, connection.frame_max)
        self.publisher = Publisher(self.counters, self._on_unroutable, True)
        self.publisher.is_answered = False
        self.confirms: Confirms | None = None
        self.holder = session.hold(self.counters, self._time_out)
        self.holder.join_budget()
        self.publisher.channel = number
        if self.holder.tap is not None:
            self.holder.tap.channel = number
        self.receiver = Receiver(
            self.holder, outlet, self.content, number, self.announce_cancel, self.tell_of
        )
        self.reply_address: ChannelReplies | None = None
        self.last_declared_queue = ""
        self.method_id = 0
        self.closed = False
        self._handlers = handlers
        self._max_message_size = connection.node.tuning.max_message_size
        self._expected = frames.METHOD
        self._address = NOWHERE
        self._cancelled: list[str] | None = None
        self._flags = 0
        self._properties = NO_PROPERTIES
        self._missing = 0
        self._oversize = 0
        self._pieces: list[bytes | memoryview] = []
        self._reserved = 0

    def on_frame(self, kind: int, data: bytes, start: int, end: int) -> bool:
        """Returns False if the frame has to wait."""
        if kind != self._expected:
            self._on_unexpected(kind, data, start, end)
        elif kind == frames.BODY:
            self._on_body(data, start, end)
        elif kind == frames.HEADER:
            self._on_header(data, start, end)
        else:
            method_id = self.method_id = read_method_id(data, start, end)
            if method_id == frames.PUBLISH:
                return self._on_publish(data, start + 6, end)
            if method_id == frames.ACK and end - start == 13:
                self._on_ack(data, start + 4)
            else:
                return self._on_method(method_id, data[start + 4 : end])
        return True

    def _on_method(self, method_id: int, payload: bytes) -> bool:
        self.send_confirms()
        if self.connection.must_wait_for_client():
            return False
        values = codec.decode(codec.method_of(method_id), payload)
        handler = self._handlers.get(method_id)
        if handler is None:
            raise CommandInvalid("unimplemented method")
        # Clients expect the reply to queue.delete before the cancels that it causes.
        cancelled: list[str] = []
        self._cancelled = cancelled
        try:
            done = handler(self, *values) is not False
        finally:
            self._cancelled = None
        for consumer_tag in cancelled:
            self.announce_cancel(consumer_tag)
        if self.holder.condemned_in:
            self.connection.wait_for(partial(await_dead_letters, self.holder))
        return done

    def _on_ack(self, data: bytes, start: int) -> None:
        if frames.IS_COMPILED:
            tag = read_long(data, start) << 32 | read_long(data, start + 4)
        else:
            (tag,) = frames.unpack_tag(data, start)
        self.settle(tag, data[start + 8] & 1 != 0, ACK)

    def _on_publish(self, data: bytes, start: int, end: int) -> bool:
        if not self.connection.admits_publish(self.session.vhost.journal):
            return False
        encoded = data[start : end - 1]
        if encoded != self._address.encoded:
            try:
                self._address = Address(encoded)
            except (IndexError, ValueError):
                raise FrameError("the fields of basic.publish do not fill its frame") from None
        self._flags = data[end - 1]
        self._expected = frames.HEADER
        return True

    def _on_header(self, data: bytes, start: int, end: int) -> None:
        if end - start < 14:
            raise FrameError("a content header is cut short")
        if frames.IS_COMPILED:
            class_id = data[start] << 8 | data[start + 1]
            size = read_long(data, start + 4) << 32 | read_long(data, start + 8)
        else:
            class_id, size = frames.unpack_class_and_size(data, start)
        if class_id != frames.BASIC_CLASS:
            raise UnexpectedFrame(
                f"expected content header for class 60, got one for class {class_id} instead"
            )
        raw = data[start + 12 : end]
        if raw != self._properties.raw:
            try:
                self._properties = Properties(raw)
            except (IndexError, ValueError) as error:
                cause = "they are cut short" if isinstance(error, IndexError) else error
                raise FrameError(f"malformed message properties: {cause}") from None
        if size > self._max_message_size:
            self._expected = _OVERSIZED_BODY
            self._missing = self._oversize = size
            self._skip_body(0)
        elif size:
            self._missing = size
            self._expected = frames.BODY
        else:
            self._publish(b"")

    def _on_body(self, data: bytes, start: int, end: int) -> None:
        size = end - start
        self._missing -= size
        if self._missing == 0 and not self._pieces:
            self._publish(data[start:end])
            return
        if self._missing < 0:
            raise FrameError("a body is longer than its content header says")
        if size:
            self.session.unfinished.add(size)
            self._reserved += size
            self._pieces.append(piece_of(data, start, end))
        if self._missing == 0:
            self._publish(b"".join(self._take_pieces()))

    def _skip_body(self, size: int) -> None:
        """As on RabbitMQ, the refusal does not interrupt a client that is still writing."""
        self._missing -= size
        if self._missing <= 0 or self._oversize > LARGEST_MAX_MESSAGE_SIZE:
            heading = Message(self._address, self._properties, b"")
            raise self.session.refuse_oversize(heading, self._oversize)

    def _take_pieces(self) -> list[bytes | memoryview]:
        self.session.unfinished.remove(self._reserved)
        pieces, self._pieces, self._reserved = self._pieces, [], 0
        return pieces

    def _publish(self, body: bytes) -> None:
        self._expected = frames.METHOD
        if self._flags & 2:
            raise Unsupported("immediate=true")
        message, confirms = Message(self._address, self._properties, body), self.confirms
        try:
            ticket = self.session.publish(message, self.publisher, self._flags & 1 != 0)
        except Refused:
            if confirms is not None:
                confirms.refuse()
            return
        except Undecided:
            self._expected, self._pieces = _REPEAT, [body]
            raise
        if confirms is not None:
            confirms.accept(ticket, self.publisher.last_exchange)
            self.connection.confirm_soon(confirms)

    def _on_unroutable(self, message: Message, mandatory: bool) -> None:
        if mandatory:
            fields = 312, "NO_ROUTE", message.address.exchange, message.address.key
            self.send_content(message, commands.Basic.Return, *fields)

    def _on_unexpected(self, kind: int, data: bytes, start: int, end: int) -> None:
        if self._expected == _REPEAT:
            self._publish(b"".join(self._take_pieces()))
            return
        if self._expected == _OVERSIZED_BODY and kind == frames.BODY:
            self._skip_body(end - start)
            return
        if self._expected == frames.HEADER:
            raise UnexpectedFrame(
                "expected content header for class 60, got non content header frame instead"
            )
        if self._expected in (frames.BODY, _OVERSIZED_BODY):
            raise UnexpectedFrame("expected content body, got non content body frame instead")
        if self._expected == frames.METHOD:
            self.method_id = 0
            raise UnexpectedFrame("expected method frame, got non method frame instead")
        # The channel is closing, and the client may not know yet.
        method_id = read_method_id(data, start, end) if kind == frames.METHOD else 0
        if method_id == _CLOSE:
            self.send(commands.Channel.CloseOk)
        elif method_id == _CLOSE_OK:
            self.connection.forget_channel(self.number)

    def settle(self, tag: int, multiple: bool, outcome: int) -> None:
        taken = self.holder.take(tag, multiple)
        if self.publisher.transaction is not None:
            self.holder.uncommitted.append((taken, outcome))
        else:
            self.holder.settle(taken, outcome)

    def send(self, method: codec.Method, *values: Any) -> None:
        """No later frame of this channel overtakes it."""
        self.outlet.line_up()
        self.outlet.send(codec.encode(self.number, method, *values))

    def reply(self, ticket: Ticket | None, method: codec.Method, *values: Any) -> None:
        """Deliveries go on while it waits for its ticket."""
        self.outlet.reply(ticket, codec.encode(self.number, method, *values))

    def send_content(self, message: Message, method: codec.Method, *values: Any) -> None:
        self.content.write(codec.encode(self.number, method, *values), message)

    def send_confirms(self) -> None:
        if self.confirms is not None:
            self.confirms.send_due()

    def announce_cancel(self, consumer_tag: str) -> None:
        if self._cancelled is not None:
            self._cancelled.append(consumer_tag)
        elif not self.closed and self.connection.can("consumer_cancel_notify"):
            self.send(commands.Basic.Cancel, consumer_tag, True)

    def tell_of(self, consumer: Subscription, how: str) -> None:
        session = self.session
        traffic.consumer_changed(session.vhost.events, how, session.actor, self.number, consumer)

    def drop_reply_address(self) -> None:
        if self.reply_address is not None:
            self.reply_address.close()
            self.reply_address = self.publisher.reply_to = None

    def _time_out(self, limit: int) -> None:
        error = PreconditionFailed(
            f"delivery acknowledgement on channel {self.number} timed out. "
            f"Timeout value used: {limit} ms. "
            "This timeout value can be configured, see consumers doc guide to learn more"
        )
        self.fail(error, 0)

    def fail(self, error: BrokerError, method_id: int) -> None:
        farewell = self.connection.report(self.number, commands.Channel.Close, error, method_id)
        self.close()
        self.outlet.reply(None, farewell)

    def close(self) -> None:
        self.connection.warn_of_unacked(f"channel {self.number}", count_unacked([self.holder]))
        self.fall_silent()
        self.session.release([self.holder])

    def fall_silent(self) -> None:
        """All of closing, but for giving its messages back."""
        if self.closed:
            return
        self.closed = True
        self._expected = _CLOSING
        self._take_pieces()
        if self.session.vhost.journal.failing:
            self.outlet.drop_held()
        if self.confirms is not None:
            self.confirms.send_due()
            self.confirms.close()
        if self.publisher.transaction is not None:
            self.session.roll_back(self.publisher, self.holder)
            self.publisher.transaction = None
        self.drop_reply_address()


def read_method_id(data: bytes, start: int, end: int) -> int:
    if end - start < 4:
        raise FrameError("a method frame is too short to name its method")
    if frames.IS_COMPILED:
        return read_long(data, start)
    method_id: int = frames.unpack_method_id(data, start)[0]
    return method_id
