"""Ranges of a sorted set: by rank, by score, or by the members' own order."""

import math
from functools import partial
from typing import Final

from leveret.core.keys.sorted_sets import Ranked, SortedSet
from leveret.protocols.resp.arguments import Options, integer, span
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands import placing
from leveret.protocols.resp.numbers import read_any_double
from leveret.protocols.resp.replies import Twosomes, error, syntax_error
from leveret.protocols.resp.table import ALSO_READS, GROWS, READ_ONLY, TWO_KEYS, WRITES, Command

BY_RANK: Final = "rank"
BY_SCORE: Final = "score"
BY_LEX: Final = "lex"
BY_OPTION: Final = ""
FORWARD: Final = False
REVERSE: Final = True


class Interval:
    def ranks(self, source: SortedSet) -> tuple[int, int]:
        """A start and an exclusive end, which may be before it."""
        raise NotImplementedError


class RankInterval(Interval):
    def __init__(self, first: bytes, last: bytes, reverse: bool) -> None:
        self._first, self._last, self._reverse = integer(first), integer(last), reverse

    def ranks(self, source: SortedSet) -> tuple[int, int]:
        start, end = span(self._first, self._last, source.length)
        return (source.length - end, source.length - start) if self._reverse else (start, end)


class ScoreInterval(Interval):
    """A `(` before a score leaves it out."""

    def __init__(self, low: bytes, high: bytes) -> None:
        self._is_low_open, self._is_high_open = low.startswith(b"("), high.startswith(b"(")
        self._low = read_any_double(low.removeprefix(b"("))
        self._high = read_any_double(high.removeprefix(b"("))
        if math.isnan(self._low) or math.isnan(self._high):
            raise error("min or max is not a float")

    def ranks(self, source: SortedSet) -> tuple[int, int]:
        start = source.below_score(self._low, self._is_low_open)
        return start, source.below_score(self._high, not self._is_high_open)


class LexInterval(Interval):
    """Each end is `-`, `+`, `[member`, or `(member` to leave it out."""

    def __init__(self, low: bytes, high: bytes) -> None:
        if not all(end in (b"-", b"+") or end.startswith((b"(", b"[")) for end in (low, high)):
            raise error("min or max not valid string range item")
        self._low, self._high = low, high

    def ranks(self, source: SortedSet) -> tuple[int, int]:
        return _below(source, self._low, b"("), _below(source, self._high, b"[")


def _below(source: SortedSet, end: bytes, inclusive_mark: bytes) -> int:
    if end in (b"-", b"+"):
        return 0 if end == b"-" else source.length
    return source.below_member(end[1:], end.startswith(inclusive_mark))


def _interval(by: str, first: bytes, last: bytes, reverse: bool) -> Interval:
    if by == BY_RANK:
        return RankInterval(first, last, reverse)
    low, high = (last, first) if reverse else (first, last)
    return ScoreInterval(low, high) if by == BY_SCORE else LexInterval(low, high)


class RangeQuery:
    """key first last [BYSCORE | BYLEX] [REV] [LIMIT offset count] [WITHSCORES]"""

    def __init__(
        self, words: list[bytes], by: str, reverse: bool, *, may_have_scores: bool
    ) -> None:
        """The older commands say in their names what it is by, and in which direction."""
        self.has_scores = False
        self._offset, self._count = 0, -1
        options, is_free = Options(words, 4), not by
        while options.left():
            if may_have_scores and options.take(b"withscores"):
                self.has_scores = True
            elif options.take(b"limit", 2):
                self._offset, self._count = integer(options.value()), integer(options.value())
            elif is_free and not reverse and options.take(b"rev"):
                reverse = True
            elif not by and options.take(b"byscore"):
                by = BY_SCORE
            elif not by and options.take(b"bylex"):
                by = BY_LEX
            else:
                raise syntax_error()
        if by in (BY_OPTION, BY_RANK):
            if self._count != -1:
                raise error(
                    "syntax error, LIMIT is only supported in combination with either BYSCORE or "
                    "BYLEX"
                )
            by, self._offset = BY_RANK, 0
        if self.has_scores and by == BY_LEX:
            raise error("syntax error, WITHSCORES not supported in combination with BYLEX")
        self._name, self._reverse = words[1], reverse
        self._interval = _interval(by, words[2], words[3], reverse)

    def run(self, client: RespClient) -> list[Ranked]:
        source = client.typed(SortedSet, self._name, "read")
        if source is None or self._offset < 0:
            return []
        start, end = self._interval.ranks(source)
        left = end - start - self._offset
        count = left if self._count < 0 else min(left, self._count)
        start = end - self._offset - count if self._reverse else start + self._offset
        return source.between(start, start + count, self._reverse)


def show(found: list[Ranked], has_scores: bool) -> object:
    if has_scores:
        return Twosomes([(member, score) for score, member in found])
    return [member for _, member in found]


def store(client: RespClient, name: bytes, found: list[Ranked]) -> int:
    old, result = placing.target(client, name, "zset"), SortedSet(client.database(), name)
    for score, member in found:
        result.assign(member, score)
    return placing.store(client, old, result, client.command.name)


def zrange(by: str, reverse: bool, client: RespClient, words: list[bytes]) -> object:
    query = RangeQuery(words, by, reverse, may_have_scores=True)
    return show(query.run(client), query.has_scores)


def zrangestore(client: RespClient, words: list[bytes]) -> object:
    return store(
        client,
        words[1],
        RangeQuery(words[1:], BY_OPTION, FORWARD, may_have_scores=False).run(client),
    )


def zcount(by: str, client: RespClient, words: list[bytes]) -> object:
    """ZCOUNT or ZLEXCOUNT key low high"""
    interval = _interval(by, words[2], words[3], FORWARD)
    source = client.typed(SortedSet, words[1], "read")
    start, end = (0, 0) if source is None else interval.ranks(source)
    return max(0, end - start)


def zremrange(by: str, client: RespClient, words: list[bytes]) -> object:
    """ZREMRANGEBYRANK, ZREMRANGEBYSCORE or ZREMRANGEBYLEX key low high"""
    interval = _interval(by, words[2], words[3], FORWARD)
    target = client.typed(SortedSet, words[1], "write")
    if target is None:
        return 0
    start, end = interval.ranks(target)
    doomed = [member for _, member in target.between(start, end, FORWARD)]
    return target.remove_all(doomed, f"zremrangeby{by}")


COMMANDS = [
    Command("zcount", partial(zcount, BY_SCORE), 4, READ_ONLY),
    Command("zlexcount", partial(zcount, BY_LEX), 4, READ_ONLY),
    Command("zrange", partial(zrange, BY_OPTION, FORWARD), -4, READ_ONLY),
    Command("zrangebylex", partial(zrange, BY_LEX, FORWARD), -4, READ_ONLY),
    Command("zrangebyscore", partial(zrange, BY_SCORE, FORWARD), -4, READ_ONLY),
    Command("zrangestore", zrangestore, -5, GROWS | ALSO_READS, TWO_KEYS),
    Command("zremrangebylex", partial(zremrange, BY_LEX), 4, WRITES),
    Command("zremrangebyrank", partial(zremrange, BY_RANK), 4, WRITES),
    Command("zremrangebyscore", partial(zremrange, BY_SCORE), 4, WRITES),
    Command("zrevrange", partial(zrange, BY_RANK, REVERSE), -4, READ_ONLY),
    Command("zrevrangebylex", partial(zrange, BY_LEX, REVERSE), -4, READ_ONLY),
    Command("zrevrangebyscore", partial(zrange, BY_SCORE, REVERSE), -4, READ_ONLY),
]
