"""Finds the messages of a lane that have expired behind others that have not."""

from collections.abc import Callable
from heapq import heapify, heappop, heappush
from typing import Final

from leveret.core.base.message import NEVER, Entry
from leveret.core.log.lane import Lane

SPAN: Final = 128
PAGE_BYTES: Final = 256 * 1024
READS_AT_ONCE: Final = 32  # Or else each would wait for a commit.
SEARCH_STEPS: Final = 10  # What looking at a span costs, in the scheduler's steps.


class DueIndex:
    """For each span of entries it keeps only the earliest time, and then looks at them all."""

    def __init__(self, lane: Lane, on_page: Callable[[], None]) -> None:
        self._lane = lane
        self._on_page = on_page
        # Due, start and end. Nothing is known yet of what the lane already has.
        self._spans = [(0, 0, lane.next_seq)] if lane.count and lane.log.expiring else []
        self._returned_due = 0 if self._spans else NEVER
        self._open_due = NEVER
        self._open_start = 0
        self._most_spans = SPAN
        self._reads = 0
        self._is_filling = False
        self._found: list[Entry] = []  # Copies of paged entries that have expired.

    def add(self, entry: Entry) -> None:
        if self._open_due != NEVER and entry.seq >= self._open_start + SPAN:
            self._close_span(entry.seq)
        if self._open_due == NEVER:
            self._open_start = entry.seq
        self._open_due = min(self._open_due, entry.due)

    def add_returned(self, entry: Entry) -> None:
        self._returned_due = min(self._returned_due, entry.due)

    def next_due(self) -> int:
        """NEVER also while it waits for a page."""
        is_waiting = self._is_filling or self._reads >= READS_AT_ONCE
        if is_waiting or self._lane.log.damage or self._lane.count == 0:
            return NEVER
        spans_due = self._spans[0][0] if self._spans else NEVER
        return 0 if self._found else min(spans_due, self._open_due, self._returned_due)

    def take_expired(self, now: int, most: int) -> list[Entry]:
        """Remove some from the lane. Call it again while `next_due` has come."""
        if self._found:
            return self._take_found(most)
        if self._returned_due <= now:
            return self._take_returned(now, most)
        if self._open_due <= now:
            self._close_span(self._lane.next_seq)
        if not self._spans or self._spans[0][0] > now:
            return []
        return self._take_from_span(now, most)

    def _close_span(self, end: int) -> None:
        heappush(self._spans, (self._open_due, self._open_start, end))
        self._open_due = NEVER
        if len(self._spans) > self._most_spans:
            head = self._lane.head_seq()
            self._spans = [span for span in self._spans if span[2] > head]
            heapify(self._spans)
            self._most_spans = 2 * len(self._spans) + SPAN

    def _take_returned(self, now: int, most: int) -> list[Entry]:
        returned = self._lane.returned_entries()
        expired = [entry for entry in returned if entry.due <= now]
        taken = [entry for entry in expired if not entry.is_hollow][:most]
        if expired and not taken:
            self._is_filling = True
            self._lane.fill(expired, self._on_filled)
        elif len(taken) == len(expired):
            self._returned_due = _earliest(returned, now)
        self._lane.remove_returned(taken)
        return taken

    def _take_from_span(self, now: int, most: int) -> list[Entry]:
        lane = self._lane
        due, start, end = heappop(self._spans)
        resident = [entry for entry in lane.head_entries() if start <= entry.seq < end]
        resident = resident[: max(SPAN, most)]
        expired = [entry for entry in resident if entry.due <= now]
        if resident:
            reached = resident[-1].seq + 1
            self._note(due if len(expired) > most else _earliest(resident, now), start, reached)
            self._note(due, reached, end)
        elif lane.is_paged(end - 1):
            self._read(max(start, lane.paged_start()), end)
        if expired:
            lane.remove_from_head(expired[:most])
        return expired[:most]

    def _read(self, start: int, end: int) -> None:
        def receive(entries: list[Entry], reached: int) -> None:
            now = self._lane.budget.scheduler.clock.now()
            self._found += [entry for entry in entries if entry.due <= now]
            self._note(_earliest(entries, now), start, reached)
            self._note(0, reached, end)
            self._reads -= 1
            self._on_page()

        self._reads += 1
        self._lane.log.read(start, end, PAGE_BYTES, receive)

    def _on_filled(self) -> None:
        self._is_filling = False
        self._on_page()

    def _take_found(self, most: int) -> list[Entry]:
        taken: list[Entry] = []
        found, self._found = self._found[:most], self._found[most:]
        for copy in found:
            if not self._lane.is_paged(copy.seq):  # It has been paged in since.
                self._note(0, copy.seq, copy.seq + 1)
            elif not self._lane.log.is_settled(copy.seq):
                self._lane.remove_paged(copy)
                taken.append(copy)
        return taken

    def _note(self, due: int, start: int, end: int) -> None:
        if due != NEVER and start < end:
            heappush(self._spans, (due, start, end))


def _earliest(entries: list[Entry], now: int) -> int:
    return min([entry.due for entry in entries if entry.due > now], default=NEVER)
