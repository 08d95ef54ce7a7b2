"""An exchange: its declaration and its bindings."""

from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.table import Table
from leveret.core.log.batch import Record, definition_key
from leveret.core.routing.delayed import DelayedMessages
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.base import Matcher
from leveret.core.routing.matchers.chance import LocalRandomMatcher, RandomMatcher
from leveret.core.routing.matchers.direct import DirectMatcher
from leveret.core.routing.matchers.fanout import FanoutMatcher
from leveret.core.routing.matchers.hashing import HashMatcher
from leveret.core.routing.matchers.headers import HeadersMatcher
from leveret.core.routing.matchers.topic import TopicMatcher
from leveret.core.routing.matchers.upstream import UpstreamMatcher

DELAYED: Final = "x-delayed-message"
BRIDGE: Final = "amq.redis"
HASHING: Final = "x-consistent-hash"
UPSTREAM: Final = "x-federation-upstream"
RANDOM_TYPES: Final = ("x-local-random", "x-random")
ROUTING_TYPES: Final = ("direct", "fanout", "topic", "headers", HASHING, UPSTREAM, *RANDOM_TYPES)
BUILT_IN: Final = {
    "": "direct", "amq.direct": "direct", "amq.fanout": "fanout", "amq.headers": "headers",
    "amq.match": "headers", "amq.rabbitmq.log": "topic", "amq.rabbitmq.trace": "topic",
    "amq.topic": "topic", BRIDGE: "topic",
}  # fmt: skip


def check_type(name: str) -> None:
    if name not in ROUTING_TYPES and name != DELAYED:
        raise PreconditionFailed(f"unknown exchange type '{name}'")


def build_matcher(routing_type: str, arguments: Table) -> Matcher:
    if routing_type == "direct":
        return DirectMatcher()
    if routing_type == "fanout":
        return FanoutMatcher()
    if routing_type == "topic":
        return TopicMatcher()
    if routing_type == "headers":
        return HeadersMatcher()
    if routing_type == HASHING:
        return HashMatcher(arguments)
    if routing_type == UPSTREAM:
        return UpstreamMatcher(arguments)
    if routing_type in RANDOM_TYPES:
        return RandomMatcher() if routing_type == "x-random" else LocalRandomMatcher()
    raise PreconditionFailed("Invalid argument, 'x-delayed-type' must be an existing exchange type")


class Exchange(Destination):
    def __init__(
        self,
        vhost_name: str,
        name: str,
        type: str,
        durable: bool,
        auto_delete: bool,
        internal: bool,
        arguments: Table,
    ) -> None:
        super().__init__("exchange", name, vhost_name, durable)
        self.key = definition_key("exchange", name)
        self.type = type
        self.routing_type = (arguments.text("x-delayed-type") or "") if type == DELAYED else type
        self.auto_delete = auto_delete
        self.internal = internal
        self.arguments = arguments
        self.matcher = build_matcher(self.routing_type, arguments)
        self.bindings: dict[tuple[str, ...], Binding] = {}
        self.bound_exchanges = 0
        self.alternate: str | None = None
        self.delayed: DelayedMessages | None = None

    @staticmethod
    def from_record(vhost_name: str, name: str, record: Record) -> "Exchange":
        arguments = Table.decode(bytes.fromhex(record["arguments"]))
        exchange = Exchange(
            vhost_name, name, record["type"], True, record["auto_delete"], record["internal"],
            arguments,
        )  # fmt: skip
        exchange.generation = record.get("generation", "")
        return exchange

    def record(self) -> Record:
        return {
            "type": self.type,
            "auto_delete": self.auto_delete,
            "internal": self.internal,
            "arguments": self.arguments.encode().hex(),
            "generation": self.generation,
        }

    def configure(self, policy: Table) -> None:
        declared = self.arguments.text("alternate-exchange")
        self.alternate = policy.text("alternate-exchange") if declared is None else declared

    def count_passage(self, onward: list[Destination]) -> None:
        """Another exchange has handed it a message."""
        self.counters.publish += 1
        self.counters.routed += len(onward)

    def live_bindings(self) -> list[Binding]:
        return [binding for binding in self.bindings.values() if binding.is_live()]

    def add_binding(self, binding: Binding) -> None:
        self.matcher.add(binding)
        self.bindings[binding.identity] = binding
        binding.destination.incoming[binding] = None
        if isinstance(binding.destination, Exchange):
            self.bound_exchanges += 1

    def remove_binding(self, binding: Binding) -> None:
        self.matcher.remove(binding)
        del self.bindings[binding.identity]
        del binding.destination.incoming[binding]
        if isinstance(binding.destination, Exchange):
            self.bound_exchanges -= 1
