"""Hashes."""

from leveret.core.base.message import NEVER
from leveret.core.keys.hashes import Hash
from leveret.protocols.resp.arguments import integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.counters import add_floats, add_integers, long_double
from leveret.protocols.resp.commands.scans import Scan, pick, read_cursor, read_picks
from leveret.protocols.resp.replies import OK, Pairs, error, wrong_arity
from leveret.protocols.resp.table import GROWS, READ_ONLY, WRITES, Command


def create(client: RespClient, name: bytes) -> Hash:
    target = Hash(client.database(), name)
    target.database.add(target)
    return target


def _fields(client: RespClient, name: bytes) -> dict[bytes, bytes]:
    source = client.typed(Hash, name, "read")
    return {} if source is None else source.members


def values_of(client: RespClient, source: Hash | None, fields: list[bytes]) -> list[bytes | None]:
    values = [None if source is None else source.members.get(field) for field in fields]
    client.add_to_reply(sum([len(value) for value in values if value is not None]))
    return values


def hset(client: RespClient, words: list[bytes]) -> object:
    """HSET key field value ..."""
    if len(words) % 2:
        raise wrong_arity(client.command.name)
    target = client.typed(Hash, words[1], "write") or create(client, words[1])
    before = target.length
    for at in range(2, len(words), 2):
        target.assign(words[at], words[at + 1], NEVER)
    target.changed("hset")
    return target.length - before


def hmset(client: RespClient, words: list[bytes]) -> object:
    hset(client, words)
    return OK


def hsetnx(client: RespClient, words: list[bytes]) -> object:
    target = client.typed(Hash, words[1], "write")
    return 0 if target is not None and words[2] in target.members else hset(client, words)


def hdel(client: RespClient, words: list[bytes]) -> object:
    target = client.typed(Hash, words[1], "write")
    return 0 if target is None else target.remove_all(words[2:], "hdel")


def hget(client: RespClient, words: list[bytes]) -> object:
    return _fields(client, words[1]).get(words[2])


def hmget(client: RespClient, words: list[bytes]) -> object:
    return values_of(client, client.typed(Hash, words[1], "read"), words[2:])


def hgetall(client: RespClient, words: list[bytes]) -> object:
    return Pairs(list(_fields(client, words[1]).items()))


def hkeys(client: RespClient, words: list[bytes]) -> object:
    return list(_fields(client, words[1]))


def hvals(client: RespClient, words: list[bytes]) -> object:
    return list(_fields(client, words[1]).values())


def hlen(client: RespClient, words: list[bytes]) -> object:
    return len(_fields(client, words[1]))


def hexists(client: RespClient, words: list[bytes]) -> object:
    return int(words[2] in _fields(client, words[1]))


def hstrlen(client: RespClient, words: list[bytes]) -> object:
    return len(_fields(client, words[1]).get(words[2], b""))


def _counter(client: RespClient, words: list[bytes]) -> bytes:
    client.require_key(words[1], "write")
    return _fields(client, words[1]).get(words[2], b"0")


def _store(client: RespClient, words: list[bytes], text: bytes) -> None:
    target = client.typed(Hash, words[1], "write") or create(client, words[1])
    target.assign(words[2], text, target.expiry_of(words[2]))
    target.changed(client.command.name)


def hincrby(client: RespClient, words: list[bytes]) -> object:
    """HINCRBY key field step"""
    step = integer(words[3])
    total = add_integers(integer(_counter(client, words), "hash value is not an integer"), step)
    _store(client, words, b"%d" % total)
    return total


def hincrbyfloat(client: RespClient, words: list[bytes]) -> object:
    step = long_double(words[3])
    if isinstance(step, float):
        raise error("value is NaN or Infinity")
    total = add_floats(long_double(_counter(client, words), "hash value is not a float"), step)
    _store(client, words, total)
    return total


def hrandfield(client: RespClient, words: list[bytes]) -> object:
    """HRANDFIELD key [count [WITHVALUES]]"""
    picks = read_picks(words, b"withvalues")
    return pick(client, words, client.typed(Hash, words[1], "read"), picks)


def hscan(client: RespClient, words: list[bytes]) -> object:
    """HSCAN key cursor [MATCH pattern] [COUNT count] [NOVALUES]"""
    cursor, source = read_cursor(words[2]), client.typed(Hash, words[1], "read")
    if source is None:
        return ["0", []]
    request = Scan(words, 3, b"novalues")
    cursor, fields = source.scan(cursor, request.count)
    found = request.matching(fields)
    if request.has_values:
        found = [each for field in found for each in (field, source.members[field])]
    return [str(cursor), found]


COMMANDS = [
    Command("hdel", hdel, -3, WRITES),
    Command("hexists", hexists, 3, READ_ONLY),
    Command("hget", hget, 3, READ_ONLY),
    Command("hgetall", hgetall, 2, READ_ONLY),
    Command("hincrby", hincrby, 4, GROWS),
    Command("hincrbyfloat", hincrbyfloat, 4, GROWS),
    Command("hkeys", hkeys, 2, READ_ONLY),
    Command("hlen", hlen, 2, READ_ONLY),
    Command("hmget", hmget, -3, READ_ONLY),
    Command("hmset", hmset, -4, GROWS),
    Command("hrandfield", hrandfield, -2, READ_ONLY),
    Command("hscan", hscan, -3, READ_ONLY),
    Command("hset", hset, -4, GROWS),
    Command("hsetnx", hsetnx, 4, GROWS),
    Command("hstrlen", hstrlen, 3, READ_ONLY),
    Command("hvals", hvals, 2, READ_ONLY),
]
