"""Sets."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain, filterfalse, islice
from typing import Final

from leveret.core.keys.members import Set
from leveret.protocols.resp.arguments import Options, integer, is_integer, positive
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands import placing
from leveret.protocols.resp.commands.scans import Scan, pick, read_cursor, read_picks
from leveret.protocols.resp.replies import Unordered, error, syntax_error
from leveret.protocols.resp.table import (
    ALSO_READS,
    COUNTED,
    EVERY_WORD,
    GROWS,
    READ_ONLY,
    TWO_KEYS,
    WRITES,
    Command,
)

# Redis gives this many integers in order, and programs come to rely on it.
MAX_ORDERED: Final = 512

Members = Mapping[bytes, object]
Combination = Callable[[list[Members]], Iterable[bytes]]


def _members(client: RespClient, name: bytes) -> Members:
    source = client.typed(Set, name, "read")
    return {} if source is None else source.members


def _in_order(members: Iterable[bytes]) -> list[bytes]:
    listed = list(members)
    if len(listed) <= MAX_ORDERED and all(is_integer(member) for member in listed):
        listed.sort(key=int)
    return listed


def _add(client: RespClient, name: bytes, members: list[bytes]) -> int:
    target = client.typed(Set, name, "write")
    if target is None:
        target = Set(client.database(), name)
        target.database.add(target)
    before = target.length
    for member in members:
        if member not in target.members:
            target.put(member, None)
    if target.length != before:
        target.changed("sadd")
    return target.length - before


def sadd(client: RespClient, words: list[bytes]) -> object:
    return _add(client, words[1], words[2:])


def srem(client: RespClient, words: list[bytes]) -> object:
    target = client.typed(Set, words[1], "write")
    return 0 if target is None else target.remove_all(words[2:], "srem")


def smove(client: RespClient, words: list[bytes]) -> object:
    """SMOVE source destination member"""
    source, member = client.typed(Set, words[1], "read"), words[3]
    if source is None:
        return 0
    target = client.typed(Set, words[2], "write")
    if member not in source.members:
        return 0
    if target is not source:
        source.remove_all([member], "srem")
        _add(client, words[2], [member])
    return 1


def spop(client: RespClient, words: list[bytes]) -> object:
    """SPOP key [count]"""
    if len(words) > 3:
        raise syntax_error()
    count = positive(words[2]) if len(words) == 3 else 1
    source = client.typed(Set, words[1], "read")
    members = [] if source is None else source.rota().pick(count)
    if source is not None:
        source.remove_all(members, "spop")
    return Unordered(members) if len(words) == 3 else members[0] if members else None


def scard(client: RespClient, words: list[bytes]) -> object:
    return len(_members(client, words[1]))


def sismember(client: RespClient, words: list[bytes]) -> object:
    return int(words[2] in _members(client, words[1]))


def smismember(client: RespClient, words: list[bytes]) -> object:
    members = _members(client, words[1])
    return [int(member in members) for member in words[2:]]


def smembers(client: RespClient, words: list[bytes]) -> object:
    return Unordered(_in_order(_members(client, words[1])))


def srandmember(client: RespClient, words: list[bytes]) -> object:
    """SRANDMEMBER key [count]"""
    if len(words) > 3:
        raise syntax_error()
    picks = read_picks(words, b"")
    return pick(client, words, client.typed(Set, words[1], "read"), picks)


def sscan(client: RespClient, words: list[bytes]) -> object:
    """SSCAN key cursor [MATCH pattern] [COUNT count]"""
    cursor, source = read_cursor(words[2]), client.typed(Set, words[1], "read")
    if source is None:
        return ["0", []]
    request = Scan(words, 3)
    cursor, members = source.scan(cursor, request.count)
    return [str(cursor), _in_order(request.matching(members))]


# Several sets. Sorted sets use these too.


def _distinct(sets: list[Members]) -> list[Members]:
    """A key that is named a million times costs what it would once."""
    return list({id(each): each for each in sets if each}.values())


def union(sets: list[Members]) -> Iterable[bytes]:
    return dict.fromkeys(chain(*_distinct(sets)))


def intersection(sets: list[Members]) -> Iterator[bytes]:
    if all(sets):
        smallest, *others = sorted(_distinct(sets), key=len)
        for member in smallest:
            if all(member in other for other in others):
                yield member


def difference(sets: list[Members]) -> Iterable[bytes]:
    left = dict.fromkeys(sets[0])
    for other in _distinct(sets[1:]):
        if len(other) > len(left):
            left = dict.fromkeys(filterfalse(other.__contains__, left))
        else:
            for member in other:
                left.pop(member, None)
    return left


def combine(combination: Combination, client: RespClient, words: list[bytes]) -> object:
    """SUNION, SINTER or SDIFF key ..."""
    return Unordered(_in_order(combination([_members(client, name) for name in words[1:]])))


def combine_into(combination: Combination, client: RespClient, words: list[bytes]) -> object:
    """SUNIONSTORE, SINTERSTORE or SDIFFSTORE destination key ..."""
    old, result = placing.target(client, words[1], "set"), Set(client.database(), words[1])
    for member in combination([_members(client, name) for name in words[2:]]):
        result.put(member, None)
    return placing.store(client, old, result, client.command.name)


def count_common(sets: list[Members], limit: int) -> int:
    return len(list(islice(intersection(sets), limit or None)))


def read_limit(options: Options) -> int:
    limit = 0
    while options.left():
        if not options.take(b"limit", 1):
            raise syntax_error()
        limit = integer(options.value(), "LIMIT can't be negative", 0)
    return limit


def sintercard(client: RespClient, words: list[bytes]) -> object:
    """SINTERCARD count key ... [LIMIT limit]"""
    end = 2 + integer(words[1], "numkeys should be greater than 0", 1)
    if end > len(words):
        raise error("Number of keys can't be greater than number of args")
    limit = read_limit(Options(words, end))
    return count_common([_members(client, name) for name in words[2:end]], limit)


COMMANDS = [
    Command("sadd", sadd, -3, GROWS),
    Command("scard", scard, 2, READ_ONLY),
    Command("sdiff", partial(combine, difference), -2, READ_ONLY, EVERY_WORD),
    Command("sdiffstore", partial(combine_into, difference), -3, GROWS | ALSO_READS, EVERY_WORD),
    Command("sinter", partial(combine, intersection), -2, READ_ONLY, EVERY_WORD),
    Command("sintercard", sintercard, -3, READ_ONLY, COUNTED),
    Command("sinterstore", partial(combine_into, intersection), -3, GROWS | ALSO_READS, EVERY_WORD),
    Command("sismember", sismember, 3, READ_ONLY),
    Command("smembers", smembers, 2, READ_ONLY),
    Command("smismember", smismember, -3, READ_ONLY),
    Command("smove", smove, 4, WRITES, TWO_KEYS),
    Command("spop", spop, -2, WRITES),
    Command("srandmember", srandmember, -2, READ_ONLY),
    Command("srem", srem, -3, WRITES),
    Command("sscan", sscan, -3, READ_ONLY),
    Command("sunion", partial(combine, union), -2, READ_ONLY, EVERY_WORD),
    Command("sunionstore", partial(combine_into, union), -3, GROWS | ALSO_READS, EVERY_WORD),
]
