from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.base.table import Table, same_value
from leveret.core.base.text import to_bytes
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.base import Matcher, distinct

MODES: Final = ("all", "any", "all-with-x", "any-with-x")


def _fits(wanted: object, given: object) -> bool:
    """As on RabbitMQ, a byte array equals the string that has its bytes."""
    if isinstance(given, bytes) or isinstance(wanted, bytes):
        return _as_bytes(wanted) == _as_bytes(given)
    return same_value(wanted, given)


def _as_bytes(value: object) -> object:
    return to_bytes(value) if isinstance(value, str) else value


class HeaderRule:
    def __init__(self, arguments: Table) -> None:
        mode = arguments.get("x-match") if "x-match" in arguments else "all"
        if not isinstance(mode, str) or mode not in MODES:
            raise PreconditionFailed(
                f"Invalid x-match field value {mode!r:.60}; expected one of {', '.join(MODES)}"
            )
        self.needs_all = mode.startswith("all")
        self.wanted = {
            name: value
            for name, value in arguments.to_dict().items()
            if name != "x-match" and (mode.endswith("-with-x") or not name.startswith("x-"))
        }

    def misses(self, headers: dict[str, object]) -> list[str]:
        """The names that are absent or differ. A void value asks only for presence."""
        return [
            name
            for name, value in self.wanted.items()
            if name not in headers or not (value is None or _fits(value, headers[name]))
        ]

    def accepts(self, headers: dict[str, object]) -> bool:
        missed = len(self.misses(headers))
        return missed == 0 if self.needs_all else missed < len(self.wanted)


class HeadersMatcher(Matcher):
    def __init__(self) -> None:
        self._rules: dict[Binding, HeaderRule] = {}

    def add(self, binding: Binding) -> None:
        self._rules[binding] = HeaderRule(binding.arguments)

    def remove(self, binding: Binding) -> None:
        del self._rules[binding]

    def match(self, key: str, message: Message) -> list[Destination]:
        headers = message.properties.headers().to_dict()
        return distinct([b.destination for b, rule in self._rules.items() if rule.accepts(headers)])
