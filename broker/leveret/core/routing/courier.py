"""Carries the messages that the broker writes itself: events and traces."""

from leveret.core.base.clock import Clock, Timer
from leveret.core.base.message import Message
from leveret.core.routing.destination import Destination
from leveret.core.routing.exchange import Exchange
from leveret.core.routing.router import Router


class Courier:
    """They arise in the middle of a change or a delivery, so they arrive in the loop's next turn.

    All that wait go at once: in slices they could fall behind whatever causes them.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._waiting: list[tuple[Router, Message, Destination]] = []
        self._timer = Timer(clock, self.flush)

    def send(self, router: Router, exchange: Exchange, message: Message) -> None:
        destinations = router.route(exchange, message)
        router.share(message, len(destinations))
        for destination in destinations:
            self._waiting.append((router, message, destination))
            self._timer.fire_by(self._clock.now())

    def flush(self) -> None:
        self._timer.cancel()
        waiting, self._waiting = self._waiting, []
        for router, message, destination in waiting:
            if not destination.deleted:
                router.forward(message, destination)
