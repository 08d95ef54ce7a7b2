"""Says where a message would go, and why each binding on the way does or does not take it."""

from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from typing import Any

from leveret.core.base.message import Message
from leveret.core.routing.delayed import delay_of
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.exchange import RANDOM_TYPES, Exchange, build_matcher
from leveret.core.routing.matchers.headers import HeaderRule
from leveret.core.routing.matchers.upstream import UpstreamMatcher
from leveret.core.vhost import Vhost

HEADERS_SHOWN = 10
VALUE_CHARACTERS = 100
_TYPE_NAMES = {
    str: "string", bytes: "byte array", bool: "boolean", int: "integer", float: "float",
    Decimal: "decimal", datetime: "timestamp", list: "array", dict: "table",
}  # fmt: skip


@dataclass(frozen=True)
class Finding:
    source: str
    destination: str
    destination_type: str
    routing_key: str
    arguments: dict[str, Any]
    matched: bool
    reason: str


@dataclass(frozen=True)
class Explanation:
    """`queues` would get the message. `str()` tells the whole story."""

    queues: list[str] = field(default_factory=list)
    bindings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __str__(self) -> str:
        lines = [f"routed to {', '.join(self.queues)}" if self.queues else "routed to no queue"]
        lines += [
            f"  {'match' if each.matched else 'miss '} {each.source!r} -> "
            f"{each.destination_type} {each.destination!r}: {each.reason}"
            for each in self.bindings
        ]
        return "\n".join(lines + [f"  {note}" for note in self.notes])


def explain(vhost: Vhost, message: Message) -> Explanation:
    found, address = Explanation(), message.address
    first = vhost.exchanges.get(address.exchange)
    if first is None:
        found.notes.append(f"there is no exchange {address.exchange!r}")
        return found
    if not first.name:
        found.queues.extend(each.name for each in vhost.router.route(first, message))
        if not found.queues:
            found.notes.append(f"the default exchange has no queue named {address.key!r}")
        return found
    if first.delayed and (delay := delay_of(message)):
        found.notes.append(f"it is first held for {delay} ms")
        message = message.with_header("x-delay", -delay)
    pending = [first]
    seen: set[Destination] = {first}
    for exchange in pending:
        reached = vhost.router.step(exchange, message)
        verdicts = [_judge(exchange, b, message, reached) for b in exchange.live_bindings()]
        found.bindings.extend(verdicts)
        if exchange.internal and exchange is not first:
            found.notes.append(f"exchange {exchange.name!r} is internal, which lets it pass")
        if not verdicts:
            found.notes.append(f"exchange {exchange.name!r} has no bindings")
        if exchange.alternate is not None and not any(each.matched for each in verdicts):
            missing = "" if exchange.alternate in vhost.exchanges else ", which does not exist"
            found.notes.append(
                f"{exchange.name!r} passes it to its alternate {exchange.alternate!r}{missing}"
            )
        for destination in reached:
            if destination not in seen:
                seen.add(destination)
                if isinstance(destination, Exchange):
                    pending.append(destination)
                elif destination.kind == "queue":
                    found.queues.append(destination.name)
                elif destination is vhost.pubsub:
                    found.notes.append("Redis subscribers get it")
                else:
                    found.notes.append(f"exchange {exchange.name!r} holds it for its delay")
    if first.internal:
        onward = f"would go to {', '.join(found.queues) or 'no queue'}"
        found.notes[:0] = [
            f"exchange {first.name!r} is internal, so a publish to it is refused",
            f"coming from another exchange or as a dead letter, the message {onward}",
        ]
        found.queues.clear()
    return found


def _judge(
    exchange: Exchange, binding: Binding, message: Message, reached: list[Destination]
) -> Finding:
    kind, address = exchange.routing_type, message.address
    alone = build_matcher(kind, exchange.arguments)
    alone.add(binding)
    keys = [address.key, *address.cc, *address.bcc]
    key = next((key for key in keys if alone.match(key, message)), None)
    matched = key is not None and binding.destination in reached
    shown = address.key if key is None else key
    if kind == "direct":
        reason = f"key {shown!r} {'equals' if matched else 'is not'} {binding.key!r}"
    elif kind == "topic":
        reason = f"key {shown!r} {'fits' if matched else 'does not fit'} {binding.key!r}"
    elif kind == "headers":
        headers = message.properties.headers().to_dict()
        reason = "the headers match" if matched else _misses(HeaderRule(binding.arguments), headers)
    elif isinstance(alone, UpstreamMatcher):
        reason = alone.objection(message.properties) or "a federation link takes it from there"
    elif kind == "fanout":
        reason = "a fanout exchange takes every key"
    else:
        picker = "chance, this time," if kind in RANDOM_TYPES else "the hash"
        reason = f"{picker} picks {'this' if matched else 'another'} destination"
    destination, arguments = binding.destination, binding.arguments.to_dict()
    return Finding(
        exchange.name, destination.name, destination.kind, binding.key, arguments, matched, reason
    )


def _misses(rule: HeaderRule, headers: dict[str, object]) -> str:
    names = rule.misses(headers)
    if not names:
        return "the binding wants any one of its headers, and names none that counts"
    reasons = [_miss(name, rule.wanted[name], headers) for name in names[:HEADERS_SHOWN]]
    if len(names) > HEADERS_SHOWN:
        reasons.append(f"and {len(names) - HEADERS_SHOWN} more")
    return "; ".join(reasons) + ("" if rule.needs_all or len(names) == 1 else "; any one would do")


def _miss(name: str, wanted: object, headers: dict[str, object]) -> str:
    if name not in headers:
        value = "any value" if wanted is None else _show(wanted)
        return f"header {name!r} is missing, wanted {value}"
    show = _show if type(headers[name]) is type(wanted) else _show_with_type
    return f"header {name!r} is {show(headers[name])}, wanted {show(wanted)}"


def _show(value: object) -> str:
    text = str(value) if isinstance(value, datetime | Decimal) else repr(value)
    return text if len(text) <= VALUE_CHARACTERS else f"{text[:VALUE_CHARACTERS]}..."


def _show_with_type(value: object) -> str:
    return "void" if value is None else f"the {_TYPE_NAMES[type(value)]} {_show(value)}"
