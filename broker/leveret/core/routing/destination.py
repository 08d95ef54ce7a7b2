"""Whatever a message can be routed to, and the bindings that lead there."""

from leveret.core.base.message import Message
from leveret.core.base.table import Table


class Destination:
    def __init__(self, kind: str, name: str, vhost_name: str, durable: bool) -> None:
        self.kind = kind
        self.name = name
        self.label = describe(kind, name, vhost_name)
        self.durable = durable
        self.deleted = False
        self.incoming: dict[Binding, None] = {}

    def put(self, message: Message) -> bool:
        """Take a message, or return False to have its publisher nacked."""
        raise NotImplementedError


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


def describe(kind: str, name: str, vhost_name: str) -> str:
    return f"{kind} '{name}' in vhost '{vhost_name}'"
