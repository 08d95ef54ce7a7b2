"""Whatever a message can be routed to, and the bindings that lead there."""

from leveret.core.base.clock import Timer
from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.core.log.batch import definition_key
from leveret.core.log.ticket import Ticket


class Destination:
    def __init__(self, kind: str, name: str, vhost_name: str, durable: bool) -> None:
        self.kind = kind
        self.name = name
        self.label = describe(kind, name, vhost_name)
        self.durable = durable
        self.deleted = False
        self.incoming: dict[Binding, None] = {}
        self.limited = False  # Only then need it be asked whether it refuses.

    def put(self, message: Message) -> Ticket | None:
        """It takes the message whatever its limits, so that not asking can lose nothing."""
        raise NotImplementedError

    def refuses(self, size: int, count_before: int = 0, bytes_before: int = 0) -> bool:
        """Whether it would refuse a body of this size, after taking some others."""
        return False

    def turn_away(self, message: Message) -> None:
        """It has refused this message, and the sender will not keep it."""

    def when_room(self, timer: Timer) -> None:
        """Fire a timer once, when it may have stopped refusing."""


class Binding:
    __slots__ = ("arguments", "destination", "identity", "key", "source")

    def __init__(self, source: str, destination: Destination, key: str, arguments: Table) -> None:
        self.source = source
        self.destination = destination
        self.key = key
        self.arguments = arguments
        self.identity: tuple[str, ...] = (
            source, destination.kind, destination.name, key, arguments.fingerprint().hex(),
        )  # fmt: skip

    def record_key(self) -> str:
        return definition_key("binding", *self.identity)


def describe(kind: str, name: str, vhost_name: str) -> str:
    return f"{kind} '{name}' in vhost '{vhost_name}'"
