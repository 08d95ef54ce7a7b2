"""Names in a row, for scans and for random picks."""

import random
from collections.abc import Iterable


class Rota:
    """The last name fills a gap, and a scan goes from the last to the first: so it misses none."""

    def __init__(self, names: Iterable[bytes]) -> None:
        self._names = list(names)
        self._positions = {name: position for position, name in enumerate(self._names)}

    def add(self, name: bytes) -> None:
        self._positions[name] = len(self._names)
        self._names.append(name)

    def remove(self, name: bytes) -> None:
        position, last = self._positions.pop(name), self._names.pop()
        if position < len(self._names):
            self._names[position], self._positions[last] = last, position

    def scan(self, cursor: int, count: int) -> tuple[int, list[bytes]]:
        """With the next cursor. A scan begins and ends with 0."""
        end = min(cursor, len(self._names)) or len(self._names)
        start = max(0, end - count)
        return start, self._names[start:end]

    def pick(self, count: int) -> list[bytes]:
        """With a negative count, a name may come more than once."""
        if count < 0:
            return random.choices(self._names, k=-count)
        return random.sample(self._names, min(count, len(self._names)))
