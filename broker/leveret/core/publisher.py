"""What a session needs to know of whoever publishes through it."""

from collections.abc import Callable

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.base.meters import Meter, Meters
from leveret.core.routing.destination import Destination


class Unfinished:
    """The bytes of a session's messages that are half sent or uncommitted."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._size = 0

    def add(self, size: int) -> None:
        if self._size + size > self._limit:
            raise PreconditionFailed(
                f"uncommitted and half-sent messages exceed the limit of {self._limit} bytes"
            )
        self._size += size

    def remove(self, size: int) -> None:
        self._size -= size


class Transaction:
    """Messages that have been checked and routed. Each comes with whether it is mandatory."""

    def __init__(self) -> None:
        self.publishes: list[tuple[Message, list[Destination], bool]] = []
        self.size = 0

    def first_to_refuse(self) -> Destination | None:
        """It does not reckon on what consumers would take meanwhile."""
        earlier: dict[Destination, tuple[int, int]] = {}
        for message, destinations, _ in self.publishes:
            for destination in destinations:
                count, size = earlier.get(destination, (0, 0))
                if destination.limited and destination.refuses(len(message.body), count, size):
                    return destination
                earlier[destination] = count + 1, size + len(message.body)
        return None


def ignore_unroutable(message: Message, mandatory: bool) -> None:
    """For a publisher that cannot be told. The router has counted the message."""


class Publisher:
    def __init__(
        self, counters: Meter, on_unroutable: Callable[[Message, bool], None], heeds_alarms: bool
    ) -> None:
        """`on_unroutable` is also told whether the message was mandatory.

        One that `heeds_alarms` waits them out before it begins a message. Any other is refused.
        """
        self.counters = counters
        self.on_unroutable = on_unroutable
        self.heeds_alarms = heeds_alarms
        self.confirming = False
        self.is_answered = True  # Even outside confirms and transactions.
        self.channel = 0
        self.reply_to: str | None = None
        self.transaction: Transaction | None = None
        self.last_exchange = counters  # A stand-in until it has published.

    def count(
        self,
        meters: Meters,
        exchange: Destination | None,
        found: list[Destination],
        mandatory: bool,
    ) -> None:
        """A transaction's exchange may have been deleted before the commit."""
        meter = self.last_exchange = Meter() if exchange is None else exchange.counters
        way = meters.count_publish(self.counters, meter, len(found), mandatory)
        for destination in found:
            meters.count_arrival(way, meter, destination.counters)

    def hears_refusals(self) -> bool:
        return self.is_answered or self.confirming or self.transaction is not None
