"""The regular expressions in permissions, policies and filters. None can stall the broker."""

import math
import re
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from leveret.core.base.errors import PreconditionFailed

if TYPE_CHECKING:
    import regex

MAX_LENGTH = 4096
# Counted repeats are unrolled, and nested ones multiply.
MAX_REPEATS = 100_000
MATCH_SECONDS = 0.02
# A busy machine can make any one match late, and that must not cost a policy or a permission.
ATTEMPTS = 3


class TooSlow(PreconditionFailed):
    pass


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> "regex.Pattern[str]":
    import regex  # Slow to import, and most brokers only ever see `.*`.

    if len(pattern) > MAX_LENGTH:
        raise PreconditionFailed(f"a pattern may have at most {MAX_LENGTH} characters")
    counts = [(group, max(1, int(n))) for group, n in re.findall(r"(\)?)\s*\{\s*(\d+)", pattern)]
    nested = math.prod(count for group, count in counts if group)
    if nested * max(1, sum(count for group, count in counts if not group)) > MAX_REPEATS:
        raise PreconditionFailed(f"a pattern's repeats may come to at most {MAX_REPEATS}")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, KeyError, OverflowError, RecursionError) as error:
        raise PreconditionFailed(f"invalid regular expression '{pattern}': {error}") from None


def checked_pattern(pattern: str) -> str:
    matches(pattern, "")
    return pattern


def matches(pattern: str, name: str) -> bool:
    if pattern == ".*":
        return True
    for _ in range(ATTEMPTS):
        with suppress(TimeoutError, MemoryError):
            return compile_pattern(pattern).search(name, timeout=MATCH_SECONDS) is not None
    raise TooSlow(f"the pattern '{pattern:.60}' takes too long to match '{name:.60}'")
