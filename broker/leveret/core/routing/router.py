"""Finds where a message goes, through any number of exchanges, and puts it there."""

import secrets
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final

from leveret.core.base.clock import Clock
from leveret.core.base.exits import CYCLE, DELETED, NO_ROUTE, REFUSED
from leveret.core.base.message import Address, Message
from leveret.core.base.scheduler import Task
from leveret.core.history.dropped import Casualty
from leveret.core.history.events import ROUTED
from leveret.core.history.history import History
from leveret.core.routing.delayed import delay_of
from leveret.core.routing.destination import Destination
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.matchers.base import distinct
from leveret.core.routing.observer import Observer

UNROUTABLE_KEPT: Final = 100
UNROUTABLE_BODY_BYTES: Final = 4096
# Sharing a body costs a row for each queue, so it must be this large, and save this much.
SHARED_BYTES: Final = 1024
SAVED_BYTES: Final = 16 * 1024
FULL: Final = "the queue is full"
_CAUSES: Final = {
    CYCLE: "it would return to queue {!r}, in a cycle that no rejection breaks",
    DELETED: "its target, queue {!r}, was deleted",
    REFUSED: "its target, queue {!r}, is full",
}


class Unroutable:
    def __init__(self, message: Message, time: int) -> None:
        self.message = Message(
            message.address, message.properties, message.body[:UNROUTABLE_BODY_BYTES]
        )
        self.body_size = len(message.body)
        self.time = time


class Router:
    def __init__(self, clock: Clock, observer: Observer | None, history: History) -> None:
        self.exchanges: dict[str, Exchange] = {}
        # What the default exchange reaches: queues, and addresses for direct replies.
        self.named: dict[str, Destination] = {}
        self.unroutable: deque[Unroutable] = deque(maxlen=UNROUTABLE_KEPT)
        self.sweeps = 0  # While there are any, a binding may lead to something that is deleted.
        self._clock = clock
        self._observer = observer
        self._history = history
        self._jobs: deque[Callable[[], None]] = deque()
        self._working = False
        self._next_body_id = secrets.randbits(63) << 64
        self._watchers: dict[Task, None] = {}

    def route(self, exchange: Exchange, message: Message) -> list[Destination]:
        """Each queue once. The list may be shared: the caller must not change it."""
        address = message.address
        if not exchange.name:
            found = self._named(address.key)
            if not (address.cc or address.bcc):
                return found
            for key in address.cc + address.bcc:
                found += self._named(key)
            return distinct(found)
        is_simple = exchange.bound_exchanges + self.sweeps == 0 and exchange.delayed is None
        if is_simple and not address.has_copies():
            found = exchange.matcher.match(address.key, message)
            if found or exchange.alternate is None:
                return found
        return self._walk(exchange, message)

    def share(self, message: Message, copies: int) -> None:
        """Call before it is put into so many queues."""
        size = len(message.body)
        if size >= SHARED_BYTES and size * (copies - 1) >= SAVED_BYTES and not message.body_id:
            self._next_body_id += 1
            message.body_id = self._next_body_id.to_bytes(16, "big")

    def note_unroutable(self, message: Message) -> None:
        self.unroutable.append(Unroutable(message, self._clock.now()))

    def why_unroutable(self, address: Address) -> str:
        exchange = self.exchanges.get(address.exchange)
        if exchange is None:
            return f"there is no exchange {address.exchange!r}"
        if not exchange.name:
            return f"there is no queue {address.key!r}"
        why = f"no binding of exchange {exchange.name!r} leads to a queue"
        if not exchange.bindings:
            why = f"exchange {exchange.name!r} has no bindings"
        elif exchange.routing_type != "headers":
            why += f" for the key {address.key!r}"
        if exchange.alternate is None:
            return why
        fault = "leads to no queue" if exchange.alternate in self.exchanges else "does not exist"
        return f"{why}, and its alternate exchange {exchange.alternate!r} {fault}"

    # Messages that the broker itself passes on.

    def release(self, exchange: Exchange, message: Message) -> bool:
        """Route one whose delay is over. Returns whether it had anywhere to go."""
        destinations = self.route(exchange, message)
        casualty = Casualty(exchange.place, message, NO_ROUTE)
        if not destinations:
            self.note_unroutable(message)
            self.drop(casualty, message, None, NO_ROUTE)
        self.share(message, len(destinations))
        for destination in destinations:
            self.forward(message, destination, casualty)
        return len(destinations) > 0

    def forward(
        self, message: Message, destination: Destination, casualty: Casualty | None = None
    ) -> None:
        """At most once: if it is refused, it is gone, and `casualty` is what is kept of it."""
        self.run(partial(self._put, casualty, message, destination))

    def drop(
        self, casualty: Casualty | None, message: Message, target: Destination | None, reason: str
    ) -> None:
        if self._observer is not None:
            self._observer.dropped(message, target, reason)
        lives_on = target is not None and reason == REFUSED and target.turn_away(message)
        if lives_on or casualty is None:
            return
        if target is None:
            self._history.drop(casualty, self.why_unroutable(message.address))
        else:
            self._history.drop(casualty, _CAUSES[reason].format(target.name))

    def run(self, job: Callable[[], None]) -> None:
        """Now, or after the job that is running, so that a long chain of moves does not recurse."""
        self._jobs.append(job)
        if self._working:
            return
        self._working = True
        try:
            while self._jobs:
                self._jobs.popleft()()
        finally:
            self._working = False

    def when_changed(self, task: Task) -> None:
        """Start a task once, when a message may take another way than before."""
        self._watchers[task] = None

    def changed(self) -> None:
        watchers, self._watchers = self._watchers, {}
        for task in watchers:
            task.soon()

    def _put(self, casualty: Casualty | None, message: Message, destination: Destination) -> None:
        if destination.deleted:
            self.drop(casualty, message, destination, DELETED)
        elif destination.limited and destination.refuses(len(message.body)):
            self._history.note(REFUSED, destination.place, message.properties.ids, FULL)
            self.drop(casualty, message, destination, REFUSED)
        else:
            destination.put(message)

    # Finding the way.

    def _named(self, name: str) -> list[Destination]:
        destination = self.named.get(name)
        return [] if destination is None else [destination]

    def _walk(self, first: Exchange, message: Message) -> list[Destination]:
        found: list[Destination] = []
        pending = [first]
        seen: set[Destination] = {first}
        while pending:
            exchange = pending.pop()
            onward = self.step(exchange, message)
            if exchange is not first:
                exchange.count_passage(onward)
            for destination in onward:
                if destination not in seen:
                    seen.add(destination)
                    if isinstance(destination, Exchange):
                        pending.append(destination)
                        self._note_hop(exchange, destination, message.properties.ids)
                    else:
                        found.append(destination)
        return found

    def _note_hop(self, source: Exchange, target: Exchange, ids: bytes | None) -> None:
        if ids is not None:
            how = "as the alternate of" if source.alternate == target.name else "from"
            self._history.note(ROUTED, target.place, ids, f"{how} exchange {source.name!r}")

    def step(self, exchange: Exchange, message: Message) -> list[Destination]:
        """Where one exchange sends a message."""
        if exchange.delayed is not None and delay_of(message):
            return [exchange.delayed]
        address = message.address
        keys = [address.key]
        if exchange.routing_type in ("direct", "topic"):
            keys += address.cc + address.bcc
        found = [match for key in keys for match in exchange.matcher.match(key, message)]
        if self.sweeps:
            found = [destination for destination in found if not destination.deleted]
        if not found and exchange.alternate is not None and exchange.alternate in self.exchanges:
            return [self.exchanges[exchange.alternate]]
        return found
