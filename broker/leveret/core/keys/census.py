"""Running counts of one database, so that no report has to look at every key."""

from leveret.core.base.message import NEVER
from leveret.core.keys.rows import KINDS


class KindCount:
    def __init__(self) -> None:
        self.keys = 0
        self.length = 0


class KeyCensus:
    def __init__(self) -> None:
        self.of_kind = {kind: KindCount() for kind in KINDS}
        self.expiring = 0
        self._sum_of_times = 0

    def count(self, kind: str, length: int, expires: int, sign: int) -> None:
        """`sign` is 1 for a key that comes, and -1 for one that goes."""
        tally = self.of_kind[kind]
        tally.keys += sign
        tally.length += sign * length
        self.count_time(expires, sign)

    def count_time(self, expires: int, sign: int) -> None:
        if expires != NEVER:
            self.expiring += sign
            self._sum_of_times += sign * expires

    def mean_time_left(self, now: int) -> int:
        return max(0, self._sum_of_times // self.expiring - now) if self.expiring else 0
