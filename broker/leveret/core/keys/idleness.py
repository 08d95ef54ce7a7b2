"""A group's pending entries, the longest idle first. Only a group that is asked for it has one."""

from collections.abc import Iterable, Iterator

from sortedcontainers import SortedList

from leveret.core.base.clock import Timer
from leveret.core.keys.database import Key


class IdleOrder:
    def __init__(self, stream: Key, times: Iterable[tuple[int, int]]) -> None:
        """Ids, and when each was delivered. Those of one millisecond keep their order."""
        self._stream = stream
        self._places = {each: (time, turn, each) for turn, (each, time) in enumerate(times)}
        self._order: SortedList[tuple[int, int, int]] = SortedList(self._places.values())
        self._turns = len(self._places)
        self._timer = Timer(stream.database.clock, self._stir)

    def add(self, entry_id: int, time: int) -> None:
        self.discard(entry_id)
        self._turns += 1
        place = self._places[entry_id] = time, self._turns, entry_id
        self._order.add(place)
        if self._order[0] == place:
            self._stir()

    def discard(self, entry_id: int) -> None:
        if entry_id in self._places:
            self._order.remove(self._places.pop(entry_id))

    def delivered_by(self, time: int) -> Iterator[int]:
        for _, _, entry_id in self._order.irange(maximum=(time, self._turns + 1, 0)):
            yield entry_id

    def stir_when_idle_for(self, duration: int) -> None:
        """Whoever waits for the stream then looks again, as they do if there is a new first."""
        if self._order:
            self._timer.fire_by(self._order[0][0] + duration)

    def close(self) -> None:
        self._timer.cancel()

    def _stir(self) -> None:
        self._stream.database.stir(self._stream.name)
