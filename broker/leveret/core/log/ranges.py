"""A set of integers kept as runs, so that a million settled messages cost two numbers."""

from bisect import bisect_left, bisect_right


class Ranges:
    __slots__ = ("_ends", "_starts")

    def __init__(self) -> None:
        self._starts: list[int] = []
        self._ends: list[int] = []

    def add(self, start: int, end: int) -> None:
        """Add `start` up to but not including `end`."""
        first, last = bisect_left(self._ends, start), bisect_right(self._starts, end)
        if first < last:
            start, end = min(start, self._starts[first]), max(end, self._ends[last - 1])
        self._starts[first:last] = [start]
        self._ends[first:last] = [end]

    def run_around(self, number: int) -> tuple[int, int]:
        """The run that holds `number`, or else an empty one that starts and ends there."""
        index = bisect_right(self._ends, number)
        if index < len(self._starts) and self._starts[index] <= number:
            return self._starts[index], self._ends[index]
        return number, number

    def runs(self) -> list[tuple[int, int]]:
        return list(zip(self._starts, self._ends, strict=True))

    def first(self) -> tuple[int, int]:
        return self._starts[0], self._ends[0]

    def is_empty(self) -> bool:
        return len(self._starts) == 0

    def forget_below(self, number: int) -> None:
        count = bisect_right(self._ends, number)
        del self._starts[:count], self._ends[:count]
        if self._starts:
            self._starts[0] = max(self._starts[0], number)

    def count_within(self, start: int, end: int) -> int:
        indexes = range(bisect_right(self._ends, start), bisect_left(self._starts, end))
        return sum([min(end, self._ends[at]) - max(start, self._starts[at]) for at in indexes])

    def holds(self, number: int) -> bool:
        return self.run_around(number)[1] != number

    def next_start(self, number: int, default: int) -> int:
        """Where the first run beyond `number` starts."""
        index = bisect_right(self._starts, number)
        return self._starts[index] if index < len(self._starts) else default


def runs(numbers: list[int]) -> list[tuple[int, int]]:
    found: list[tuple[int, int]] = []
    start = end = 0
    for number in sorted(numbers):
        if number != end:
            if start != end:
                found.append((start, end))
            start = number
        end = number + 1
    if start != end:
        found.append((start, end))
    return found


def without(whole: list[tuple[int, int]], numbers: list[int]) -> list[tuple[int, int]]:
    """What is left of some runs when the sorted `numbers` are taken out."""
    left: list[tuple[int, int]] = []
    for start, end in whole:
        for number in [*numbers[bisect_left(numbers, start) : bisect_left(numbers, end)], end]:
            if start < number:
                left.append((start, number))
            start = number + 1
    return left
