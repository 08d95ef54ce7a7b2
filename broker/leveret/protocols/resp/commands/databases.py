"""Commands for all the keys of a database."""

from functools import partial

from leveret.core.auth.verdicts import ask_together
from leveret.core.base.text import to_text
from leveret.core.events import resources
from leveret.core.keys.database import DATABASES, Database, Key
from leveret.core.keys.glob import compile_glob
from leveret.protocols.resp.arguments import integer, positive, timeout, within
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.scans import Scan, read_cursor
from leveret.protocols.resp.replies import OK, error, syntax_error
from leveret.protocols.resp.table import ALL_KEYS, READ_ONLY, WRITES, Command

PICKS = 100


def numbered(client: RespClient, text: bytes) -> Database:
    number = within(text, -(2**31), 2**31 - 1)
    if not 0 <= number < DATABASES:
        raise error("DB index is out of range")
    return client.logged_in().vhost.databases[number]


def select(client: RespClient, words: list[bytes]) -> object:
    client.database_number = numbered(client, words[1]).number
    return OK


def _visible(client: RespClient, names: list[bytes]) -> list[Key]:
    session, found = client.logged_in(), map(client.database().get, names)
    may_all = session.may_do_anything()
    if session.is_judged_outside:
        ask_together(partial(client.require_key, name, "read") for name in names)
    return [
        key for key in found if key and (may_all or session.may("read", "key", to_text(key.name)))
    ]


def keys(client: RespClient, words: list[bytes]) -> object:
    """KEYS pattern"""
    names = list(filter(compile_glob(words[1]).fullmatch, client.database().keys))
    return [key.name for key in _visible(client, names)]


def scan(client: RespClient, words: list[bytes]) -> object:
    """SCAN cursor [MATCH pattern] [COUNT count] [TYPE type]"""
    cursor, request = read_cursor(words[1]), Scan(words, 2, b"type")
    cursor, names = client.database().rota().scan(cursor, request.count)
    found = _visible(client, request.matching(names))
    return [str(cursor), [key.name for key in found if request.kind in (None, key.kind)]]


def random_key(client: RespClient, words: list[bytes]) -> object:
    """If few of the keys are for this user to see, it may find none."""
    for name in client.database().rota().pick(PICKS):
        if _visible(client, [name]):
            return name
    return None


def size(client: RespClient, words: list[bytes]) -> object:
    return len(client.database().keys)


def _require_all(client: RespClient, databases: list[Database]) -> None:
    for database in () if client.logged_in().may_do_anything() else databases:
        checks = [partial(client.require_key, name, "configure") for name in database.keys]
        client.logged_in().require_all(checks)


def flushdb(client: RespClient, words: list[bytes]) -> object:
    return _flush(client, words, [client.database()])


def flushall(client: RespClient, words: list[bytes]) -> object:
    return _flush(client, words, client.logged_in().vhost.databases)


def _flush(client: RespClient, words: list[bytes], databases: list[Database]) -> object:
    """[SYNC | ASYNC]"""
    if [word.lower() for word in words[1:]] not in ([], [b"sync"], [b"async"]):
        raise syntax_error()
    session = client.logged_in()
    _require_all(client, databases)
    resources.keys_flushed(client.node.events, session.vhost.name, databases, session.actor)
    for database in databases:
        database.flush()
    return OK


def swap(client: RespClient, words: list[bytes]) -> object:
    """SWAPDB database database"""
    integer(words[1], "invalid first DB index")
    integer(words[2], "invalid second DB index")
    first, second = numbered(client, words[1]), numbered(client, words[2])
    _require_all(client, [first, second])
    if first is not second:
        first.swap(second)
    return OK


def wait(client: RespClient, words: list[bytes]) -> object:
    """WAIT replicas timeout. None can come, so it answers once all is stored."""
    integer(words[1])
    timeout(integer(words[2], "timeout is not an integer or out of range"))
    return 0


def wait_for_disk(client: RespClient, words: list[bytes]) -> object:
    """WAITAOF local replicas timeout"""
    is_wanted = within(words[1], 0, 1)
    positive(words[2])
    timeout(integer(words[3], "timeout is not an integer or out of range"))
    if is_wanted and not client.node.is_persistent:
        raise error("WAITAOF cannot be used when numlocal is set but appendonly is disabled.")
    return [int(client.node.is_persistent), 0]


COMMANDS = [
    Command("dbsize", size, 1, READ_ONLY | ALL_KEYS),
    Command("flushall", flushall, -1, WRITES | ALL_KEYS),
    Command("flushdb", flushdb, -1, WRITES | ALL_KEYS),
    Command("keys", keys, 2, READ_ONLY | ALL_KEYS),
    Command("randomkey", random_key, 1, READ_ONLY | ALL_KEYS),
    Command("scan", scan, -2, READ_ONLY | ALL_KEYS),
    Command("select", select, 2),
    Command("swapdb", swap, 3, WRITES | ALL_KEYS),
    Command("wait", wait, 3, ALL_KEYS),
    Command("waitaof", wait_for_disk, 4, ALL_KEYS),
]
