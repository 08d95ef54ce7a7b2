"""One client's socket: cuts its bytes into frames, and catches what their handlers raise."""

from collections.abc import Callable
from typing import Final, NamedTuple

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.counters import Counters
from leveret.core.base.errors import BrokerError, FrameError, NotFound
from leveret.core.base.meters import STREAM_PROTOCOL
from leveret.core.base.table import Table
from leveret.core.base.text import read_long
from leveret.core.clients import ConnectionView
from leveret.core.log.ticket import Ticket
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Holder
from leveret.core.session import Session
from leveret.net.pacing import FIRST_LOOK
from leveret.operations.streams import AlreadyExists
from leveret.protocols.site import Site
from leveret.protocols.stream import codec, codes
from leveret.protocols.stream.codec import CommandReader
from leveret.protocols.stream.handshake import StreamHandshake
from leveret.protocols.stream.publishing import Publishing
from leveret.protocols.stream.subscription import StreamSubscription
from leveret.protocols.stream.wire import StreamWire
from leveret.protocols.views import connection_view

MAX_FIRST_FRAME: Final = 64 * 1024  # Until a vhost is open.
MAX_COMMAND_FRAME: Final = 1024 * 1024  # All but a publish.
_HEAD_BYTES: Final = 8
_PUBLISH_OVERHEAD: Final = 64 * 1024


class Opened:
    """What a connection has once its vhost is open."""

    def __init__(self, wire: StreamWire, session: Session) -> None:
        self.wire = wire
        self.session = session
        self.holder: Holder = session.hold(wire.counters)
        self.holder.shared_prefetch = 0
        self.publishing = Publishing(wire, session)

    def subscriptions(self) -> list[StreamSubscription]:
        consumers = self.holder.consumers.values()
        return [each for each in consumers if isinstance(each, StreamSubscription)]


class Query(NamedTuple):
    """A request, after its correlation id."""

    client: Opened
    key: int
    correlation: int
    fields: CommandReader

    def grant(self, rest: bytes = b"", ticket: Ticket | None = None) -> None:
        self.client.wire.reply(self.key, self.correlation, codes.OK, rest, ticket)


# For a request: its handler, and what follows the code in a refusal.
Requests = dict[int, tuple[Callable[[Query], None], bytes]]
# For a command that has no correlation id of the client's.
Orders = dict[int, Callable[[Opened, CommandReader], None]]


class StreamConnection(StreamWire):
    def __init__(self, site: Site, requests: Requests, orders: Orders) -> None:
        super().__init__(site)
        self._handshake = StreamHandshake(self)
        self._requests = requests
        self._orders = orders
        self._opened: Opened | None = None
        self._lost: dict[str, None] = {}
        # RabbitMQ does not hold clients to frame_max, so some send one large message past it.
        largest = site.node.tuning.max_message_size + _PUBLISH_OVERHEAD
        self._max_publish = max(self.frame_max, largest)

    def serve(self, data: bytes) -> None:
        try:
            try:
                self.feed(data)
            finally:
                self._flush_publishes()
        except Exception as error:
            self.fail(error)

    def cut(self, data: bytes, at: int) -> None:
        steps, next_look = 0, FIRST_LOOK
        while at < len(data) and not (self.paused or self.deaf):
            if at + _HEAD_BYTES > len(data):
                self.await_rest(data, at, at + _HEAD_BYTES - len(data))
                return
            size, key = read_long(data, at), data[at + 4] << 8 | data[at + 5]
            self._check_size(size, key)
            end = at + 4 + size
            if end > len(data):
                self.await_rest(data, at, end - len(data))
                return
            if self._must_wait(key):
                self.paused = True
                break
            try:
                self._on_frame(key, data[at + 6] << 8 | data[at + 7], data, at + _HEAD_BYTES, end)
            except Undecided as undecided:
                self.wait_for(undecided.when_over)
                break
            at, steps = end, steps + 1
            if steps == next_look:
                next_look = self.look_at_turn(steps)
        if at < len(data) and not self.deaf:
            self.keep_unread(data[at:])

    def _check_size(self, size: int, key: int) -> None:
        limit = self._max_publish if key == codes.PUBLISH else MAX_COMMAND_FRAME
        limit = MAX_FIRST_FRAME if self._opened is None else limit
        if size > limit:
            raise codes.OversizeFrame(f"a frame of {size} bytes exceeds the limit of {limit}")
        if size < 4:
            raise FrameError(f"a frame of {size} bytes is too short for a command")

    def _must_wait(self, key: int) -> bool:
        opened = self._opened
        if opened is None:
            return False
        if key == codes.PUBLISH and self.must_wait_to_publish(opened.session.vhost.journal):
            return True
        return self.must_wait_for_client()

    def _on_frame(self, key: int, version: int, data: bytes, at: int, end: int) -> None:
        opened = self._opened
        if key == codes.PUBLISH and opened is not None and 1 <= version <= 2:
            opened.publishing.take(data, at, end, version == 2)
            return
        self._flush_publishes()
        fields = CommandReader(data, at, end)
        if key == codes.CLOSE:
            self.reply(key, fields.number(4), codes.OK)
            self.hang_up()
        elif key == codes.HEARTBEAT:
            pass
        elif version != 1:
            raise FrameError(f"command {key:#06x} has no version {version}")
        elif opened is not None and key in self._orders:
            self.start_timing()
            self._orders[key](opened, fields)
            self.stop_timing()
        elif opened is not None and key in self._requests:
            self.start_timing()
            self._serve(Query(opened, key, fields.number(4), fields))
            self.stop_timing()
        else:
            self._handshake.on_command(key, fields)
            if opened is None and self.session is not None:
                self._opened = Opened(self, self.session)

    def _serve(self, query: Query) -> None:
        handler, blank = self._requests[query.key]
        self._announce_lost()
        try:
            handler(query)
        except FrameError:
            raise
        except BrokerError as error:
            ticket = None
            if isinstance(error, AlreadyExists):  # Its creator may still be waiting.
                ticket = query.client.session.vhost.journal.topology.latest()
            elif not isinstance(error, NotFound):
                self.warn_of(f"{handler.__name__} was refused", error)
            self.reply(query.key, query.correlation, codes.outcome_of(error), blank, ticket)

    def _flush_publishes(self) -> None:
        if self._opened is not None:
            self._opened.publishing.flush()

    def lose_stream(self, stream: Queue) -> None:
        if self._opened is not None:
            self._opened.publishing.delete_all(stream)
            if not self._lost:
                self.loop.call_soon(self._announce_lost)
            self._lost[stream.name] = None

    def lose_forbidden_streams(self) -> None:
        assert self._opened is not None
        session = self._opened.session
        session.cancel_forbidden_consumers()
        for producer in list(self._opened.publishing.producers.values()):
            if not session.may("write", "queue", producer.stream.name):
                self.lose_stream(producer.stream)

    def _announce_lost(self) -> None:
        lost, self._lost = self._lost, {}
        for name in () if self.closing else lost:
            update = codec.number(codes.STREAM_UNAVAILABLE, 2) + codec.string(name)
            self.outlet.reply(None, codec.frame(codes.METADATA_UPDATE, update))

    def wind_up(self) -> None:
        opened, self._opened = self._opened, None
        self.forget_input()
        if opened is not None:
            opened.publishing.delete_all(None)
            opened.session.retire(self.counters)
            if opened.session.vhost.journal.failing:
                self.outlet.drop_held()

    def traffic(self) -> list[Counters]:
        return [self.counters]

    def client_properties(self) -> Table:
        return codec.as_table(self._handshake.client_properties)

    def view(self) -> ConnectionView:
        handshake, opened = self._handshake, self._opened
        details = {
            "auth_mechanism": handshake.mechanism,
            "client_properties": handshake.client_properties,
            "frame_max": self.frame_max,
            "protocol": STREAM_PROTOCOL,
            "state": "blocked" if self.is_blocked else "running",
        }
        view = connection_view(self, [], handshake.label(), details)
        if opened is not None:
            producers = opened.publishing.producers.values()
            view.stream_publishers = [(each.stream, each.details()) for each in producers]
            view.stream_consumers = [(s.queue, s, s.details()) for s in opened.subscriptions()]
        return view
