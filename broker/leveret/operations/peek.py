"""Looks at messages without changing anything: not their order, flags or delivery counts."""

from collections.abc import Callable
from itertools import groupby

from leveret.core.base.actor import Actor
from leveret.core.base.message import NEVER, Entry
from leveret.core.log.reader import Steps
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Delivery
from leveret.core.routing.delayed import DelayedMessages
from leveret.core.routing.destination import Destination
from leveret.core.vhost import Vhost
from leveret.operations.entities import Json
from leveret.operations.jobs import COUNT, PAUSED, Job
from leveret.operations.selection import EVERYTHING, Selection
from leveret.operations.waiting import paged_in

# One request to the API shows no more than this.
MAX_BYTES = 64 * 1024 * 1024
PAGE_BYTES = 4 * 1024 * 1024  # If the rest can be asked for.
STATES = ("ready", "unacked", "waiting")


class Source:
    """Some of the messages of a place, in order."""

    def __init__(self, place: Destination, steps: Steps, total: int) -> None:
        self.place = place
        self.steps = steps
        self.total = total
        self.held: tuple[Actor, Delivery] | None = None  # Of the latest step, if it is unacked.


def source_of(vhost: Vhost, queue: Queue, state: str, limit: int | None = None) -> Source:
    """Ready messages are in the order in which they would be delivered."""
    if state == "ready":
        return Source(queue, queue.preview(queue.ready if limit is None else limit), queue.ready)
    if state == "waiting":
        return Source(queue, queue.preview_waiting(), queue.dead)
    held = [
        (h.actor, each) for h in vhost.holders for each in h.deliveries() if each.queue is queue
    ]
    held.sort(key=lambda pair: pair[1].entry.seq)

    def steps() -> Steps:
        for shelf, group in groupby(held, lambda pair: queue.shelf_for(pair[1].entry)):
            yield from shelf.show(map(note_turn_of, group))

    def note_turn_of(pair: tuple[Actor, Delivery]) -> Entry:
        source.held = pair
        return pair[1].entry

    source = Source(queue, steps(), len(held))
    return source


async def delayed_source(messages: DelayedMessages, limit: int | None = None) -> Source:
    """Those that are due first are first."""
    if messages.recovered.is_loading():
        await paged_in(messages.recovered.on_loaded.append)
    steps = messages.preview(messages.count if limit is None else limit)
    return Source(messages, steps, messages.count)


class Look(Job):
    """Shows `count` of the chosen messages, after passing over `offset` of them."""

    def __init__(
        self,
        vhost: Vhost,
        source: Source,
        selection: Selection,
        show: Callable[[Entry, int], Json | None],
        offset: int,
        count: int | None,
        max_bytes: int,
    ) -> None:
        """`show` is also given the message's position in its source, and need not give a row."""
        super().__init__(vhost, source.place, source.steps, source.total, selection)
        self._rows: list[Json] = []
        self._show = show
        self._offset = offset
        self._end = None if count is None else offset + count
        self._max_bytes = max_bytes
        self._matched = 0
        self._size = 0

    def found(self, entry: Entry) -> None:
        if self._matched >= self._offset and (row := self._show(entry, self.examined - 1)):
            self._rows.append(row)
            self._size += entry.message.weight()
        self._matched += 1

    def has_enough(self) -> bool:
        return self._matched == self._end or self.must_answer()

    async def act(self, *, is_pausing: bool) -> None:
        if self._matched == self._end and self.stopped == PAUSED:
            self.stopped = COUNT

    def must_answer(self) -> bool:
        return self._size >= self._max_bytes

    def report(self) -> Json:
        """Each row is in one report only."""
        rows, self._rows, self._size = self._rows, [], 0
        return {"messages": rows, "matched": self._matched} | super().report()


def needed(selection: Selection, offset: int, count: int | None) -> int | None:
    """How many messages a look can reach, if that is known."""
    return offset + count if count is not None and selection == EVERYTHING else None


async def whole(vhost: Vhost, source: Source) -> list[Entry]:
    """For a test, which takes any number at once."""
    found: list[Entry] = []
    look = Look(vhost, source, EVERYTHING, lambda each, _: found.append(each), 0, None, NEVER)
    await look.run()
    return found
