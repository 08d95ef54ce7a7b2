"""A broker's state, for the person whose test has failed."""

from collections.abc import Sequence
from itertools import islice

from leveret.core.base.message import NEVER, Message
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
# For each type of key: its section, and what its length counts.
_KINDS = {
    "list": ("Redis lists", "items"),
    "stream": ("Redis streams", "entries"),
    "zset": ("Redis sorted sets", "members"),
    "set": ("Redis sets", "members"),
    "hash": ("Redis hashes", "fields"),
    "string": ("Redis strings", "bytes"),
}

Publication = tuple[str, Message, Journey]  # With the name of its vhost.


def report(node: Node, published: Sequence[Publication], unroutable: Sequence[Publication]) -> str:
    vhosts = node.vhosts.values()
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
        **{title: _first_keys(node, kind) for kind, (title, _) in _KINDS.items()},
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
    counts = {title: _count_keys(node, kind) for kind, (title, _) in _KINDS.items()}
    lines = []
    for title, rows in sections.items():
        if rows or title == "queues":
            lines += [f"{title}:", *(f"  {row}" for row in rows[:LINES_SHOWN] or ["none"])]
        if (more := counts.get(title, len(rows)) - LINES_SHOWN) > 0:
            lines.append(f"  and {more} more")
    return "\n".join(lines)


def _within(vhost: Vhost) -> str:
    return "" if vhost.name == "/" else f" in vhost {vhost.name!r}"


def _count_keys(node: Node, kind: str) -> int:
    databases = [each for vhost in node.vhosts.values() for each in vhost.databases]
    return sum(each.census.of_kind[kind].keys for each in databases)


def _first_keys(node: Node, kind: str) -> list[str]:
    lines = (
        _key_line(vhost, key)
        for vhost in node.vhosts.values()
        for database in vhost.databases
        for key in database.keys.values()
        if key.kind == kind
    )
    return list(islice(lines, min(_count_keys(node, kind), LINES_SHOWN)))


def _key_line(vhost: Vhost, key: Key) -> str:
    database = f" in database {key.database.number}" if key.database.number else ""
    line = f"{to_text(key.name)!r}{database}{_within(vhost)}: {key.length} {_KINDS[key.kind][1]}"
    if key.expires != NEVER:
        line += f", expires in {(key.expires - key.database.keyspace.now()) / 1000:.1f} s"
    if not isinstance(key, Stream):
        return line
    groups = [
        f"group {to_text(group.name)!r} has {len(group.pending)} pending, "
        f"{len(group.members)} consumers"
        for group in list(key.groups.values())[:GROUPS_SHOWN]
    ]
    if len(key.groups) > GROUPS_SHOWN:
        groups.append(f"and {len(key.groups) - GROUPS_SHOWN} more")
    return "; ".join([line, *groups])


def _summary(message: Message) -> str:
    address = message.address
    return f"exchange {address.exchange!r}, key {address.key!r}: {message.body[:80]!r}"
