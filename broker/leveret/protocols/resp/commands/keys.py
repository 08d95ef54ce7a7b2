"""Commands for a key of any type."""

from typing import Final

from leveret.core.keys.database import Database, Key
from leveret.core.keys.notifications import GENERIC
from leveret.protocols.resp import bridge
from leveret.protocols.resp.arguments import Options
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands import placing
from leveret.protocols.resp.commands.databases import numbered
from leveret.protocols.resp.replies import OK, Raw, error, syntax_error
from leveret.protocols.resp.table import (
    ALL_KEYS,
    ALSO_READS,
    EVERY_WORD,
    GROWS,
    ONE_KEY,
    READ_ONLY,
    TWO_KEYS,
    WRITES,
    Command,
)

SAME_OBJECT: Final = "source and destination objects are the same"


def delete(client: RespClient, words: list[bytes]) -> object:
    """DEL or UNLINK key ..."""
    found = [client.key(name, "configure") for name in words[1:]]
    count = 0
    for key in found:
        if key is not None and not key.deleted:
            placing.note_deletion(client, key)
            key.database.delete(key)
            count += 1
    return count


def _kind(client: RespClient, name: bytes) -> str:
    if not bridge.is_bridged(name):
        key = client.key(name, "read")
        return key.kind if key else "none"
    queue = bridge.find(client, name, "read")
    return "none" if queue is None else "stream" if queue.type == "stream" else "list"


def exists(client: RespClient, words: list[bytes]) -> object:
    """EXISTS or TOUCH key ..."""
    return len([name for name in words[1:] if _kind(client, name) != "none"])


def type_(client: RespClient, words: list[bytes]) -> object:
    return Raw(f"+{_kind(client, words[1])}\r\n".encode())


def _movable(client: RespClient, name: bytes, new_name: bytes) -> Key | None:
    client.key(new_name, "write")
    client.require_key(new_name, "configure")
    client.require_key(name, "read")
    return client.key(name, "configure")


def _move(client: RespClient, key: Key, database: Database, name: bytes, event: str) -> None:
    source, old_name, replaced = key.database, key.name, database.get(name)
    placing.clear(client, replaced)
    database.adopt(key, name)
    source.announce(GENERIC, f"{event}_from", old_name)
    database.announce(GENERIC, f"{event}_to", name)
    placing.announce_replacement(database, replaced, key)


def _renamed(client: RespClient, words: list[bytes]) -> Key:
    key = _movable(client, words[1], words[2])
    if key is None:
        raise error("no such key")
    return key


def rename(client: RespClient, words: list[bytes]) -> object:
    """RENAME key name"""
    key = _renamed(client, words)
    if words[1] != words[2]:
        _move(client, key, key.database, words[2], "rename")
    return OK


def renamenx(client: RespClient, words: list[bytes]) -> object:
    key = _renamed(client, words)
    if key.database.get(words[2]) is not None:
        return 0
    _move(client, key, key.database, words[2], "rename")
    return 1


def move(client: RespClient, words: list[bytes]) -> object:
    """MOVE key database"""
    name, database = words[1], numbered(client, words[2])
    if database is client.database():
        raise error(SAME_OBJECT)
    key = _movable(client, name, name)
    if key is None or database.get(name) is not None:
        return 0
    _move(client, key, database, name, "move")
    return 1


def copy(client: RespClient, words: list[bytes]) -> object:
    """COPY key name [DB database] [REPLACE]"""
    name, options, database, replaces = words[2], Options(words, 3), client.database(), False
    while options.left():
        if options.take(b"replace"):
            replaces = True
        elif options.take(b"db", 1):
            database = numbered(client, options.value())
        else:
            raise syntax_error()
    if database is client.database() and name == words[1]:
        raise error(SAME_OBJECT)
    client.key(name, "write")
    key, replaced = client.key(words[1], "read"), database.get(name)
    if key is None or (replaced is not None and not replaces):
        return 0
    if replaced is not None:
        client.require_key(name, "configure")
    twin = key.copy(database, name)
    placing.clear(client, replaced)
    database.add(twin)
    twin.expire_at(key.expires)
    twin.changed()
    database.announce(GENERIC, "copy_to", name)
    placing.announce_replacement(database, replaced, twin)
    return 1


COMMANDS = [
    Command("copy", copy, -3, GROWS | ALSO_READS | ALL_KEYS, TWO_KEYS),
    Command("del", delete, -2, WRITES, EVERY_WORD),
    Command("exists", exists, -2, READ_ONLY, EVERY_WORD),
    Command("move", move, 3, WRITES | ALL_KEYS, ONE_KEY),
    Command("rename", rename, 3, WRITES, TWO_KEYS),
    Command("renamenx", renamenx, 3, WRITES, TWO_KEYS),
    Command("touch", exists, -2, READ_ONLY, EVERY_WORD),
    Command("type", type_, 2, READ_ONLY),
    Command("unlink", delete, -2, WRITES, EVERY_WORD),
]
