"""When a client's requests are served: in fair turns, with pauses while one has to wait."""

import selectors
from asyncio import BaseTransport, Future, Task, Transport
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import Any, Final

from leveret.core.auth.verdicts import Undecided
from leveret.core.log.journal import Journal
from leveret.core.node import Node
from leveret.net.outbox import TURN_BYTES, Flusher, Outbox

# A client whose requests are costly makes the others wait for this long, and not for all of them.
TURN_SECONDS: Final = 0.01
# Reading the time costs about as much as a frame does, so looks get rarer as a turn goes on.
FIRST_LOOK: Final = 4
MAX_STEPS_PER_LOOK: Final = 32
# The loop may follow so long a read with many more, before it turns to another socket.
LONG_READ_BYTES: Final = 64 * 1024
# A turn also ends with a read that fills the loop's buffer, or when so many of its messages have
# found their consumers busy. Those then take the messages while they are in the processor's cache.
FULL_READ_BYTES: Final = 250_000
MAX_KEPT_WAITING: Final = 64
# What a client has sent just before it closes is served in one go, for at most this long.
LAST_TURN_SECONDS: Final = 1


def forbid_reading_ahead(transport: BaseTransport) -> None:
    """While paused, TLS would read on, and throw that away if it came to the socket's end."""
    if limit_reading := getattr(transport, "set_read_buffer_limits", None):
        limit_reading(1, 0)


class Pacer:
    def __init__(self, node: Node, flusher: Flusher) -> None:
        self.node = node
        self.loop = flusher.loop
        self.paused = False  # While so, `take` only keeps what it is given.
        self.has_added = False  # Only then does it have to wait for the store to catch up.
        self.closing = False
        self.deaf = False
        self._flusher = flusher
        self._awaited: Future[Any] | None = None
        self._socket_paused = False
        self._yielded = False
        self._turn_ends = 0.0
        self._most_kept_waiting = 0
        self._timed_from = 0.0
        self._spent = 0.0

    def take(self, data: bytes) -> None:
        """Go on with the client's requests. After a pause, `data` is empty."""
        raise NotImplementedError

    def attach(self, transport: Transport) -> None:
        self.transport = transport
        transport.set_write_buffer_limits(TURN_BYTES)
        forbid_reading_ahead(transport)
        self.outbox = Outbox(transport, self._flusher)

    def read(self, data: bytes) -> None:
        if self.deaf:
            return
        self.node.clock.now()
        self._flusher.begin_read()
        if len(data) < LONG_READ_BYTES:
            self.take(data)
        else:
            self._take_long(data)
        if self.paused != self._socket_paused and not self.transport.is_closing():
            self._socket_paused = self.paused
            if self.paused:
                self.transport.pause_reading()
            else:
                self.transport.resume_reading()
        self._flusher.end_read()

    def _take_long(self, data: bytes) -> None:
        started = perf_counter()
        self.take(data)
        self._spend(perf_counter() - started)
        if len(data) >= FULL_READ_BYTES:
            self._end_turn()

    def has_input(self) -> bool:
        """Whether it would get further if the loop ran on."""
        if self.paused or self.deaf or self.transport.is_closing():
            return self._yielded and not self.deaf
        with selectors.DefaultSelector() as selector:
            socket = self.transport.get_extra_info("socket")
            selector.register(socket.fileno(), selectors.EVENT_READ)
            return bool(selector.select(0))

    # Pausing.

    def resume(self) -> None:
        """Try the waiting request again, outside whatever call has made way for it."""
        self.loop.call_soon(self._go_on)

    def _go_on(self) -> None:
        if self.paused and self._awaited is None and not self.transport.is_closing():
            self.paused = self._yielded = False
            self.read(b"")

    def take_last_turn(self) -> None:
        """TLS tells of the socket's end even during a pause, when requests are still to serve."""
        ends = perf_counter() + LAST_TURN_SECONDS
        while self.paused and self._awaited is None and not (self.closing or self.deaf):
            self.paused = self._yielded = self.has_added = False
            self.read(b"")
            if not self._yielded or perf_counter() > ends:
                return

    # Turns.

    def look_at_turn(self, steps: int) -> int:
        """Pauses if others should have a turn. Returns the step of a read at which to look next."""
        kept_waiting = self.node.budget.kept_waiting
        if steps == FIRST_LOOK:
            self._turn_ends = perf_counter() + TURN_SECONDS
            self._most_kept_waiting = kept_waiting + MAX_KEPT_WAITING
        elif kept_waiting > self._most_kept_waiting or perf_counter() > self._turn_ends:
            self._end_turn()
        return steps + min(steps, MAX_STEPS_PER_LOOK)

    def start_timing(self) -> None:
        """Before a request that may cost too much to wait for the next look."""
        self._timed_from = perf_counter()

    def stop_timing(self) -> None:
        """After it. It pauses if others should have a turn."""
        self._spend(perf_counter() - self._timed_from)

    def _spend(self, seconds: float) -> None:
        self._spent += seconds
        if self._spent > TURN_SECONDS:
            self._end_turn()

    def _end_turn(self) -> None:
        if not (self.paused or self.deaf):  # If it is deaf, the socket may be another's by now.
            self._spent, self.paused, self._yielded = 0.0, True, True
            self.resume()

    # Waiting.

    def must_wait_for_client(self) -> bool:
        """Whether it has left too much unread. If so, it is resumed when that changes."""
        flooded = self.outbox.is_flooded()
        if flooded:
            self.outbox.on_room.append(self.resume)
        return flooded

    def must_wait_for_store(self, journal: Journal) -> bool:
        """The same, for one that adds messages faster than they are stored."""
        self.has_added = self.has_added and journal.is_behind()
        if self.has_added:
            journal.messages.ticket().when_done(self.resume)
        return self.has_added

    def after(self, future: Future[Any], then: Callable[[Any], None]) -> None:
        """Take no further request until `then` has had the result, as for a login."""
        if future.done():
            then(future.result())
        else:
            self.paused, self._awaited = True, future
            future.add_done_callback(partial(self._arrived, then))

    def wait_for(
        self, job: Callable[[Callable[[], None]], None], then: Callable[[], None] | None = None
    ) -> None:
        """The same, until a job in the core calls back."""
        future: Future[None] = self.loop.create_future()
        job(partial(future.set_result, None))
        self.after(future, lambda _: None if then is None else then())

    def insist(self, step: Callable[[], None], on_error: Callable[[Exception], None]) -> None:
        """Takes it again after each verdict. That is outside a read, hence `on_error`."""
        try:
            step()
        except Undecided as undecided:
            self.wait_for(undecided.when_over, partial(self.insist, step, on_error))
        except Exception as error:
            on_error(error)

    def _arrived(self, then: Callable[[Any], None], future: Future[Any]) -> None:
        if future is self._awaited:
            self._awaited = None
        if not self.closing:
            then(future.result())
        self.resume()

    def cancel_wait(self) -> None:
        if isinstance(self._awaited, Task):  # Nobody needs that login now.
            self._awaited.cancel()
