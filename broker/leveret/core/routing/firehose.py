"""RabbitMQ's firehose: a copy of each message that is published or delivered in a vhost."""

from collections.abc import Callable
from contextlib import suppress
from typing import Final

from leveret.core.base.actor import Actor
from leveret.core.base.message import Message, build_address
from leveret.core.base.properties import build_properties
from leveret.core.base.table import Table
from leveret.core.base.text import SHORT_STRING_MAX, long_string, to_bytes, to_text
from leveret.core.routing.courier import Courier
from leveret.core.routing.destination import Destination
from leveret.core.routing.router import Router

TRACE: Final = "amq.rabbitmq.trace"


class Firehose:
    def __init__(
        self, vhost_name: str, router: Router, courier: Courier, node_name: Callable[[], str]
    ) -> None:
        self.is_on = False
        self._vhost_name = vhost_name
        self._router = router
        self._courier = courier
        self._node_name = node_name

    def published(
        self, message: Message, destinations: list[Destination], actor: Actor, channel: int
    ) -> None:
        if self._wants(message):
            headers = self._headers(message, actor, channel)
            headers.set(
                "routed_queues", [each.name for each in destinations if each.kind == "queue"]
            )
            self._send(f"publish.{message.address.exchange}", headers, message.body)

    def delivered(
        self, message: Message, queue_name: str, redelivered: bool, actor: Actor, channel: int
    ) -> None:
        if self._wants(message):
            headers = self._headers(message, actor, channel)
            headers.fields["redelivered"] = _integer(int(redelivered))
            self._send(f"deliver.{queue_name}", headers, message.body)

    def _wants(self, message: Message) -> bool:
        """A trace is not traced, even as a dead letter, or there would be no end of them."""
        if message.address.exchange == TRACE or not self._router.exchanges[TRACE].bindings:
            return False
        return not (
            message.dead_lettered
            and message.properties.headers().text("x-first-death-exchange") == TRACE
        )

    def _headers(self, message: Message, actor: Actor, channel: int) -> Table:
        address = message.address
        headers = Table.of(
            {
                "exchange_name": address.exchange,
                "routing_keys": [address.key, *address.cc, *address.bcc],
                "node": self._node_name(),
                "vhost": self._vhost_name,
                "connection": actor.connection,
                "user": actor.user,
            }
        )
        headers.fields["channel"] = _integer(channel)
        headers.fields["properties"] = _nested(_properties_of(message))
        return headers

    def _send(self, key: str, headers: Table, body: bytes) -> None:
        address = build_address(TRACE, to_text(to_bytes(key)[:SHORT_STRING_MAX]))
        with suppress(ValueError):  # Headers may be nested so deep that they cannot be wrapped.
            trace = Message(address, build_properties({"headers": headers}), body)
            self._courier.send(self._router, self._router.exchanges[TRACE], trace)


class Tap:
    """Where one holder's deliveries enter the firehose."""

    def __init__(self, firehose: Firehose, actor: Actor) -> None:
        self.firehose = firehose
        self.actor = actor
        self.channel = 0

    def delivered(self, message: Message, queue_name: str, redelivered: bool) -> None:
        self.firehose.delivered(message, queue_name, redelivered, self.actor, self.channel)


def _properties_of(message: Message) -> Table:
    table = Table()
    for name, value in message.properties.to_dict().items():
        if isinstance(value, Table):
            table.fields[name] = _nested(value)
        elif isinstance(value, int):
            table.fields[name] = _integer(value)
        else:
            table.set(name, value)
    return table


def _nested(table: Table) -> bytes:
    return b"F" + long_string(table.encode())


def _integer(value: int) -> bytes:
    """Typed clients expect 32 bits, as RabbitMQ sends. A timestamp may need more."""
    if value < 1 << 31:
        return b"I" + value.to_bytes(4, "big")
    return b"l" + min(value, (1 << 63) - 1).to_bytes(8, "big")
