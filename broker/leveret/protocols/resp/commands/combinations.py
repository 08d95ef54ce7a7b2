"""Unions, intersections and differences of sorted sets. A plain set's members score 1."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import partial

from leveret.core.keys.members import Set
from leveret.core.keys.sorted_sets import Ranked, SortedSet
from leveret.protocols.resp.arguments import Options, double, integer
from leveret.protocols.resp.client import RespClient
from leveret.protocols.resp.commands.ranges import show, store
from leveret.protocols.resp.commands.sets import (
    Combination,
    count_common,
    difference,
    intersection,
    read_limit,
    union,
)
from leveret.protocols.resp.replies import error, syntax_error, wrong_type
from leveret.protocols.resp.table import ALSO_READS, COUNTED, GROWS, READ_ONLY, Command, KeySpec

AGGREGATES: dict[bytes, Callable[[float, float], float]] = {
    b"sum": operator.add, b"min": min, b"max": max, b"count": operator.add,
}  # fmt: skip
# Each mention of a key is worked through, since each has its own weight.
MAX_REPEATED_MEMBERS = 1024 * 1024
INTO = KeySpec(1, 1, count_at=2)

Scores = Mapping[bytes, float | None]


def _sources(client: RespClient, options: Options) -> list[Scores]:
    count = integer(options.value())
    if count < 1:
        raise error(f"at least 1 input key is needed for '{client.command.name}' command")
    if count > options.left():
        raise syntax_error()
    sources: list[Scores] = []
    for _ in range(count):
        key = client.key(options.value(), "read")
        if key is not None and not isinstance(key, Set | SortedSet):
            raise wrong_type()
        sources.append({} if key is None else key.members)
    distinct = {id(source): len(source) for source in sources}
    if sum(map(len, sources)) - 2 * sum(distinct.values()) > MAX_REPEATED_MEMBERS:
        raise error(f"keys named again may have at most {MAX_REPEATED_MEMBERS} members in all")
    return sources


def _number(score: float) -> float:
    return 0.0 if math.isnan(score) else score


class Combining:
    """count key ... [WEIGHTS weight ...] [AGGREGATE SUM | MIN | MAX | COUNT] [WITHSCORES]"""

    def __init__(self, client: RespClient, combination: Combination, options: Options) -> None:
        self.has_scores = False
        self._combination = combination
        self._sources = _sources(client, options)
        self._weights, self._aggregate = [1.0] * len(self._sources), b"sum"
        weighs = combination is not difference
        while options.left():
            if weighs and options.take(b"weights", len(self._sources)):
                complaint = "weight value is not a float"
                self._weights = [double(options.value(), complaint) for _ in self._sources]
            elif weighs and options.take(b"aggregate", 1):
                self._aggregate = options.value().lower()
                if self._aggregate not in AGGREGATES:
                    raise syntax_error()
            elif options.take(b"withscores"):
                self.has_scores = True
            else:
                raise syntax_error()

    def run(self) -> list[Ranked]:
        kept, aggregate = set(self._combination([*self._sources])), AGGREGATES[self._aggregate]
        totals: dict[bytes, float] = {}
        weighted = zip(self._sources, self._weights, strict=True)
        for source, weight in sorted(weighted, key=lambda pair: len(pair[0])):  # As Redis adds.
            for member in kept & source.keys():
                own = None if self._aggregate == b"count" else source[member]
                score = weight if own is None else _number(weight * own)
                totals[member] = (
                    _number(aggregate(totals[member], score)) if member in totals else score
                )
        return sorted((score, member) for member, score in totals.items())


def combine(combination: Combination, client: RespClient, words: list[bytes]) -> object:
    """ZUNION, ZINTER or ZDIFF"""
    request = Combining(client, combination, Options(words, 1))
    return show(request.run(), request.has_scores)


def combine_into(combination: Combination, client: RespClient, words: list[bytes]) -> object:
    """ZUNIONSTORE, ZINTERSTORE or ZDIFFSTORE destination, and then the same"""
    request = Combining(client, combination, Options(words, 2))
    if request.has_scores:
        raise syntax_error()
    return store(client, words[1], request.run())


def zintercard(client: RespClient, words: list[bytes]) -> object:
    """ZINTERCARD count key ... [LIMIT limit]"""
    options = Options(words, 1)
    return count_common([*_sources(client, options)], read_limit(options))


COMMANDS = [
    Command("zdiff", partial(combine, difference), -3, READ_ONLY, COUNTED),
    Command("zdiffstore", partial(combine_into, difference), -4, GROWS | ALSO_READS, INTO),
    Command("zinter", partial(combine, intersection), -3, READ_ONLY, COUNTED),
    Command("zintercard", zintercard, -3, READ_ONLY, COUNTED),
    Command("zinterstore", partial(combine_into, intersection), -4, GROWS | ALSO_READS, INTO),
    Command("zunion", partial(combine, union), -3, READ_ONLY, COUNTED),
    Command("zunionstore", partial(combine_into, union), -4, GROWS | ALSO_READS, INTO),
]
