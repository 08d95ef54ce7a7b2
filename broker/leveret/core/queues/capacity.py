"""How well a queue's consumers keep up."""

from typing import Final

HALF_LIFE_MS: Final = 1000


class Capacity:
    """A moving average of the share of time in which no message had to wait."""

    def __init__(self, now: int) -> None:
        self._since = now
        self._present = self._average = 1.0

    def note(self, now: int, is_keeping_up: bool) -> None:
        if now != self._since:
            self._average, self._since = self.at(now), now
        self._present = 1.0 if is_keeping_up else 0.0

    def at(self, now: int) -> float:
        weight: float = 0.5 ** ((now - self._since) / HALF_LIFE_MS)
        return self._present + (self._average - self._present) * weight
