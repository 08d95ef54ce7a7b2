"""A sorted set. Its order is by score, and then by member."""

import math
import struct
from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Final

from sortedcontainers import SortedList

from leveret.core.keys.database import Database
from leveret.core.keys.members import Collection

_SCORE: Final = struct.Struct(">d")

Ranked = tuple[float, bytes]


class SortedSet(Collection[float]):
    __slots__ = ("_order",)

    def __init__(self, database: Database, name: bytes, key_id: int = 0) -> None:
        super().__init__(database, "zset", name, key_id)
        self._order: SortedList[Ranked] | None = None

    def order(self) -> "SortedList[Ranked]":
        """Made when first needed: sorting once is far cheaper than keeping order all along."""
        order = self._order
        if order is None:
            order = self._order = SortedList([(s, member) for member, s in self.members.items()])
        return order

    def assign(self, member: bytes, score: float) -> bool:
        """Returns whether the member is new."""
        score += 0.0  # Which makes -0 plain 0.
        if self._order is not None:
            self._take_out_of_order(member)
            self._order.add((score, member))
        return self.put(member, score)

    def remove(self, member: bytes) -> bool:
        self._take_out_of_order(member)
        return super().remove(member)

    def _take_out_of_order(self, member: bytes) -> None:
        if self._order is not None and member in self.members:
            self._order.remove((self.members[member], member))

    def destroy(self) -> None:
        super().destroy()
        self._order = None

    # Ranks. Every `end` is exclusive.

    def between(self, start: int, end: int, reverse: bool) -> list[Ranked]:
        found: list[Ranked] = self.order()[start:end] if start < end else []
        if reverse:
            found.reverse()
        return found

    def rank_of(self, member: bytes) -> int:
        return self.order().bisect_left((self.members[member], member))

    def below_score(self, score: float, inclusive: bool) -> int:
        """How many members there are."""
        if inclusive and score == math.inf:
            return self.length
        first_above = math.nextafter(score, math.inf) if inclusive else score
        return self.order().bisect_left((first_above, b""))

    def below_member(self, member: bytes, inclusive: bool) -> int:
        """The same, if the members' own order is that of their scores."""
        search = bisect_right if inclusive else bisect_left
        return search(self.order(), member, key=itemgetter(1))

    # The store.

    def pack(self, member: bytes) -> bytes:
        return _SCORE.pack(self.members[member])

    def unpack(self, member: bytes, data: bytes) -> None:
        self.assign(member, _SCORE.unpack(data)[0])

    def empty_twin(self, database: Database, name: bytes) -> Collection[float]:
        return SortedSet(database, name)
