"""The messages that an `x-delayed-message` exchange holds back."""

from collections.abc import Callable
from typing import Final

from leveret.core.base.exits import DELETED, MOVED, PURGED
from leveret.core.base.message import Entry, Message
from leveret.core.history.events import HELD_BACK, RELEASED, Place
from leveret.core.history.history import History
from leveret.core.log.batch import StoredLog
from leveret.core.log.budget import Budget
from leveret.core.log.journal import Journal
from leveret.core.log.reader import Steps, merge_by_due
from leveret.core.log.ticket import Ticket
from leveret.core.routing.destination import Destination
from leveret.core.routing.observer import Observer
from leveret.core.routing.timetable import Timetable

MAX_DELAY: Final = 2**32 - 1


def delay_of(message: Message) -> int:
    """The `x-delay` header in milliseconds, or 0 if the message is to be routed at once."""
    value = message.properties.headers().get("x-delay")
    if isinstance(value, str) and value.isascii() and value.isdigit() and len(value) <= 10:
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return 0
    return int(value) if 0 < value <= MAX_DELAY else 0


class DelayedMessages(Destination):
    """Those from before a start have their own timetable, so that new ones never wait for them."""

    def __init__(
        self,
        journal: Journal,
        budget: Budget,
        owner: str,
        stored: list[StoredLog],
        observer: Observer | None,
        history: History,
        place: Place,
        route: Callable[[Message], bool],
    ) -> None:
        """`route` says whether the message had anywhere to go."""
        super().__init__("delay", "", "", owner != "")
        self.place = place
        self._history = history
        self._journal = journal
        self._clock = budget.scheduler.clock
        self._observer = observer
        self._route = route
        self.recovered = Timetable(journal, budget, owner, self._release)
        self._current = Timetable(journal, budget, owner, self._release)
        self.count = self.recovered.recover(stored)

    def put(self, message: Message) -> Ticket | None:
        # The plugin that this replaces keeps a delayed message whatever its delivery mode.
        delay = delay_of(message)
        entry = self._current.add(message, self._clock.now() + delay)
        self._history.note(HELD_BACK, self.place, entry.ids, f"for {delay} ms")
        self.count += 1
        if self._observer is not None:
            self._observer.entered(self, entry)
        return self._journal.messages.ticket() if self.durable else None

    def preview(self, limit: int) -> Steps:
        """Those that are due first. It is whole only once `recovered` is not loading."""
        return merge_by_due(self.recovered.previews(limit) + self._current.previews(limit))

    def clear(self, reason: str = PURGED) -> None:
        if self._observer is not None:
            self._observer.emptied(self, self.count, reason)
        self.count = 0
        self.recovered.clear()
        self._current.clear()

    def destroy(self) -> None:
        self.deleted = True
        self.clear(DELETED)
        for timetable in (self.recovered, self._current):
            for log in timetable.logs:
                log.drop(self._journal.topology)
            timetable.logs.clear()

    def _release(self, entry: Entry) -> bool:
        self.count -= 1
        self._history.note(RELEASED, self.place, entry.ids)
        if self._observer is not None:
            self._observer.left(self, entry, MOVED)
        # A negative delay tells the consumer what it was, and the exchange not to wait again.
        return self._route(entry.message.with_header("x-delay", -delay_of(entry.message)))
