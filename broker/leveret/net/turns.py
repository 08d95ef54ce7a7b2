"""Keeps a client whose requests are costly from making the others wait for all of them."""

from time import perf_counter
from typing import Final

TURN_SECONDS: Final = 0.01
# Reading the time costs about as much as a frame does.
STEPS_PER_LOOK: Final = 32


class Turn:
    def __init__(self) -> None:
        self._ends = 0.0

    def is_over(self, steps: int) -> bool:
        """Ask after every STEPS_PER_LOOK steps of a turn."""
        if steps == STEPS_PER_LOOK:
            self._ends = perf_counter() + TURN_SECONDS
            return False
        return perf_counter() > self._ends
