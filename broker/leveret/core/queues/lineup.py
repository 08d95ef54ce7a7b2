"""Which of a queue's consumers are active."""

from collections import OrderedDict

from leveret.core.queues.consumer import Consumer, Rotation


class Lineup(Rotation):
    """All of them, or else a single one, whose successor is the one that has waited longest."""

    def __init__(self, consumers: OrderedDict[Consumer, None], single: bool) -> None:
        super().__init__()
        self.consumers = consumers
        self.single = single
        self.sole: Consumer | None = None

    def clear(self) -> None:
        super().clear()
        self.sole = None

    def add(self, consumer: Consumer) -> None:
        if self.sole is None:
            self.activate(consumer)

    def remove(self, consumer: Consumer) -> bool:
        """It is no longer among `consumers`. Returns whether another has taken its place."""
        self.leave(consumer)
        if consumer is not self.sole:
            return False
        self.sole = None
        if not self.consumers:
            return False
        self.activate(self.successor())
        return True

    def rejoin(self, consumer: Consumer) -> None:
        if consumer.active and not consumer.in_rotation:
            self.join(consumer)

    def served(self, consumer: Consumer) -> None:
        """It has been given a message."""

    def successor(self) -> Consumer:
        return next(iter(self.consumers))

    def activate(self, consumer: Consumer) -> None:
        consumer.active = True
        self.join(consumer)
        if self.single:
            self.sole = consumer


class RankedLineup(Lineup):
    """As in a quorum queue, the single one gives way to one of a higher priority."""

    def __init__(self, consumers: OrderedDict[Consumer, None], single: bool) -> None:
        super().__init__(consumers, single)
        self._best: Consumer | None = None

    def clear(self) -> None:
        super().clear()
        self._best = None

    def add(self, consumer: Consumer) -> None:
        if self._best is not None and consumer.priority > self._best.priority:
            self._best = consumer
        super().add(consumer)

    def rejoin(self, consumer: Consumer) -> None:
        sole = self.sole
        if sole is not None:
            # It gets no more, and is replaced once it has acked all that it holds.
            best = self.successor()
            sole.active = best.priority <= sole.priority
            if not sole.active:
                self.leave(sole)
                if sole.unacked == 0:
                    self.activate(best)
        super().rejoin(consumer)

    def remove(self, consumer: Consumer) -> bool:
        if consumer is self._best:
            self._best = None
        replaced, sole = super().remove(consumer), self.sole
        if sole is None or sole.active:
            return replaced
        self.rejoin(sole)  # The one that it was giving way to may be the one that has left.
        return True

    def served(self, consumer: Consumer) -> None:
        if not consumer.has_credit():  # It loses its place in the line at once.
            self.leave(consumer)

    def successor(self) -> Consumer:
        """The first of the highest priority. It is asked for at every ack, so it is kept."""
        if self._best is None:
            self._best = max(self.consumers, key=lambda consumer: consumer.priority)
        return self._best
