"""A message is shared by every queue that holds it. An entry is its place in one of them."""

from typing import Final

from mypy_extensions import mypyc_attr

from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.text import short_string, to_text

# Roughly what the Python objects around a message take, in bytes.
OVERHEAD: Final = 400
NEVER: Final = 1 << 60
MAX_OLD_DEATHS: Final = 63


@mypyc_attr(acyclic=True)
class Address:
    """An exchange and a routing key. Successive messages to one address share the object."""

    __slots__ = ("bcc", "cc", "encoded", "exchange", "key")

    def __init__(self, encoded: bytes) -> None:
        """`encoded` is two short strings, as in a publish frame and a deliver frame alike."""
        split = 1 + encoded[0]
        if split + 1 + encoded[split] != len(encoded):
            raise ValueError("the routing key does not match its length")
        self.encoded = encoded
        self.exchange = to_text(encoded[1:split])
        self.key = to_text(encoded[split + 1 :])
        self.cc: tuple[str, ...] = ()
        self.bcc: tuple[str, ...] = ()

    def has_copies(self) -> bool:
        return len(self.cc) + len(self.bcc) > 0


def build_address(
    exchange: str, key: str, cc: tuple[str, ...] = (), bcc: tuple[str, ...] = ()
) -> Address:
    address = Address(short_string(exchange) + short_string(key))
    address.cc = cc
    address.bcc = bcc
    return address


@mypyc_attr(acyclic=True)
class Message:
    __slots__ = ("address", "body", "dead_lettered", "old_deaths", "properties")

    def __init__(self, address: Address, properties: Properties, body: bytes) -> None:
        self.address = address
        self.properties = properties
        self.body = body
        # Whether the x-death header is the broker's own. A publisher's is not to be trusted.
        self.dead_lettered = False
        # How many of those deaths came before an operator moved it. They are part of no cycle.
        self.old_deaths = 0

    def weight(self) -> int:
        return len(self.body) + len(self.properties.raw) + OVERHEAD

    def changed(self, address: Address, properties: Properties) -> "Message":
        copy = Message(address, properties, self.body)
        copy.dead_lettered, copy.old_deaths = self.dead_lettered, self.old_deaths
        return copy

    def with_header(self, name: str, value: object) -> "Message":
        headers = self.properties.headers()
        headers.set(name, value)
        return self.changed(self.address, self.properties.replace(headers=headers))


NOWHERE: Final = Address(b"\x00\x00")


def bare_message(body: bytes) -> Message:
    return Message(NOWHERE, NO_PROPERTIES, body)


@mypyc_attr(acyclic=True)
class Entry:
    __slots__ = ("arrived", "due", "durable", "logged", "message", "redelivered", "returns", "seq")

    def __init__(self, message: Message, seq: int, durable: bool, due: int = NEVER) -> None:
        self.message = message
        self.seq = seq
        self.durable = durable
        self.due = due  # When its wait is over, by a TTL or a delay.
        self.arrived = 0  # Kept only in streams.
        self.logged = False
        self.redelivered = False
        self.returns = 0
