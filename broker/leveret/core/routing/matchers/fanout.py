from leveret.core.base.message import Message
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.base import Matcher, Targets


class FanoutMatcher(Matcher):
    def __init__(self) -> None:
        self._targets = Targets()

    def add(self, binding: Binding) -> None:
        self._targets.add(binding)

    def remove(self, binding: Binding) -> None:
        self._targets.remove(binding)

    def match(self, key: str, message: Message) -> list[Destination]:
        return self._targets.destinations()
