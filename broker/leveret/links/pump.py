"""Moves messages from a source to a sink, and acks each only once the sink has confirmed it."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from itertools import islice
from typing import Final

from pamqp.commands import Basic, Confirm

from leveret.core.base.message import NEVER, Message
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.table import Table
from leveret.core.base.text import unique_name
from leveret.links.ends import ACCESS_REFUSED, PRECONDITION_FAILED, Line, LinkError, Party, Reply
from leveret.links.waits import Requests, confirming, one_by_one

ON_CONFIRM: Final = "on-confirm"
ON_PUBLISH: Final = "on-publish"
NO_ACK: Final = "no-ack"
ACK_MODES: Final = (ON_CONFIRM, ON_PUBLISH, NO_ACK)
MAX_PREFETCH: Final = 2**16 - 1
# Whatever the prefetch, deliveries stop while the pump holds this much.
MAX_HELD_BYTES: Final = 16 * 1024 * 1024
# What the sink refuses is offered again after a pause, which doubles.
FIRST_PAUSE_SECONDS: Final = 0.02
LONGEST_PAUSE_SECONDS: Final = 5.0

# The codes for a missing right, a wrong `user_id`, or a message that is too large.
_FORBIDDEN: Final = (ACCESS_REFUSED, PRECONDITION_FAILED)

# It is told whether the message is redelivered. None acks it without passing it on.
Rewrite = Callable[[Message, bool], Message | None]


@dataclass
class Flow:
    queue: str
    ack_mode: str = ON_CONFIRM
    prefetch: int = 1000
    arguments: Table = field(default_factory=Table)
    tag: str = ""
    exclusive: bool = False
    mandatory: bool = False  # If so, a message that finds no queue ends the run, and is not acked.
    limit: int | None = None  # The run ends after so many messages.
    rewrite: Rewrite | None = None
    # With this, a message that the sink's broker forbids does not end the run, but is offered again
    # on a new line. It is told why, and is told None once messages pass again.
    on_trouble: Callable[[LinkError | None], None] | None = None
    # With this too, nor does any other failure of the sink while the pump holds messages.
    replace_sink: Callable[[], Awaitable[Line]] | None = None
    on_ack: Callable[[], None] | None = None  # After each batch.


class _Parcel:
    __slots__ = ("message", "original", "tag")

    def __init__(self, tag: int, original: Message, message: Message) -> None:
        self.tag = tag
        self.original = original
        self.message = message


def _tag_of(parcel: _Parcel) -> int:
    return parcel.tag


class Pump(Party):
    """It keeps what the sink refuses. Requeuing would spin, and use up a quorum queue's tries."""

    def __init__(self, source: Line, sink: Line, flow: Flow) -> None:
        """Each line is the pump's alone, and they belong to different ends."""
        self.source = source
        self.sink = sink
        self.flow = flow
        self.forwarded = 0
        self.remaining = NEVER if flow.limit is None else flow.limit  # Yet to be taken.
        self.latest = NO_PROPERTIES  # Of the last message that it took.
        self.is_refused = False  # The sink's last word was a nack.
        self.over = asyncio.Event()
        self.failure: LinkError | None = None
        self._loop = source.end.loop
        self._tag = flow.tag or unique_name("amq.ctag-")
        self._confirms = flow.ack_mode == ON_CONFIRM
        # Without acks, what is delivered past the limit would be lost.
        self._acks = flow.ack_mode != NO_ACK or flow.limit is not None
        self._waiting: deque[_Parcel] = deque()
        self._flying: dict[int, _Parcel] = {}  # By the sink's numbers.
        self._refused: list[_Parcel] = []
        self._published = 0
        self._oldest = 1  # No lower number is flying.
        self._window = NEVER  # How many may fly. It starts again from one after a refusal.
        self._pause = FIRST_PAUSE_SECONDS
        self._retry: asyncio.TimerHandle | None = None
        self._reopening: asyncio.Task[Line] | None = None
        self._is_troubled = False
        self._weight = 0
        self._ack_due = 0
        self._is_consuming = False
        self._cancelling: Reply | None = None
        self._is_finishing = False
        source.party = sink.party = self

    def pending(self) -> int:
        """Those that it has taken, and the sink has not."""
        return len(self._waiting) + len(self._flying) + len(self._refused)

    def oldest_pending(self) -> Properties | None:
        """As it was delivered."""
        parcels = [*self._refused, *islice(self._flying.values(), 1), *islice(self._waiting, 1)]
        return min(parcels, key=_tag_of).original.properties if parcels else None

    def hindrance(self) -> str | None:
        """Why nothing moves, if the sink is the cause."""
        end = self.sink.end
        if end.blocked_by is not None:
            return f"{end.shown} blocks publishers: {end.blocked_by}"
        return f"{end.shown} {self.sink.refusal}" if self.is_refused else None

    # Its life. `running.py` waits for the end of it.

    def start(self, *, paused: bool = False) -> Awaitable[None]:
        """Raises LinkError."""
        return one_by_one(self._first_requests(paused))

    def _first_requests(self, paused: bool) -> Requests:
        if self._confirms:
            yield self.sink.call(Confirm.Select)
        prefetch = min(self.flow.prefetch or NEVER, self.remaining)
        if self._acks and prefetch <= MAX_PREFETCH:
            yield self.source.call(Basic.Qos, prefetch_count=prefetch)
        if self.remaining == 0:
            self.finish()
        elif not paused:
            yield self._consume()

    def pause(self) -> None:
        """Cancel the consumer. What has been delivered is still passed on."""
        if self._is_consuming:
            self._is_consuming = False
            self._cancelling = self.source.call(Basic.Cancel, consumer_tag=self._tag)
            self._cancelling.add_done_callback(self._on_cancelled)

    def resume(self) -> None:
        if not (self._is_consuming or self._is_finishing):
            self._consume()

    def finish(self) -> None:
        """Take no more, and end the run once all that has been taken is acked."""
        self._is_finishing = True
        self.pause()
        self._end_if_done()

    def _consume(self) -> Reply:
        self._is_consuming = True
        flow = self.flow
        return self.source.call(
            Basic.Consume, queue=flow.queue, consumer_tag=self._tag, no_ack=not self._acks,
            exclusive=flow.exclusive, arguments=flow.arguments,
        )  # fmt: skip

    def _on_cancelled(self, reply: Reply) -> None:
        self._end_if_done()

    def _end_if_done(self) -> None:
        is_quiet = self._cancelling is None or self._cancelling.done()
        if self._is_finishing and is_quiet and self.pending() == 0:
            self.stop()

    def interrupted(self, error: LinkError) -> None:
        flow = self.flow
        can_go_on = flow.replace_sink is not None or self._is_forbidden()
        if error is self.sink.failure and self._confirms and self.pending() and can_go_on:
            self._wait_out(error)
        else:
            self._fail(error)

    def _is_forbidden(self) -> bool:
        """If so, only the sink's line has failed, and for the sake of one message."""
        failure = self.sink.failure
        return failure is not None and failure.code in _FORBIDDEN and not self.sink.end.failure

    def _wait_out(self, error: LinkError) -> None:
        if self.flow.on_trouble is None:
            self._fail(error)
            return
        self.flow.on_trouble(error)
        self._refused += self._flying.values()
        self._flying.clear()
        self._is_troubled, self.is_refused, self._window = True, True, 0
        self._try_later()

    def _fail(self, error: LinkError) -> None:
        if not self.over.is_set():
            self.failure = error
            self.stop()

    def stop(self) -> None:
        if not self.over.is_set():
            self.over.set()
            self._send_ack()
            if not self._acks:
                self.pause()
            self.source.party, self.sink.party = Party(), Party()
            self._window = 0
            if self._retry is not None:
                self._retry.cancel()
            if self._reopening is not None:
                self._reopening.cancel()

    # The way of a message.

    def delivered(self, tag: int, redelivered: bool, message: Message) -> None:
        if self.remaining == 0:
            return
        self.remaining -= 1
        self.latest = message.properties
        rewrite = self.flow.rewrite
        rewritten = message if rewrite is None else rewrite(message, redelivered)
        if rewritten is not None:
            self._waiting.append(_Parcel(tag, message, rewritten))
            self._weight += rewritten.weight()
        elif self._acks:
            self.source.ack(tag, False)
        if self.remaining == 0:
            self.finish()
        self.room_made()

    def room_made(self) -> None:
        waiting, flying, sink = self._waiting, self._flying, self.sink
        while waiting and len(flying) < self._window and sink.has_room():
            parcel = waiting.popleft()
            if self._confirms:
                self._published += 1
                flying[self._published] = parcel
            sink.publish(parcel.message, self.flow.mandatory)
            if not self._confirms and sink.party is self:
                self._count(parcel)
                self._ack_soon(parcel.tag)
        is_full = self._weight > (MAX_HELD_BYTES // 2 if self.source.is_held else MAX_HELD_BYTES)
        if is_full != self.source.is_held:
            self.source.hold(is_full)
        if self._is_finishing:
            self._end_if_done()

    def confirmed(self, number: int, multiple: bool, is_taken: bool) -> None:
        flying, number = self._flying, min(number, self._published)
        first = self._oldest if multiple else number
        parcels = [flying.pop(each) for each in range(first, number + 1) if each in flying]
        while self._oldest <= self._published and self._oldest not in flying:
            self._oldest += 1
        if parcels and is_taken:
            self._settle(parcels)
        elif parcels:
            self._refused += parcels
            self.is_refused, self._window = True, 0
        if not self._refused:
            self.room_made()
        elif not flying:
            self._try_later()

    def _try_later(self) -> None:
        if self._retry is None:
            self._retry = self._loop.call_later(self._pause, self._try_again)
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def _settle(self, parcels: list[_Parcel]) -> None:
        """One ack covers all that no unconfirmed message comes before."""
        earliest = self._flying[self._oldest].tag if self._flying else NEVER
        if self._refused:
            earliest = min(earliest, min([parcel.tag for parcel in self._refused]))
        else:
            self.is_refused, self._pause = False, FIRST_PAUSE_SECONDS
            self._window = min(self._window + len(parcels), NEVER)
            if self._is_troubled and self.flow.on_trouble is not None:
                self._is_troubled = False
                self.flow.on_trouble(None)
        for parcel in parcels:
            self._count(parcel)
            if parcel.tag < earliest:
                self._ack_due = parcel.tag
            else:
                self.source.ack(parcel.tag, False)
        self._send_ack()

    def _reopen(self) -> None:
        replace = self.flow.replace_sink
        open_line = self.sink.end.open_line if replace is None or self._is_forbidden() else replace
        self._reopening = self._loop.create_task(confirming(open_line))
        self._reopening.add_done_callback(self._on_reopened)

    def _on_reopened(self, reopening: asyncio.Future[Line]) -> None:
        if reopening.cancelled():
            return
        try:
            sink = reopening.result()
        except LinkError as error:
            self._retry = None
            if self.flow.replace_sink is None or self.over.is_set():
                self._fail(error)
            else:
                self._wait_out(error)
            return
        if not self.over.is_set():
            self.sink, sink.party, self._published, self._oldest = sink, self, 0, 1
            self._try_again()

    def _try_again(self) -> None:
        if self.sink.failure is not None:
            self._reopen()
            return
        self._waiting.extendleft(sorted(self._refused, key=_tag_of, reverse=True))
        self._refused, self._retry, self._window = [], None, 1
        self.room_made()

    def _count(self, parcel: _Parcel) -> None:
        self.forwarded += 1
        self._weight -= parcel.message.weight()

    def _ack_soon(self, tag: int) -> None:
        if self._acks:
            if not self._ack_due:
                self._loop.call_soon(self._send_ack)
            self._ack_due = tag

    def _send_ack(self) -> None:
        tag, self._ack_due = self._ack_due, 0
        if tag:
            self.source.ack(tag, True)
            if self.flow.on_ack is not None:
                self.flow.on_ack()
