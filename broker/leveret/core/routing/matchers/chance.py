"""The exchanges that give each message to one of their destinations, at random."""

import random

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.fanout import FanoutMatcher


class RandomMatcher(FanoutMatcher):
    def __init__(self) -> None:
        super().__init__()
        self._random = random.Random()

    def match(self, key: str, message: Message) -> list[Destination]:
        destinations = super().match(key, message)
        return [self._random.choice(destinations)] if destinations else destinations


class LocalRandomMatcher(RandomMatcher):
    """A vhost is on one node, so every queue is local."""

    def add(self, binding: Binding) -> None:
        if binding.key:
            raise PreconditionFailed(f"Non empty binding '{binding.key}' key not permitted")
        queue_type: str = getattr(binding.destination, "type", "")
        if binding.destination.kind != "queue":
            raise PreconditionFailed("Destination not found")
        if queue_type != "classic":
            raise PreconditionFailed(
                f"Queue type rabbit_{queue_type}_queue not valid for this exchange type"
            )
        super().add(binding)
