from leveret.core.base.message import Message
from leveret.core.routing.destination import Binding, Destination


class Matcher:
    def add(self, binding: Binding) -> None:
        """Raises PreconditionFailed for a binding that makes no sense here."""
        raise NotImplementedError

    def remove(self, binding: Binding) -> None:
        raise NotImplementedError

    def match(self, key: str, message: Message) -> list[Destination]:
        """Each destination once. The list may be shared: the caller must not change it."""
        raise NotImplementedError


class Targets:
    """The destinations of some bindings, as a list that is built when first needed."""

    __slots__ = ("_bindings", "_destinations")

    def __init__(self) -> None:
        self._bindings: dict[Binding, None] = {}
        self._destinations: list[Destination] | None = None

    def add(self, binding: Binding) -> None:
        self._bindings[binding] = None
        self._destinations = None

    def remove(self, binding: Binding) -> None:
        del self._bindings[binding]
        self._destinations = None

    def is_empty(self) -> bool:
        return len(self._bindings) == 0

    def destinations(self) -> list[Destination]:
        if self._destinations is None:
            self._destinations = distinct([binding.destination for binding in self._bindings])
        return self._destinations


def distinct(destinations: list[Destination]) -> list[Destination]:
    return list(dict.fromkeys(destinations))
