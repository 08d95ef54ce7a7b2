"""Redis's keys, groups and subscribers."""

from leveret.core.base.message import NEVER
from leveret.core.base.text import to_text
from leveret.core.keys.database import Key
from leveret.core.keys.streams import Stream
from leveret.core.vhost import Vhost
from leveret.operations.entities import Json

# For each type: what its keys are called, and what their length counts.
_WORDS = {
    "string": ("strings", "string_bytes"),
    "hash": ("hashes", "hash_fields"),
    "list": ("lists", "list_items"),
    "set": ("sets", "set_members"),
    "zset": ("sorted_sets", "sorted_set_members"),
    "stream": ("streams", "stream_entries"),
}


def show_key(key: Key) -> Json:
    groups = key.groups.values() if isinstance(key, Stream) else ()
    return {
        "name": to_text(key.name),
        "database": key.database.number,
        "type": key.kind,
        "length": key.length,
        "expires_at": None if key.expires == NEVER else key.expires,
        "waiting": len(key.database.waiters.get(key.name, ())),
        "groups": [
            {
                "name": to_text(group.name),
                "consumers": len(group.members),
                "pending": len(group.pending),
                "last_delivered_id": "{}-{}".format(*divmod(group.last_id, 1 << 64)),
            }
            for group in groups
        ],
    }


def show_channels(vhost: Vhost) -> list[Json]:
    pubsub = vhost.pubsub
    kinds = {"channel": pubsub.channels, "pattern": pubsub.patterns, "shard": pubsub.shard_channels}
    return [
        {"name": to_text(name), "type": kind, "subscribers": len(subscribers)}
        for kind, subscriptions in kinds.items()
        for name, subscribers in sorted(subscriptions.by_name.items(), key=lambda item: item[0])
    ]


def summarise(vhost: Vhost) -> Json:
    censuses, pubsub = [database.census for database in vhost.databases], vhost.pubsub
    totals = {"keys": vhost.count_keys(), "expiring_keys": sum(each.expiring for each in censuses)}
    for kind, (keys, contents) in _WORDS.items():
        totals[keys] = sum(each.of_kind[kind].keys for each in censuses)
        totals[contents] = sum(each.of_kind[kind].length for each in censuses)
    streams = [key for key in vhost.keyspace.with_groups if isinstance(key, Stream)]
    groups = [group for stream in streams for group in stream.groups.values()]
    return totals | {
        "groups": len(groups),
        "pending_entries": sum(len(group.pending) for group in groups),
        "subscriptions": sum(
            sum(map(len, kind.by_name.values()))
            for kind in (pubsub.channels, pubsub.patterns, pubsub.shard_channels)
        ),
    }
