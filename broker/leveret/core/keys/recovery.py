"""Rebuilds a vhost's lists and streams."""

from leveret.core.keys.database import Database
from leveret.core.keys.lists import List
from leveret.core.keys.streams import Stream
from leveret.core.log.records import Records

KINDS: dict[str, type[List | Stream]] = {"list": List, "stream": Stream}


def recover_keys(databases: list[Database], records: Records) -> None:
    for (uid,), record in records.of("key"):
        database = databases[record["database"]]
        key = KINDS[record["kind"]](database, bytes.fromhex(record["name"]), uid)
        key.recover(record, records)
        database.add(key)
        key.expire_at(record["expires"])
