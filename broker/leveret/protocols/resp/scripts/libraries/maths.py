"""`math.random`. Lua's own keeps its seed in the C library, where all users would share it."""

import random
from functools import partial
from typing import Any

from leveret.protocols.resp.scripts.state import Functions, Misuse, whole_argument


def _random(luck: random.Random, *arguments: Any) -> float:
    if not arguments:
        return luck.random()
    if len(arguments) > 2:
        raise Misuse("wrong number of arguments")
    *_, low, high = 1, *(whole_argument(arguments, at, "random") for at in range(len(arguments)))
    if low > high:
        raise Misuse(f"bad argument #{len(arguments)} to 'random' (interval is empty)")
    return luck.randint(low, high)


def functions() -> Functions:
    luck = random.Random()
    return {
        "random": partial(_random, luck),
        "randomseed": lambda *arguments: luck.seed(whole_argument(arguments, 0, "randomseed")),
    }
