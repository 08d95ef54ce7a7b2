from leveret.core.base.message import Message
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.base import Matcher, Targets


class DirectMatcher(Matcher):
    def __init__(self) -> None:
        self._by_key: dict[str, Targets] = {}

    def add(self, binding: Binding) -> None:
        self._by_key.setdefault(binding.key, Targets()).add(binding)

    def remove(self, binding: Binding) -> None:
        targets = self._by_key[binding.key]
        targets.remove(binding)
        if targets.is_empty():
            del self._by_key[binding.key]

    def match(self, key: str, message: Message) -> list[Destination]:
        targets = self._by_key.get(key)
        return [] if targets is None else targets.destinations()
