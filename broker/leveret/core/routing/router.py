"""Finds where a message goes, through any number of exchanges, and puts it there."""

from collections import deque
from typing import Final

from leveret.core.base.message import Message
from leveret.core.queues.queue import Queue
from leveret.core.routing.delayed import delay_of
from leveret.core.routing.destination import Destination
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.matchers.base import distinct

UNROUTABLE_KEPT: Final = 100
UNROUTABLE_BODY_BYTES: Final = 4096


class Unroutable:
    def __init__(self, message: Message, time: int) -> None:
        self.message = Message(
            message.address, message.properties, message.body[:UNROUTABLE_BODY_BYTES]
        )
        self.body_size = len(message.body)
        self.time = time


class Router:
    def __init__(self, exchanges: dict[str, Exchange], queues: dict[str, Queue]) -> None:
        self._exchanges = exchanges
        self._queues = queues
        self.reply_addresses: dict[str, Destination] = {}
        self.unroutable: deque[Unroutable] = deque(maxlen=UNROUTABLE_KEPT)
        self._forwarded: deque[tuple[Message, Destination]] = deque()
        self._forwarding = False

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
        if exchange.bound_exchanges == 0 and exchange.delayed is None and not address.has_copies():
            found = exchange.matcher.match(address.key, message)
            if found or exchange.alternate is None:
                return found
        return self._walk(exchange, message)

    def forward(self, message: Message, destination: Destination) -> None:
        """Put a message that the broker itself moves. A long chain of moves does not recurse."""
        self._forwarded.append((message, destination))
        if self._forwarding:
            return
        self._forwarding = True
        try:
            while self._forwarded:
                message, destination = self._forwarded.popleft()
                if not destination.deleted:
                    destination.put(message)
        finally:
            self._forwarding = False

    def _named(self, name: str) -> list[Destination]:
        destination = self._queues.get(name) or self.reply_addresses.get(name)
        return [] if destination is None else [destination]

    def _walk(self, first: Exchange, message: Message) -> list[Destination]:
        found: list[Destination] = []
        pending = [first]
        seen: set[Destination] = {first}
        while pending:
            for destination in self.step(pending.pop(), message):
                if destination not in seen:
                    seen.add(destination)
                    if isinstance(destination, Exchange):
                        pending.append(destination)
                    else:
                        found.append(destination)
        return found

    def step(self, exchange: Exchange, message: Message) -> list[Destination]:
        """Where one exchange sends a message."""
        if exchange.delayed is not None and delay_of(message):
            return [exchange.delayed]
        address = message.address
        keys = [address.key]
        if exchange.routing_type in ("direct", "topic"):
            keys += address.cc + address.bcc
        found = [match for key in keys for match in exchange.matcher.match(key, message)]
        if not found and exchange.alternate is not None and exchange.alternate in self._exchanges:
            return [self._exchanges[exchange.alternate]]
        return found
