"""Reads one message's events out of the ring, and works out where they leave it."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Container, Iterator
from dataclasses import dataclass, field

from leveret.core.base import exits
from leveret.core.base.properties import split_ids
from leveret.core.base.text import short_string
from leveret.core.history import events
from leveret.core.history.events import Event, Place, Step
from leveret.core.history.history import History
from leveret.core.history.ring import EVERYONE, EventBlock

MAX_EVENTS = 1000
READY, UNACKED, WAITING = "ready", "unacked", "waiting"
_SWEEPS = {exits.PURGED, exits.DELETED, exits.RETENTION}
_LEAVE_READY = {
    events.DELIVERED, events.REMOVED, exits.CONSUMED, exits.MOVED, exits.EXPIRED, exits.MAXLEN,
    exits.DELIVERY_LIMIT,
}  # fmt: skip


@dataclass
class Copies:
    """The copies of a message in one place."""

    ready: int = 0
    waiting: int = 0
    deliveries: list[Step] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)  # In a stream.

    def apply(self, event: Event) -> None:
        """The ring may have forgotten how a copy came, so no count goes below zero."""
        step, kind = event.step, event.step.kind
        if step.place[0] == "stream":
            self.offsets += [int(event.notes[0])] if kind == events.QUEUED else []
            self.ready = len(self.offsets)
            return
        if kind in (events.ACKED, events.REQUEUED, exits.REJECTED) and self.deliveries:
            held = [each for each in self.deliveries if _is_same_holder(each, step)]
            self.deliveries.remove((held or self.deliveries)[0])
        elif kind == events.DELIVERED:
            self.deliveries.append(step)
        arrives, leaves = kind in (events.QUEUED, events.REQUEUED), kind in _LEAVE_READY
        self.ready = max(0, self.ready + arrives - leaves)
        self.waiting = max(0, self.waiting + (kind == events.HELD_BACK) - (kind == events.RELEASED))

    def sweep(self, event: Event) -> bool:
        """Returns whether that took any copy."""
        before, kind = self.count(), event.step.kind
        start = int(event.notes[0]) if kind == exits.RETENTION else None
        self.offsets = [each for each in self.offsets if start is not None and each >= start]
        self.ready = len(self.offsets)
        if kind == exits.DELETED:
            self.waiting, self.deliveries = 0, []
        return self.count() != before

    def count(self) -> int:
        return self.ready + self.waiting + len(self.deliveries)


def _is_same_holder(one: Step, other: Step) -> bool:
    return one.actor is other.actor and one.consumer == other.consumer


class Story:
    """Messages whose ids are all the same are told as copies of one."""

    def __init__(self, wanted: str, histories: list[History]) -> None:
        """The histories are those of one node."""
        self.events: list[Event] = []
        self.copies: dict[tuple[int, Place], dict[bytes, Copies]] = {}  # By scope, place and ids.
        self.is_cut = False
        self._wanted = wanted
        self._needle = short_string(wanted)
        self._first_events = {each.scope: each.first_event for each in histories}
        self._blocks = histories[0].ring.blocks() if histories else []

    def read(self) -> Iterator[None]:
        """Yields after each block."""
        found: list[Event] = []
        for block in reversed(self._blocks):
            if block.mentions(self._needle):
                found += self._uncleared(block.events(self._is_about_it))
            if len(found) > MAX_EVENTS:
                break
            yield None
        self.is_cut = len(found) > MAX_EVENTS
        found = sorted(found, key=_number_of)[-MAX_EVENTS:]
        places = {(each.step.scope, each.step.place) for each in found}
        start = bisect_right(self._blocks, found[0].number, key=_first_of) - 1 if found else None
        for block in [] if start is None else self._blocks[start:]:
            if block.mentions(EVERYONE):
                found += _sweeps(block, places)
            yield None
        self._tell(sorted(found, key=_number_of))

    def all_sweeps(self) -> Iterator[list[Event]]:
        """The purges and deletions in each block, from the latest block to the first."""

        def is_wanted(step: Step, ids: bytes) -> bool:
            return step.kind in (exits.PURGED, exits.DELETED) and step.scope in self._first_events

        for block in reversed(self._blocks):
            yield self._uncleared(block.events(is_wanted)) if block.mentions(EVERYONE) else []

    def is_uncommitted(self) -> bool:
        steps = [each.step for each in self.events if each.step.kind != events.ROUTED]
        return len(steps) > 0 and steps[-1].detail == events.IN_TRANSACTION

    def _is_about_it(self, step: Step, ids: bytes) -> bool:
        is_likely = self._needle in ids and step.scope in self._first_events
        return is_likely and step.kind not in _SWEEPS and self._wanted in split_ids(ids)

    def _uncleared(self, found: list[Event]) -> list[Event]:
        return [each for each in found if each.number >= self._first_events[each.step.scope]]

    def _tell(self, found: list[Event]) -> None:
        for event in found:
            copies = self.copies.setdefault(
                (event.step.scope, event.step.place), defaultdict(Copies)
            )
            if event.step.kind not in _SWEEPS:
                copies[event.ids].apply(event)
                self.events.append(event)
            else:
                swept = [ids for ids, some in copies.items() if some.sweep(event)]
                self.events += [
                    Event(event.number, event.time, event.step, ids, []) for ids in swept
                ]


def _sweeps(block: EventBlock, places: Container[tuple[int, Place]]) -> list[Event]:
    return block.events(
        lambda step, ids: step.kind in _SWEEPS and (step.scope, step.place) in places
    )


def _first_of(block: EventBlock) -> int:
    return block.first


def _number_of(event: Event) -> int:
    return event.number
