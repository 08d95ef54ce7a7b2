"""Rebuilds a vhost's lists and streams."""

from collections import defaultdict

from leveret.core.keys.database import Database
from leveret.core.keys.groups import Group
from leveret.core.keys.lists import List
from leveret.core.keys.streams import Stream
from leveret.core.log.batch import Record, StoredLog
from leveret.core.log.log import Log


def recover_keys(
    databases: list[Database],
    records: dict[str, list[tuple[list[str], Record]]],
    logs: dict[str, list[StoredLog]],
    segments: dict[int, list[Record]],
) -> None:
    blocks: dict[str, list[Record]] = defaultdict(list)
    for (uid, _), record in records["block"]:
        blocks[uid].append(record)
    streams: dict[str, Stream] = {}
    for (uid,), record in records["key"]:
        database, name = databases[record["database"]], bytes.fromhex(record["name"])
        key = List(database, name, uid) if record["kind"] == "list" else Stream(database, name, uid)
        stored = logs[key.record_key]
        log = Log.recover(key.journal, stored[0]) if stored else Log(key.journal, key.record_key, 0)
        if isinstance(key, List):
            key.recover(log, blocks[uid])
        else:
            key.recover(record, log, segments[log.id])
            streams[uid] = key
        database.add(key)
        key.expire_at(record["expires"])

    groups: dict[tuple[str, str], Group] = {}
    for (uid, name_hex, _), record in records["group"]:
        group = groups[uid, name_hex] = Group(streams[uid].journal, uid, bytes.fromhex(name_hex))
        group.last_id, group.entries_read = record["last_id"], record["entries_read"]
        streams[uid].groups[group.name] = group
    for (uid, name_hex, member), record in records["member"]:
        groups[uid, name_hex].member(bytes.fromhex(member), record["seen"]).active = record[
            "active"
        ]
    for (uid, name_hex, entry_id), record in records["pending"]:
        group = groups[uid, name_hex]
        owner = group.members[bytes.fromhex(record["member"])]
        group.assign(int(entry_id), owner, record["time"], record["deliveries"])
