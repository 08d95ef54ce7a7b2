"""Sorted sets, a member at a time, and their pops."""

import math
from functools import partial
from typing import Final

from leveret.core.keys.sorted_sets import SortedSet
from leveret.protocols.resp.arguments import double, positive, seconds_timeout
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.scans import Scan, pick, read_cursor, read_picks
from leveret.protocols.resp.commands.waiting import read_many_pop, serve
from leveret.protocols.resp.numbers import show_double
from leveret.protocols.resp.replies import (
    NULL_ARRAY,
    Twosomes,
    error,
    syntax_error,
    wrong_arity,
)
from leveret.protocols.resp.table import (
    ALL_BUT_TIMEOUT,
    BLOCKS,
    COUNTED,
    COUNTED_SECOND,
    GROWS,
    READ_ONLY,
    WRITES,
    Command,
)

LOWEST: Final = True
HIGHEST: Final = False
NX: Final = 1
XX: Final = 2
GT: Final = 4
LT: Final = 8
CH: Final = 16
INCR: Final = 32
_FLAGS: Final = {b"nx": NX, b"xx": XX, b"gt": GT, b"lt": LT, b"ch": CH, b"incr": INCR}


def _scores(client: RespClient, name: bytes) -> dict[bytes, float]:
    source = client.typed(SortedSet, name, "read")
    return {} if source is None else source.members


def _flag_in(word: bytes) -> int:
    """0 if it is none. Most words here are scores, which their first byte gives away."""
    return _FLAGS.get(word.lower(), 0) if len(word) > 1 and word[0] > ord("9") else 0


def _check_flags(flags: int, pairs: int) -> None:
    if flags & NX and flags & XX:
        raise error("XX and NX options at the same time are not compatible")
    if (flags & (NX | GT | LT)).bit_count() > 1:
        raise error("GT, LT, and/or NX options at the same time are not compatible")
    if flags & INCR and pairs > 1:
        raise error("INCR option supports a single increment-element pair")


def _new_score(old: float | None, score: float, flags: int) -> float | None:
    """None if the flags forbid it."""
    if old is None:
        return None if flags & XX else score
    if flags & NX:
        return None
    if flags & INCR and math.isnan(score := score + old):
        raise error("resulting score is not a number (NaN)")
    if (flags & GT and score <= old) or (flags & LT and score >= old):
        return None
    return score


def zadd(client: RespClient, words: list[bytes]) -> object:
    """ZADD key [NX | XX] [GT | LT] [CH] [INCR] score member ..."""
    return _add(client, words, 0)


def zincrby(client: RespClient, words: list[bytes]) -> object:
    """ZINCRBY key step member"""
    return _add(client, words, INCR)


def _add(client: RespClient, words: list[bytes], flags: int) -> object:
    name, at = words[1], 2
    while at < len(words) and (flag := _flag_in(words[at])):
        flags |= flag
        at += 1
    if at == len(words) or (len(words) - at) % 2:
        raise syntax_error()
    if flags:
        _check_flags(flags, (len(words) - at) // 2)
    if flags & INCR:
        client.require_key(name, "read")
    scores = [double(words[index]) for index in range(at, len(words), 2)]
    target = client.typed(SortedSet, name, "write")
    if target is None:
        if flags & XX:
            return None if flags & INCR else 0
        target = SortedSet(client.database(), name)
        target.database.add(target)
    before, changed = target.length, 0
    for index, given in enumerate(scores):
        member = words[at + 2 * index + 1]
        old = target.members.get(member)
        score = _new_score(old, given, flags)
        if score is not None and (old is None or score != old):
            target.assign(member, score)
            changed += 1
    if changed:
        target.changed("zincr" if flags & INCR else "zadd")
    return score if flags & INCR else changed if flags & CH else target.length - before


def zrem(client: RespClient, words: list[bytes]) -> object:
    target = client.typed(SortedSet, words[1], "write")
    return 0 if target is None else target.remove_all(words[2:], "zrem")


def zcard(client: RespClient, words: list[bytes]) -> object:
    return len(_scores(client, words[1]))


def zscore(client: RespClient, words: list[bytes]) -> object:
    return _scores(client, words[1]).get(words[2])


def zmscore(client: RespClient, words: list[bytes]) -> object:
    scores = _scores(client, words[1])
    return [scores.get(member) for member in words[2:]]


def zrank(from_lowest: bool, client: RespClient, words: list[bytes]) -> object:
    """ZRANK or ZREVRANK key member [WITHSCORE]"""
    if len(words) > 4:
        raise wrong_arity(client.command.name)
    member, has_score = words[2], len(words) == 4
    if has_score and words[3].lower() != b"withscore":
        raise syntax_error()
    source = client.typed(SortedSet, words[1], "read")
    if source is None or member not in source.members:
        return NULL_ARRAY if has_score else None
    rank = source.rank_of(member)
    rank = rank if from_lowest else source.length - 1 - rank
    return [rank, source.members[member]] if has_score else rank


def zrandmember(client: RespClient, words: list[bytes]) -> object:
    """ZRANDMEMBER key [count [WITHSCORES]]"""
    picks = read_picks(words, b"withscores")
    return pick(client, words, client.typed(SortedSet, words[1], "read"), picks)


def zscan(client: RespClient, words: list[bytes]) -> object:
    """ZSCAN key cursor [MATCH pattern] [COUNT count]"""
    cursor, source = read_cursor(words[2]), client.typed(SortedSet, words[1], "read")
    if source is None:
        return ["0", []]
    request = Scan(words, 3)
    cursor, members = source.scan(cursor, request.count)
    found = sorted([(source.members[member], member) for member in request.matching(members)])
    return [str(cursor), [each for score, member in found for each in (member, show_double(score))]]


# Pops.


def _pop(client: RespClient, name: bytes, lowest: bool, count: int) -> list[tuple[bytes, float]]:
    source = client.typed(SortedSet, name, "read")
    if source is None:
        return []
    count = min(count, source.length)
    start = 0 if lowest else source.length - count
    popped = [(member, score) for score, member in source.between(start, start + count, not lowest)]
    source.remove_all([member for member, _ in popped], "zpopmin" if lowest else "zpopmax")
    return popped


def pop(lowest: bool, client: RespClient, words: list[bytes]) -> object:
    """ZPOPMIN or ZPOPMAX key [count]"""
    if len(words) > 3:
        raise syntax_error()
    count = positive(words[2]) if len(words) == 3 else 1
    popped = _pop(client, words[1], lowest, count)
    return Twosomes(popped) if len(words) == 3 else list(popped[0]) if popped else []


def blocking_pop(lowest: bool, client: RespClient, words: list[bytes]) -> object:
    """BZPOPMIN or BZPOPMAX key ... timeout"""

    def attempt(name: bytes) -> object:
        popped = _pop(client, name, lowest, 1)
        return [name, *popped[0]] if popped else None

    return serve(client, "zset", words[1:-1], seconds_timeout(words[-1]), attempt, NULL_ARRAY)


def _is_lowest(word: bytes) -> bool:
    if word.lower() not in (b"min", b"max"):
        raise syntax_error()
    return word.lower() == b"min"


def pop_many(client: RespClient, words: list[bytes]) -> object:
    """ZMPOP, or BZMPOP timeout, and then: numkeys key ... MIN|MAX [COUNT count]"""
    names, lowest, count, timeout = read_many_pop(client, words, _is_lowest)

    def attempt(name: bytes) -> object:
        popped = _pop(client, name, lowest, count)
        return [name, [list(pair) for pair in popped]] if popped else None

    return serve(client, "zset", names, timeout, attempt, NULL_ARRAY)


COMMANDS = [
    Command("bzmpop", pop_many, -5, WRITES | BLOCKS, COUNTED_SECOND),
    Command("bzpopmax", partial(blocking_pop, HIGHEST), -3, WRITES | BLOCKS, ALL_BUT_TIMEOUT),
    Command("bzpopmin", partial(blocking_pop, LOWEST), -3, WRITES | BLOCKS, ALL_BUT_TIMEOUT),
    Command("zadd", zadd, -4, GROWS),
    Command("zcard", zcard, 2, READ_ONLY),
    Command("zincrby", zincrby, 4, GROWS),
    Command("zmpop", pop_many, -4, WRITES, COUNTED),
    Command("zmscore", zmscore, -3, READ_ONLY),
    Command("zpopmax", partial(pop, HIGHEST), -2, WRITES),
    Command("zpopmin", partial(pop, LOWEST), -2, WRITES),
    Command("zrandmember", zrandmember, -2, READ_ONLY),
    Command("zrank", partial(zrank, LOWEST), -3, READ_ONLY),
    Command("zrem", zrem, -3, WRITES),
    Command("zrevrank", partial(zrank, HIGHEST), -3, READ_ONLY),
    Command("zscan", zscan, -3, READ_ONLY),
    Command("zscore", zscore, 3, READ_ONLY),
]
