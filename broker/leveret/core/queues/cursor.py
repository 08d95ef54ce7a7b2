"""One consumer's place in a stream queue."""

from collections.abc import Callable, Iterator
from typing import Final

from leveret.core.base.message import Entry, Message
from leveret.core.base.scheduler import Task
from leveret.core.base.table import Table
from leveret.core.log.budget import Budget, Prefetcher
from leveret.core.log.bundles import MAX_INFLATED_BYTES, Manifest, end_of, inflate, steps_through
from leveret.core.log.segments import SegmentedLog
from leveret.core.queues.consumer import Consumer

RUN_WEIGHT: Final = 128 * 1024
# A bundle of this size goes alone, which saves copying it and summing it again.
LONE_BUNDLE_BYTES: Final = 8 * 1024
INFLATED_PER_SIFTED: Final = 32  # Bytes that cost as much.


class ValueFilter:
    """Picks messages by the filter value that their publisher gave them."""

    def __init__(self, values: list[str], takes_unfiltered: bool) -> None:
        self._values = {value for value in values if value}
        if takes_unfiltered:
            self._values.add("")

    def takes_value(self, value: str) -> bool:
        return value in self._values

    def takes(self, message: Message) -> bool:
        """A bundle, if any of its messages."""
        properties = message.properties
        if isinstance(properties, Manifest):
            return not self._values.isdisjoint(properties.filter_values())
        return self.takes_value(properties.headers().text("x-stream-filter-value") or "")


def filter_in(arguments: Table) -> ValueFilter | None:
    only = arguments.text("x-stream-filter")
    values = [only] if only else list(arguments.texts("x-stream-filter"))
    takes_unfiltered = arguments.get("x-stream-match-unfiltered") is True
    return ValueFilter(values, takes_unfiltered) if values else None


class Cursor(Prefetcher):
    def __init__(
        self,
        consumer: Consumer,
        value_filter: ValueFilter | None,
        entries: SegmentedLog,
        budget: Budget,
        feed: "Callable[[Cursor], None]",
    ) -> None:
        """Its task calls `feed`."""
        super().__init__(budget)
        self.consumer = consumer
        self.offset = 0  # That of the next message, which may be in the middle of a bundle.
        self.not_before = 0
        self.is_closed = False
        self.sifted = 0  # Bytes of properties that its filters have had to read.
        self.has_skipped = False  # Over a sub-batch that could not be opened.
        self.task = Task(budget.scheduler, lambda: feed(self))
        self._filter = value_filter
        self._entries = entries
        self._ahead: list[Entry] = []  # Newest first.
        self._opened: Iterator[Entry | int] | None = None  # The rest of the next, if a bundle.
        self._is_reading = False

    def has_next(self, end: int) -> bool:
        """If it has to read for that, it has none yet, and its task is started later."""
        if self._ahead:
            return True
        self.offset = max(self.offset, self._entries.start())
        if self._is_reading or self.offset >= end:
            return False
        size = self.next_page_bytes()
        self._keep(self._entries.in_memory(self.offset, end, size))
        if not self._ahead:
            self._is_reading = True
            self._entries.log.read(self.offset, end, size, self._receive)
        return len(self._ahead) > 0

    def take(self) -> Entry | None:
        """The next message, if the consumer wants it."""
        entry = self._ahead[-1]
        found: Entry | None
        if isinstance(entry.message.properties, Manifest):
            found = self._take_from(entry)
        else:
            found = entry if self._pass(entry) else None
        accepts = self.consumer.accepts
        if found is None or accepts is None:
            return found
        self.sifted += len(found.message.properties.raw)
        return found if accepts(found.message) else None

    def take_run(self) -> list[Entry]:
        """The next few entries that belong together. Bundles stay whole."""
        run: list[Entry] = []
        weight = 0
        while self._ahead:
            entry = self._ahead[-1]
            message = entry.message
            is_lone = isinstance(message.properties, Manifest) and entry.size >= LONE_BUNDLE_BYTES
            weight += RUN_WEIGHT if is_lone else message.weight()
            if run and (
                weight > RUN_WEIGHT or entry.arrived != run[0].arrived or entry.seq != self.offset
            ):
                break
            if not self._pass(entry):
                break
            run.append(entry)
        return run

    def _take_from(self, bundle: Entry) -> Entry | None:
        opened = self._opened
        if opened is None:
            start = self.offset if bundle.arrived >= self.not_before else end_of(bundle)
            wants = None if self._filter is None else self._filter.takes_value
            opened = self._opened = steps_through(bundle, start, wants, self._inflate)
        step = next(opened, end_of(bundle))
        reached = step if isinstance(step, int) else step.seq + 1
        if reached == end_of(bundle):
            self._step_over(bundle)
        else:
            self.offset, self.is_fresh = reached, True
        return None if isinstance(step, int) else step

    def _inflate(self, item: bytes) -> bytes:
        messages = inflate(item)
        self.sifted += (len(messages) or MAX_INFLATED_BYTES) // INFLATED_PER_SIFTED
        self.has_skipped = self.has_skipped or not messages
        return messages

    def _pass(self, entry: Entry) -> bool:
        """Returns whether the consumer wants it."""
        self._step_over(entry)
        if entry.arrived < self.not_before:
            return False
        if self._filter is None:
            return True
        if not isinstance(entry.message.properties, Manifest):
            self.sifted += len(entry.message.properties.raw)
        return self._filter.takes(entry.message)

    def _step_over(self, entry: Entry) -> None:
        self._ahead.pop()
        self.offset, self.is_fresh, self._opened = end_of(entry), True, None
        self.budget.refund(self, entry.message.weight())

    def give_way(self) -> None:
        self._ahead, self._opened = [], None
        self.budget.refund(self, self.held)
        self.note_wasted_page()

    def close(self) -> None:
        self.is_closed = True
        self.task.close()
        self.give_way()

    def _receive(self, entries: list[Entry], end: int) -> None:
        self._is_reading = False
        if not self.is_closed:
            self._keep(entries)
            self.task.soon()

    def _keep(self, entries: list[Entry]) -> None:
        self._ahead, self.is_fresh = entries[::-1], True
        self.budget.charge(self, sum([entry.message.weight() for entry in entries]))
