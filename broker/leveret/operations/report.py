"""A broker's state, for the person whose test has failed."""

from collections.abc import Sequence

from leveret.core.base.message import Message
from leveret.core.base.text import to_text
from leveret.core.keys.database import Key
from leveret.core.keys.streams import Stream
from leveret.core.node import Node
from leveret.core.vhost import Vhost
from leveret.operations.explain import explain
from leveret.operations.fates import Journey

MESSAGES_SHOWN = 5
LINES_SHOWN = 50
GROUPS_SHOWN = 5

Publication = tuple[str, Message, Journey]  # With the name of its vhost.


def report(node: Node, published: Sequence[Publication], unroutable: Sequence[Publication]) -> str:
    vhosts = node.vhosts.values()
    keys = [(vhost, key) for vhost in vhosts for key in vhost.keys()]  # noqa: SIM118
    sections = {
        "queues": [
            f"{queue.name}{_within(vhost)}: {queue.ready} ready, {queue.unacked} unacked, "
            f"{len(queue.consumers)} consumers"
            for vhost in vhosts
            for queue in vhost.queues.values()
        ],
        "bindings": [
            f"{exchange.name} ({exchange.type}){_within(vhost)} -> {each.destination.name} "
            f"on {(each.arguments.to_dict() if exchange.routing_type == 'headers' else each.key)!r}"
            for vhost in vhosts
            for exchange in vhost.exchanges.values()
            for each in exchange.live_bindings()
        ],
        "delayed": [
            f"{exchange.name}{_within(vhost)}: {exchange.delayed.count} messages"
            for vhost in vhosts
            for exchange in vhost.exchanges.values()
            if exchange.delayed and exchange.delayed.count
        ],
        "Redis lists": [_key_line(vhost, key) for vhost, key in keys if key.kind == "list"],
        "Redis streams": [_key_line(vhost, key) for vhost, key in keys if key.kind == "stream"],
        "alarms": list(node.alarms.values()),
        "last published": [
            line
            for _, message, journey in list(published)[-MESSAGES_SHOWN:]
            for line in (_summary(message), f"  {journey}")
        ],
        "last unroutable": [
            line
            for vhost, message, _ in list(unroutable)[-MESSAGES_SHOWN:]
            if vhost in node.vhosts
            for line in [
                _summary(message),
                *str(explain(node.vhosts[vhost], message)).split("\n")[1:],
            ]
        ],
    }
    lines = []
    for title, rows in sections.items():
        if rows or title == "queues":
            lines += [f"{title}:", *(f"  {row}" for row in rows[:LINES_SHOWN] or ["none"])]
        if len(rows) > LINES_SHOWN:
            lines.append(f"  and {len(rows) - LINES_SHOWN} more")
    return "\n".join(lines)


def _within(vhost: Vhost) -> str:
    return "" if vhost.name == "/" else f" in vhost {vhost.name!r}"


def _key_line(vhost: Vhost, key: Key) -> str:
    database = f" in database {key.database.number}" if key.database.number else ""
    line = f"{to_text(key.name)!r}{database}{_within(vhost)}: {key.length}"
    if not isinstance(key, Stream):
        return f"{line} items"
    groups = [
        f"group {to_text(group.name)!r} has {len(group.pending)} pending, "
        f"{len(group.members)} consumers"
        for group in list(key.groups.values())[:GROUPS_SHOWN]
    ]
    if len(key.groups) > GROUPS_SHOWN:
        groups.append(f"and {len(key.groups) - GROUPS_SHOWN} more")
    return "; ".join([f"{line} entries", *groups])


def _summary(message: Message) -> str:
    address = message.address
    return f"exchange {address.exchange!r}, key {address.key!r}: {message.body[:80]!r}"
