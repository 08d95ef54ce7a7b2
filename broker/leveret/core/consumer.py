"""Consumers, and whose turn it is."""

from bisect import bisect_right

from leveret.core.message import Entry
from leveret.core.table import Table


class Consumer:
    """A front end subclasses this to receive a queue's messages."""

    def __init__(
        self, tag: str, no_ack: bool, exclusive: bool, prefetch: int, arguments: Table
    ) -> None:
        self.tag = tag
        self.no_ack = no_ack
        self.exclusive = exclusive
        self.prefetch = prefetch
        self.arguments = arguments
        self.priority = arguments.integer("x-priority") or 0
        self.unacked = 0
        # False for one that stands by behind a single active consumer, or has been cancelled.
        self.active = False
        self.in_rotation = False

    def has_credit(self) -> bool:
        """After saying no, a consumer must call its queue's `resume` when that changes."""
        raise NotImplementedError

    def deliver(self, entry: Entry) -> None:
        raise NotImplementedError

    def cancelled(self) -> None:
        """The broker, not the client, has ended the subscription."""
        raise NotImplementedError


def _rank(consumer: Consumer) -> int:
    return -consumer.priority


class Rotation:
    """Round robin within a priority. One without credit steps out, so it costs the rest nothing."""

    __slots__ = ("_line",)

    def __init__(self) -> None:
        self._line: list[Consumer] = []

    def join(self, consumer: Consumer) -> None:
        consumer.in_rotation = True
        line = self._line
        if not line or line[-1].priority >= consumer.priority:
            line.append(consumer)
        else:
            line.insert(bisect_right(line, _rank(consumer), key=_rank), consumer)

    def leave(self, consumer: Consumer) -> None:
        if consumer.in_rotation:
            consumer.in_rotation = False
            self._line.remove(consumer)

    def next_with_credit(self) -> Consumer | None:
        line = self._line
        while line:
            consumer = line[0]
            if consumer.has_credit():
                if len(line) > 1:
                    self.join(line.pop(0))
                return consumer
            line.pop(0).in_rotation = False
        return None
