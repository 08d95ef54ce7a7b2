"""Rebuilds a vhost from its snapshot."""

import json
from collections import defaultdict

from leveret.core.auth.users import Permission, TopicPermission
from leveret.core.base.table import Table
from leveret.core.keys.recovery import recover_keys
from leveret.core.log.batch import Record, Snapshot, StoredLog
from leveret.core.queues.policies import Policy
from leveret.core.queues.stream import StreamQueue
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import VHOST_KEY, Vhost


def by_kind(snapshot: Snapshot) -> dict[str, list[tuple[list[str], Record]]]:
    """Each definition with the rest of its key."""
    grouped = defaultdict(list)
    for key, record in snapshot.definitions.items():
        kind, *rest = json.loads(key)
        grouped[kind].append((rest, record))
    return grouped


def recover(vhost: Vhost, snapshot: Snapshot) -> None:
    records = by_kind(snapshot)
    logs: dict[str, list[StoredLog]] = defaultdict(list)
    for log in snapshot.logs:
        logs[log.state.owner].append(log)
    segments: dict[int, list[Record]] = defaultdict(list)
    for _, record in records["segment"]:
        segments[record["log"]].append(record)

    own = snapshot.definitions[VHOST_KEY]
    vhost.description, vhost.tags = own["description"], own["tags"]
    vhost.default_queue_type, vhost.limits = own["default_queue_type"], own["limits"]
    for _, record in records["permission"]:
        vhost.access.grant(Permission(**record))
    for _, record in records["topic-permission"]:
        vhost.access.grant_topic(TopicPermission(**record))
    for _, record in records["policy"]:
        vhost.policies.put(Policy(**record))
    vhost.apply_policies()

    for (name,), record in records["exchange"]:
        exchange = Exchange(
            vhost.name, name, record["type"], True, record["auto_delete"], record["internal"],
            _table(record["arguments"]),
        )  # fmt: skip
        vhost.add_exchange(exchange, next(iter(logs[exchange.key]), None))
    queues = [
        vhost.add_queue(name, True, record["auto_delete"], _table(record["arguments"]))
        for (name,), record in records["queue"]
    ]
    for (source, kind, name, key, arguments), _ in records["binding"]:
        destination = vhost.queue(name) if kind == "queue" else vhost.exchange(name)
        vhost.bind(vhost.exchange(source), destination, key, _table(arguments))
    recover_keys(vhost.databases, records, logs, segments)
    vhost.journal.forget_definitions()

    for queue in queues:
        queue.recover(logs[queue.key])
        if isinstance(queue, StreamQueue):
            queue.recover_segments(segments[queue.entries.log.id])


def _table(encoded: str) -> Table:
    return Table.decode(bytes.fromhex(encoded))
