"""Turns running totals into rates, by comparing them with a sample that is a few seconds old."""

import asyncio
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

from leveret.operations.slices import sliced

SAMPLE_SECONDS = 5

Totals = Mapping[str, int]


class Rates:
    def __init__(self, started_at: float) -> None:
        self._now = asyncio.get_running_loop().time
        self._older: dict[Hashable, Totals] = {}
        self._newer = self._older
        self._changed: dict[Hashable, int] = {}
        self._older_time = self._newer_time = started_at

    async def sample(self, sources: Iterable[tuple[Hashable, Totals]], time_of_day: int) -> None:
        time, sample, changed = self._now(), {}, {}
        async for key, totals in sliced(sources):
            if moved := {name: total for name, total in totals.items() if total}:
                same = self._newer.get(key) == moved
                sample[key] = self._newer[key] if same else moved
                changed[key] = self._changed[key] if same else time_of_day
        self._older, self._older_time = self._newer, self._newer_time
        self._newer, self._newer_time, self._changed = sample, time, changed

    def last_change(self, key: Hashable) -> int:
        return self._changed.get(key, 0)

    def details(self, key: Hashable, totals: Totals) -> dict[str, Any]:
        """Each total, and beside it its rate."""
        before, seconds = self._older.get(key, {}), max(1.0, self._now() - self._older_time)
        shown: dict[str, Any] = dict(totals)
        for name, total in totals.items():
            change = total - before.get(name, 0)
            if change < 0 and not name.startswith("messages"):
                change = total  # The thing was deleted and made again.
            shown[f"{name}_details"] = {"rate": round(change / seconds, 1)}
        return shown
