"""Commands for any key."""

from bisect import bisect_left
from functools import partial

from leveret.core.base.message import NEVER
from leveret.core.base.text import to_text
from leveret.core.events import resources
from leveret.core.keys.database import Database, Key
from leveret.core.keys.glob import compile_glob
from leveret.protocols.resp import bridge
from leveret.protocols.resp.arguments import LARGEST, Options, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.replies import OK, Raw, error, shown, syntax_error
from leveret.protocols.resp.table import ALL_KEYS, READ_ONLY, Command


def delete(client: RespClient, words: list[bytes]) -> object:
    found = [client.key(name, "configure") for name in words[1:]]
    doomed = [key for key in dict.fromkeys(found) if key]
    session = client.logged_in()
    for key in doomed:
        resources.key_deleted(client.node.events, session.vhost.name, key, session.actor)
        key.database.delete(key)
    return len(doomed)


def _kind(client: RespClient, name: bytes) -> str:
    if not bridge.is_bridged(name):
        key = client.key(name, "read")
        return key.kind if key else "none"
    queue = bridge.find(client, name, "read")
    return "none" if queue is None else "stream" if queue.type == "stream" else "list"


def exists(client: RespClient, words: list[bytes]) -> object:
    return sum(_kind(client, name) != "none" for name in words[1:])


def type_(client: RespClient, words: list[bytes]) -> object:
    return Raw(f"+{_kind(client, words[1])}\r\n".encode())


def _visible(client: RespClient, names: list[bytes], pattern: bytes) -> list[Key]:
    fits, session = compile_glob(pattern).fullmatch, client.logged_in()
    found = (client.database().get(name) for name in names if fits(name))
    may_all = session.may_do_anything()
    return [key for key in found if key and (may_all or session.may("read", to_text(key.name)))]


def keys(client: RespClient, words: list[bytes]) -> object:
    return [key.name for key in _visible(client, list(client.database().keys), words[1])]


def scan(client: RespClient, words: list[bytes]) -> object:
    """SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]"""
    cursor, options = integer(words[1], "invalid cursor", 0), Options(words, 2)
    pattern, count, kind = b"*", 10, None
    while options.left():
        if options.take(b"match", 1):
            pattern = options.value()
        elif options.take(b"type", 1):
            kind = to_text(options.value().lower())
        elif not options.take(b"count", 1) or (count := integer(options.value())) < 1:
            raise syntax_error()
    order = client.database().scan_order(cursor == 0)
    start = bisect_left(order, (cursor, b""))
    found = _visible(client, [name for _, name in order[start : start + count]], pattern)
    following = order[start + count][0] if start + count < len(order) else 0
    return [str(following), [key.name for key in found if kind in (None, key.kind)]]


def size(client: RespClient, words: list[bytes]) -> object:
    return len(client.database().keys)


def rename(client: RespClient, words: list[bytes], *, replace: bool) -> object:
    key, other = client.key(words[1], "configure"), client.key(words[2], "configure")
    client.key(words[1], "read")
    client.key(words[2], "write")
    if key is None:
        raise error("no such key")
    moves = other is None or (replace and other is not key)
    if moves:
        key.database.rename(key, words[2])
    return OK if replace else int(moves)


def expire(client: RespClient, words: list[bytes], *, unit: int, absolute: bool = False) -> object:
    """EXPIRE key time [NX | XX | GT | LT]"""
    for word in words[3:]:
        if word.lower() not in (b"nx", b"xx", b"gt", b"lt"):
            raise error(f"Unsupported option {shown(word)}")
    conditions, now = {word.lower() for word in words[3:]}, client.node.clock.now()
    if b"nx" in conditions and len(conditions) > 1:
        raise error("NX and XX, GT or LT options at the same time are not compatible")
    if {b"gt", b"lt"} <= conditions:
        raise error("GT and LT options at the same time are not compatible")
    time = integer(words[2]) * unit + (0 if absolute else now)
    if abs(time) > LARGEST:
        raise error(f"invalid expire time in '{client.last_command}' command")
    key, time = client.key(words[1], "configure"), min(time, NEVER - 1)
    if key is None:
        return 0
    holds = {
        b"nx": key.expires == NEVER,
        b"xx": key.expires != NEVER,
        b"gt": time > key.expires,
        b"lt": time < key.expires,
    }
    if not all(holds[condition] for condition in conditions):
        return 0
    if time <= now:
        key.database.delete(key)
    else:
        key.expire_at(time)
        key.changed()
    return 1


def persist(client: RespClient, words: list[bytes]) -> object:
    key = client.key(words[1], "configure")
    if key is None or key.expires == NEVER:
        return 0
    key.expire_at(NEVER)
    key.changed()
    return 1


def time_to_live(client: RespClient, words: list[bytes], *, unit: int) -> object:
    key = client.key(words[1], "read")
    if key is None or key.expires == NEVER:
        return -2 if key is None else -1
    return (key.expires - client.node.clock.now() + unit // 2) // unit


def _flush(client: RespClient, words: list[bytes], databases: list[Database]) -> object:
    if [word.lower() for word in words[1:]] not in ([], [b"sync"], [b"async"]):
        raise syntax_error()
    session = client.logged_in()
    for database in () if session.may_do_anything() else databases:
        for name in database.keys:
            session.require("configure", "key", to_text(name))
    resources.keys_flushed(client.node.events, session.vhost.name, databases, session.actor)
    for database in databases:
        database.flush()
    return OK


def flush_database(client: RespClient, words: list[bytes]) -> object:
    return _flush(client, words, [client.database()])


def flush_all(client: RespClient, words: list[bytes]) -> object:
    return _flush(client, words, client.logged_in().vhost.databases)


COMMANDS = [
    Command("dbsize", size, 1, ALL_KEYS),
    Command("del", delete, -2),
    Command("exists", exists, -2, READ_ONLY),
    Command("expire", partial(expire, unit=1000), -3),
    Command("expireat", partial(expire, unit=1000, absolute=True), -3),
    Command("flushall", flush_all, -1, ALL_KEYS),
    Command("flushdb", flush_database, -1, ALL_KEYS),
    Command("keys", keys, 2, ALL_KEYS),
    Command("persist", persist, 2),
    Command("pexpire", partial(expire, unit=1), -3),
    Command("pexpireat", partial(expire, unit=1, absolute=True), -3),
    Command("pttl", partial(time_to_live, unit=1), 2, READ_ONLY),
    Command("rename", partial(rename, replace=True), 3),
    Command("renamenx", partial(rename, replace=False), 3),
    Command("scan", scan, -2, ALL_KEYS),
    Command("ttl", partial(time_to_live, unit=1000), 2, READ_ONLY),
    Command("type", type_, 2, READ_ONLY),
    Command("unlink", delete, -2),
]
