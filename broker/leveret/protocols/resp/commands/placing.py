"""Putting a key under a name that may be in use."""

from leveret.core.events import resources
from leveret.core.keys.database import Database, Key
from leveret.core.keys.notifications import OVERWRITTEN, RETYPED
from leveret.protocols.resp.client import RespClient


def target(client: RespClient, name: bytes, kind: str) -> Key | None:
    """What a write of that type would replace. To replace another type is to delete it."""
    old = client.key(name, "write")
    if old is not None and old.kind != kind:
        client.require_key(name, "configure")
    return old


def note_deletion(client: RespClient, key: Key) -> None:
    session = client.logged_in()
    resources.key_deleted(client.node.events, session.vhost.name, key, session.actor)


def clear(client: RespClient, old: Key | None) -> None:
    if old is not None:
        note_deletion(client, old)
        old.database.remove(old)


def announce_replacement(database: Database, old: Key | None, new: Key) -> None:
    if old is not None:
        database.announce(OVERWRITTEN, "overwritten", new.name)
        if old.kind != new.kind:
            database.announce(RETYPED, "type_changed", new.name)


def install(client: RespClient, old: Key | None, new: Key) -> None:
    clear(client, old)
    new.database.add(new, old is None)
    announce_replacement(new.database, old, new)


def store(client: RespClient, old: Key | None, result: Key, event: str) -> int:
    """As the commands that end in STORE do: an empty result deletes the target."""
    if result.length:
        install(client, old, result)
        result.changed(event)
    elif old is not None:
        note_deletion(client, old)
        old.database.delete(old)
    return result.length
