"""The latest messages that the broker itself discarded, which an operator can put back."""

from collections import deque
from heapq import heapify, heappop, heappush
from typing import Final

from leveret.core.base.message import Message
from leveret.core.history.events import Place

# A place that has more than this part of the limit gives way before any other does.
FAIR_SHARE: Final = 16
# So much of the limit is freed at a time, since that takes a look at every pile.
FREED_SHARE: Final = 16
LARGEST_SHARE: Final = 4  # Of one body.
CUT_BYTES: Final = 4096
CASUALTY_BYTES: Final = 200
PILE_BYTES: Final = 1000

PileKey = tuple[int, Place]


class Casualty:
    """A message as it was when a place gave up on it, and why that was."""

    __slots__ = ("body_size", "cause", "is_kept", "message", "number", "place", "reason", "time")

    def __init__(self, place: Place, message: Message, reason: str) -> None:
        self.place = place
        self.message = message
        self.reason = reason
        self.body_size = len(message.body)
        # Of one that has been dropped.
        self.cause = ""  # Why it got no further.
        self.is_kept = False
        self.number = 0
        self.time = 0

    def is_whole(self) -> bool:
        return len(self.message.body) == self.body_size

    def weight(self) -> int:
        return self.message.weight() + CASUALTY_BYTES


class Pile:
    def __init__(self) -> None:
        self.casualties: deque[Casualty] = deque()
        self.size = PILE_BYTES


class Dropped:
    def __init__(self, limit: int) -> None:
        """It keeps at most `limit` bytes for the whole node. With 0 it is off."""
        self.limit = limit
        self.size = 0
        self._piles: dict[PileKey, Pile] = {}
        self._count = 0

    def keep(self, scope: int, casualty: Casualty) -> None:
        if self.limit == 0:
            return
        self._count += 1
        casualty.number, casualty.is_kept = self._count, True
        if casualty.body_size > self.limit // LARGEST_SHARE:
            message = casualty.message
            casualty.message = message.changed(message.address, message.properties)
            casualty.message.body = message.body[:CUT_BYTES]
        key = (scope, casualty.place)
        pile = self._piles.get(key)
        if pile is None:
            pile = self._piles[key] = Pile()
            self.size += pile.size
        pile.casualties.append(casualty)
        pile.size += casualty.weight()
        self.size += casualty.weight()
        if self.size > self.limit:
            self._make_room()

    def kept(self, scope: int) -> list[Casualty]:
        """Oldest first."""
        return sorted([each for some in self.by_place(scope) for each in some], key=_number_of)

    def by_place(self, scope: int) -> list[deque[Casualty]]:
        """None is empty."""
        return [pile.casualties for key, pile in self._piles.items() if key[0] == scope]

    def remove(self, scope: int, gone: list[Casualty]) -> None:
        """All of them must be kept."""
        numbers = {each.number for each in gone}
        for place in {each.place for each in gone}:
            pile = self._piles[scope, place]
            for _ in range(len(pile.casualties)):
                if pile.casualties[0].number in numbers:
                    self._remove_oldest((scope, place))
                else:
                    pile.casualties.rotate(-1)

    def forget(self, scope: int) -> None:
        for key in [key for key in self._piles if key[0] == scope]:
            while key in self._piles:
                self._remove_oldest(key)

    def _make_room(self) -> None:
        turns = [(self._turn_of(pile), key) for key, pile in self._piles.items()]
        heapify(turns)
        while self.size > self.limit - self.limit // FREED_SHARE:
            key = heappop(turns)[1]
            self._remove_oldest(key)
            if key in self._piles:
                heappush(turns, (self._turn_of(self._piles[key]), key))

    def _turn_of(self, pile: Pile) -> int:
        """The largest of the noisy piles is first. After those, the oldest message."""
        is_noisy = pile.size > self.limit // FAIR_SHARE and len(pile.casualties) > 1
        return -pile.size if is_noisy else pile.casualties[0].number

    def _remove_oldest(self, key: PileKey) -> None:
        pile = self._piles[key]
        oldest = pile.casualties.popleft()
        oldest.is_kept = False
        pile.size -= oldest.weight()
        self.size -= oldest.weight()
        if not pile.casualties:
            self.size -= self._piles.pop(key).size


def _number_of(casualty: Casualty) -> int:
    return casualty.number
