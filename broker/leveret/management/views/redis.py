"""Redis's lists, streams, groups and subscribers."""

from leveret.core.base.message import NEVER
from leveret.core.base.text import to_text
from leveret.core.keys.database import Key
from leveret.core.keys.streams import Stream
from leveret.core.vhost import Vhost
from leveret.operations.entities import Json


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
    keys = vhost.keys()
    streams = [key for key in keys if isinstance(key, Stream)]
    groups = [group for stream in streams for group in stream.groups.values()]
    return {
        "lists": len(keys) - len(streams),
        "list_items": sum(key.length for key in keys if key.kind == "list"),
        "streams": len(streams),
        "stream_entries": sum(stream.length for stream in streams),
        "groups": len(groups),
        "pending_entries": sum(len(group.pending) for group in groups),
        "subscriptions": sum(row["subscribers"] for row in show_channels(vhost)),
    }
