"""Remembers running totals, for their rates and for the samples that charts ask for."""

import asyncio
from array import array
from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from leveret.management.replies import bad_request
from leveret.operations.fields import Fields
from leveret.operations.slices import sliced

# Of all things together. When many are busy, each has a shorter past.
MAX_POINTS = 50_000
FEWEST_POINTS = 3
ROUNDS_PER_THINNING = 12
CHARTED_ROUNDS = 120
MAX_SAMPLES = 500
MAX_SAMPLES_PER_REQUEST = 1_000_000
# The prefix of a query's `_age` and `_incr`, and how the names that it covers begin.
RANGES = {
    "lengths": ("messages",),
    "data_rates": ("recv_oct", "send_oct"),
    "node_stats": (
        "mem_", "disk_", "fd_", "connection_", "channel_", "queue_", "io_", "mnesia_", "msg_store_",
    ),
    "msg_rates": ("",),
}  # fmt: skip
_LEVELS = ("messages", "mem_", "disk_", "fd_")  # These may fall. The others only grow.

Totals = Mapping[str, int]
Key = tuple[str | int, ...]  # The kind of thing, and then its names.


class Past(NamedTuple):
    names: tuple[str, ...]
    points: "list[array[int]]"  # One for each change: its time, and then the totals.

    def at(self, time: int) -> dict[str, int]:
        index = bisect_right(self.points, time, key=itemgetter(0))
        return dict(zip(self.names, self.points[index - 1][1:], strict=True)) if index else {}

    def shorten(self, most: int) -> None:
        """The oldest that is kept then stands for all earlier times, which zero would not."""
        if len(self.points) > most:
            del self.points[:-most]
            self.points[0][0] = 0


class Samples:
    def __init__(self, started_at: float, retention: dict[str, dict[int, int]]) -> None:
        self._now = asyncio.get_running_loop().time
        self._retention = retention
        self._names: dict[tuple[str, ...], tuple[str, ...]] = {}
        self._rounds = 0
        self._times: deque[int] = deque(maxlen=CHARTED_ROUNDS)
        self.pasts: dict[Key, Past] = {}
        # The last two rounds, by the loop's time and by the time of day.
        self._older = self._newer = started_at, 0

    async def sample(self, sources: Iterable[tuple[Key, Totals]], time_of_day: int) -> None:
        began, time = self._now(), max(time_of_day, self._newer[1] + 1)
        most = max(FEWEST_POINTS, MAX_POINTS // max(1, len(self.pasts)))
        self._rounds += 1
        pasts = {}
        async for key, totals in sliced(sources):
            past, point = self.pasts.get(key), array("q", [time, *totals.values()])
            if past is None:
                if not any(totals.values()):
                    continue
                past = Past(self._names.setdefault(tuple(totals), tuple(totals)), [])
            if not past.points or past.points[-1][1:] != point[1:]:
                past.points.append(point)
            if self._rounds % ROUNDS_PER_THINNING == 0 and len(past.points) > FEWEST_POINTS:
                is_global = key[0] in ("node", "vhost")
                _thin(past, self._retention["global" if is_global else "basic"], time)
            if key[0] != "node":
                past.shorten(most)
            pasts[key] = past
        self.pasts, self._older, self._newer = pasts, self._newer, (began, time)
        self._times.append(time)

    def forget(self) -> None:
        for past in self.pasts.values():
            past.shorten(FEWEST_POINTS)

    def chart(self, key: Key, names: tuple[str, ...]) -> dict[str, list[int]]:
        """The latest rounds at their own times, since a fixed step would make rates jump."""
        past, times = self.pasts.get(key), list(self._times)
        if past and len(past.points) > 1 and past.points[0][0] == 0:
            times = [time for time in times if time >= past.points[1][0]]
        rounds = [past.at(time) if past else {} for time in times]
        return {"time": times} | {name: [each.get(name, 0) for each in rounds] for name in names}

    def rates(self, key: Key, totals: Totals) -> dict[str, float]:
        """Since a round that is a few seconds old."""
        past, seconds = self.pasts.get(key), max(1.0, self._now() - self._older[0])
        before, rates = past.at(self._older[1]) if past else {}, {}
        for name, total in totals.items():
            change = total - before.get(name, 0)
            if change < 0 and not name.startswith(_LEVELS):
                change = total  # The thing was deleted and made again.
            rates[name] = round(change / seconds, 1)
        return rates


def _thin(past: Past, steps: dict[int, int], now: int) -> None:
    """Of the points within one step the last is kept, as is the last of those that are too old."""
    kept = {}
    for point in past.points[:-FEWEST_POINTS]:
        step = next((steps[age] for age in sorted(steps) if now - point[0] <= age * 1000), None)
        kept[step and (step, point[0] // (step * 1000))] = point
    past.points[:-FEWEST_POINTS] = kept.values()


class Rates:
    """What one request sees of the samples."""

    def __init__(self, samples: Samples, query: Fields, now: int) -> None:
        self._samples = samples
        self._times = {prefix: _times(query, prefix, now) for prefix in RANGES}
        self._samples_given = 0

    def last_change(self, key: Key) -> int:
        past = self._samples.pasts.get(key)
        return past.points[-1][0] if past else 0

    def details(self, key: Key, totals: Totals) -> dict[str, Any]:
        """Each total, and beside it its rate."""
        shown: dict[str, Any] = dict(totals)
        for name, rate in self._samples.rates(key, totals).items():
            shown[f"{name}_details"] = {"rate": rate}
        if any(self._times.values()):
            self._add_samples(shown, self._samples.pasts.get(key), totals)
        return shown

    def _add_samples(self, shown: dict[str, Any], past: Past | None, totals: Totals) -> None:
        """The newest is the present total."""
        earlier = {
            prefix: [past.at(time) if past else {} for time in times[1:]]
            for prefix, times in self._times.items()
        }
        for name, total in totals.items():
            prefix = next(prefix for prefix, starts in RANGES.items() if name.startswith(starts))
            if times := self._times[prefix]:
                values = [total, *(each.get(name, 0) for each in earlier[prefix])]
                seconds = (times[0] - times[-1]) / 1000
                shown[f"{name}_details"] |= {
                    "avg": sum(values) / len(values),
                    "avg_rate": (values[0] - values[-1]) / seconds if seconds else 0.0,
                    "samples": [
                        {"sample": value, "timestamp": time}
                        for value, time in zip(values, times, strict=True)
                    ],
                }
                self._samples_given += len(times)
        if self._samples_given > MAX_SAMPLES_PER_REQUEST:
            raise bad_request(f"a reply may have at most {MAX_SAMPLES_PER_REQUEST} samples")


def _times(query: Fields, prefix: str, now: int) -> list[int]:
    """Newest first. As on RabbitMQ, a range that lacks one of its two numbers is no range."""
    given = [query.text(f"{prefix}_{part}", "") for part in ("age", "incr")]
    if not all(text.isdecimal() and len(text) < 12 for text in given):
        return []
    age, step = map(int, given)
    if step == 0 or age // step > MAX_SAMPLES:
        raise bad_request(f"Invalid range parameters: age {age}, incr {step}")
    newest = now - now % (step * 1000)
    return [newest - index * step * 1000 for index in range(age // step + 1)]
