"""Gathers one vhost's changes until the store takes them.

They normally go in one commit. They are kept on separate tracks for the sake of a full disk, where
acks, purges and deletions must get past the messages that do not fit.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Final, Protocol

from leveret.core.base.counters import EntryCounts
from leveret.core.log.batch import RESERVE_BYTES, Batch, Chunk, joined
from leveret.core.log.ticket import Ticket
from leveret.core.log.track import Track

# Publishers wait while this much is yet to be handed to the store.
MAX_UNWRITTEN: Final = 8 * 1024 * 1024
MAX_HEADROOM: Final = 64 * 1024 * 1024
# The removals from this many logs fit in a store's reserve.
LOGS_PER_REMOVAL: Final = 16
# Pages come in waves, so that a thousand readers neither fill memory nor hold up a commit.
WAVE_PAGES: Final = 256
WAVE_BYTES: Final = 4 * 1024 * 1024


class PageRequest:
    def __init__(
        self,
        log: int,
        start: int,
        max_bytes: int,
        weight: int,
        deliver: Callable[[list[Chunk]], None],
        fail: Callable[[str], None],
    ) -> None:
        self.log = log
        self.start = start
        self.max_bytes = max_bytes
        self.weight = weight  # In memory, once it is unpacked.
        self.deliver = deliver
        self.fail = fail


class Carrier(Protocol):
    """Takes a journal's commits to the store, one at a time."""

    def wake(self) -> None: ...


class Commit:
    """Batches to store in order. Its carrier then calls `stored`, or else `refused`."""

    def __init__(self, batches: list[Batch], tracks: list[Track]) -> None:
        self.batches = batches
        self.ticket = Ticket()
        self._tracks = tracks

    def stored(self) -> None:
        self.ticket.resolve(True)
        for ticket in [ticket for track in self._tracks for ticket in track.stored()]:
            ticket.resolve(True)

    def refused(self) -> None:
        """Only if it is certain that the store did not take the batch."""
        for track in self._tracks:
            track.refused()


class Journal:
    """A batch is sealed only between events, so all that one event changes is stored together."""

    def __init__(self, carrier: Carrier) -> None:
        self.topology = Track(self._announce)  # Users, queues, bindings, policies and the like.
        self.keys = Track(self._announce)
        self.messages = Track(self._announce)
        # It only has tickets: for acks and purges, which are among the changes to `messages`.
        self.removals = Track(self._announce)
        self.has_work = False
        self.failing = False
        self.unwritten = 0
        self.pages_awaited = 0
        self.entries = EntryCounts()  # A vhost puts its node's here.
        self.is_held = False  # An event waits for a page, and half of it must not be stored.
        self.is_spent = False  # Its vhost is deleted, so it is needed only until that is stored.
        self._carrier = carrier
        self._tracks = [self.topology, self.keys, self.messages, self.removals]
        self._requests: deque[PageRequest] = deque()
        self._knot: Ticket | None = None
        self._headroom = 0

    def entangle(self) -> Ticket:
        """This event's changes are on several tracks, and none may be stored without the rest."""
        ticket = self._knot = self.messages.ticket()
        return ticket

    def is_behind(self) -> bool:
        return self.unwritten > MAX_UNWRITTEN

    def pending(self) -> list[Ticket]:
        """Together they cover every change so far."""
        return [ticket for track in self._tracks if (ticket := track.latest()) is not None]

    def request_page(self, request: PageRequest) -> None:
        self._requests.append(request)
        self.pages_awaited += 1
        self._carrier.wake()

    def hold(self, is_held: bool) -> None:
        self.is_held = is_held
        self._carrier.wake()

    # For the carrier.

    def take_wave(self) -> list[PageRequest]:
        wave: list[PageRequest] = []
        weight = 0
        while self._requests and len(wave) < WAVE_PAGES and weight < WAVE_BYTES:
            wave.append(self._requests.popleft())
            weight += wave[-1].weight
        if self._requests:
            self._carrier.wake()
        return wave

    def put_back(self, requests: list[PageRequest]) -> None:
        if requests:
            self._requests.extendleft(reversed(requests))
            self._carrier.wake()

    def seal(self) -> Commit:
        """Every change so far, to be stored only if that leaves the store's reserve whole."""
        topology, keys, messages = self._seal_all()
        # A pop cannot get past a push, so there must be room for the pushes that are under way.
        headroom = min(4 * keys.size(), MAX_HEADROOM) if keys.chunks or keys.fields else 0
        self._headroom = max(headroom, self._headroom if self.failing else 0)
        whole = joined([topology, keys, messages], RESERVE_BYTES + self._headroom)
        return Commit([whole], self._tracks)

    def ways_out(self) -> Iterator[Commit]:
        """After a refusal, the parts that may use the reserve. Finish each before the next."""
        self.has_work = False
        yield self._seal_removals()
        for track in (self.topology, self.keys):
            ticket = track.latest()
            if self.is_held:
                return
            if ticket is not None and not (self._knot is not None and self._knot.is_pending()):
                yield Commit([joined([track.seal()], RESERVE_BYTES // 2)], [track])
                if not ticket.stored:
                    break  # Keys need their vhost to be stored.
        adds_messages = any(each.adds_messages() for each in self.messages.changed)
        if self.pending() and not (adds_messages or self.is_held):
            yield Commit([joined(list(self._seal_all()), RESERVE_BYTES // 2)], self._tracks)

    def abandon(self) -> None:
        """Nothing more will be stored."""
        for ticket in [ticket for track in self._tracks for ticket in track.abandon()]:
            ticket.resolve(False)

    def _seal_all(self) -> tuple[Batch, Batch, Batch]:
        self.removals.seal()
        parts = self.topology.seal(), self.keys.seal(), self.messages.seal()
        self.has_work, self.unwritten = False, 0
        return parts

    def _seal_removals(self) -> Commit:
        batches = [Batch()]
        commit = Commit(batches, [self.removals])
        for changed in self.messages.changed:
            if len(batches[-1].logs) == LOGS_PER_REMOVAL:
                batches.append(Batch())
            changed.add_removals_to(batches[-1], commit.ticket)
        if batches[-1].is_empty():
            batches.pop()
        self.removals.seal()
        return commit

    def _announce(self) -> None:
        if not self.has_work:
            self.has_work = True
            self._carrier.wake()
