"""One subscription: its credit, its chunks, and its turns as a single active consumer."""

from typing import Any, Final

from leveret.core.amqp1.rendering import Renderer
from leveret.core.base.errors import FrameError, PreconditionFailed
from leveret.core.base.message import Entry
from leveret.core.base.scheduler import Task
from leveret.core.events import traffic
from leveret.core.log.bundles import Manifest
from leveret.core.queues.cursor import ValueFilter
from leveret.core.queues.stream import StreamQueue
from leveret.core.queues.tail import Succession, Tail
from leveret.core.queues.unacked import Holder
from leveret.protocols.stream import codec, codes
from leveret.protocols.stream.codec import ChunkBuilder, CommandReader
from leveret.protocols.stream.wire import StreamWire

ANSWER_MS: Final = 60_000
_NAMED_STARTS: Final = {1: "first", 2: "last", 3: "next"}
_AT_OFFSET: Final = 4
_AT_TIME: Final = 5

Start = tuple[int, int]  # A kind, and the offset or time if it has one.


def read_start(fields: CommandReader) -> Start | None:
    kind = fields.number(2)
    if kind > _AT_TIME:
        raise FrameError(f"unknown type of offset {kind}")
    if kind >= _AT_OFFSET:
        return kind, fields.number(8) if kind == _AT_OFFSET else fields.signed(8)
    return (kind, 0) if kind else None


def tag_for(number: int) -> str:
    return f"stream.subid-{number}"


def _filter_in(properties: dict[str, str]) -> ValueFilter | None:
    values = [value for key, value in properties.items() if key.startswith("filter.")]
    return ValueFilter(values, properties.get("match-unfiltered") == "true") if values else None


class StreamSubscription(Tail):
    def __init__(
        self,
        wire: StreamWire,
        holder: Holder,
        number: int,
        stream: StreamQueue,
        start: Start,
        properties: dict[str, str],
    ) -> None:
        arguments = codec.as_table(properties)
        super().__init__(holder, stream, tag_for(number), arguments, _filter_in(properties))
        self.number = number
        self.credit = 0  # In chunks.
        self.is_reading = False
        self.question = -1  # The correlation id of the update that it has yet to answer.
        self._wire = wire
        self._stream = stream
        self._start = start
        self._properties = properties
        self._renderer = Renderer()
        self._counters = wire.node.meters.concerned(wire.counters, stream.counters, stream.type)
        self._consumed = 0
        self._offset = 0  # Of its latest chunk.
        self._answer_due = 0
        self._deadline = Task(stream.context.scheduler, self._check_answer)

    def begin(self, group: Succession | None) -> None:
        """Once its client has been answered."""
        self.group, self.active = group, group is None
        traffic.consumer_changed(self._wire.node.events, "created", self.holder.actor, 0, self)
        if group is None:
            self._read_from(self._start)
        else:
            self._stream.groups[group.name] = group
            group.join(self)

    def _read_from(self, start: Start) -> None:
        (kind, value), stream = start, self._stream
        cursor = stream.open_cursor(self, self.value_filter)
        if kind == _AT_TIME:
            stream.place_at_time(cursor, value)
        else:
            stream.place_cursor(cursor, value if kind == _AT_OFFSET else _NAMED_STARTS[kind])
        self.is_reading, self._offset = True, max(cursor.offset, stream.entries.start())
        stream.resume(self)

    def has_room(self) -> bool:
        return self.credit > 0 and self._wire.outlet.has_room_for(self.holder)

    def send_run(self, run: list[Entry]) -> None:
        wire, chunk = self._wire, ChunkBuilder(run[0].seq, run[0].arrived)
        for entry in run:
            message = entry.message
            if isinstance(message.properties, Manifest):
                chunk.add_bundle(message.properties, message.body)
            else:
                head, body, tail = self._renderer.render(message, False)
                chunk.add_message(head, body, tail)
                if entry.ids is not None:
                    self.holder.receipts(self.queue, self).note_delivery(entry.ids, True)
        committed = self._stream.visible_last if wire.deliver_version == 2 else -1
        start, data = chunk.finish(self.number, committed)
        wire.outlet.send_between(start, data, b"")
        self.credit -= 1
        self._consumed, self._offset = self._consumed + chunk.count, run[0].seq
        for counters in self._counters:
            counters.deliver_no_ack += chunk.count

    # As a single active consumer.

    def take_turn(self) -> None:
        if self in self._stream.consumers:  # Or else its whole group is being cancelled.
            self._ask(True)

    def end_turn(self) -> None:
        if self in self._stream.consumers:
            self._stream.close_cursor(self)
            self._ask(False)

    def _ask(self, active: bool) -> None:
        wire = self._wire
        self.active, self.is_reading, self.question = active, False, wire.new_correlation()
        update = codec.number(self.question, 4) + bytes([self.number, active])
        wire.outlet.reply(None, codec.frame(codes.CONSUMER_UPDATE, update))
        self._answer_due = wire.node.clock.now() + ANSWER_MS
        self._deadline.start_by(self._answer_due)

    def answered(self, start: Start | None) -> None:
        self.question = -1
        if self.active:
            self._read_from(start or self._start)
        elif self.group is not None:
            self.group.hand_over(self)

    def _check_answer(self) -> None:
        """Its whole group waits for it."""
        wire, now = self._wire, self._wire.node.clock.now()
        if self.question < 0:
            return
        if wire.paused:  # Its answer may be among what we have not read.
            self._answer_due = now + ANSWER_MS
        if now < self._answer_due:
            self._deadline.start_by(self._answer_due)
        else:
            wire.warn(f"closing the connection: no answer to a consumer update in {ANSWER_MS} ms")
            wire.hang_up()

    # Its end.

    def announce_cancel(self) -> None:
        self._wire.lose_stream(self._stream)

    def ended(self) -> None:
        self._deadline.close()
        self.holder.stalled.pop(self, None)
        traffic.consumer_changed(self._wire.node.events, "deleted", self.holder.actor, 0, self)
        group = self.group
        if group is not None:
            group.leave(self)
            if not group.members:
                del self._stream.groups[group.name]

    def details(self) -> dict[str, Any]:
        """Under the names of the management API."""
        turn = "single_active" if self.active else "waiting"
        lag = max(0, self._stream.visible_last - self._offset) if self.is_reading else 0
        return {
            "subscription_id": self.number,
            "active": self.active,
            "activity_status": "up" if self.group is None else turn,
            "consumed": self._consumed,
            "credits": self.credit,
            "offset": self._offset,
            "offset_lag": lag,
            "properties": self._properties,
        }


def group_for(stream: StreamQueue, name: str, partition: int) -> Succession:
    group = stream.groups.get(name) or Succession(name, partition)
    if group.partition != partition:
        raise PreconditionFailed(f"the group '{name}' disagrees on its super stream")
    return group
