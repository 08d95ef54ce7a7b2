from leveret.core.destination import Binding, Destination
from leveret.core.matchers.base import Matcher, Targets
from leveret.core.message import Message


class FanoutMatcher(Matcher):
    def __init__(self) -> None:
        self._targets = Targets()

    def add(self, binding: Binding) -> None:
        self._targets.add(binding)

    def remove(self, binding: Binding) -> None:
        self._targets.remove(binding)

    def match(self, key: str, message: Message) -> list[Destination]:
        return self._targets.destinations()
