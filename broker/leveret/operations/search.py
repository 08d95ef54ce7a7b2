"""Finds the copies of a message, even those that are older than the history."""

from collections import Counter
from collections.abc import AsyncIterator
from typing import NamedTuple

from leveret.core.base.actor import Actor
from leveret.core.base.message import NEVER, Entry
from leveret.core.history.events import Place
from leveret.core.history.story import READY, UNACKED, WAITING
from leveret.core.queues.unacked import Delivery
from leveret.core.session import Session
from leveret.operations import peek
from leveret.operations.jobs import END
from leveret.operations.selection import Selection
from leveret.operations.slices import sliced
from leveret.operations.visible import may_see

UNROUTABLE = "unroutable"


class Spot(NamedTuple):
    session: Session
    place: Place
    state: str
    ids: bytes | None
    actor: Actor | None = None
    consumer: str = ""


class Search:
    """Looks at the messages themselves, in the smallest places first."""

    def __init__(self, wanted: str) -> None:
        self.found: Counter[Spot] = Counter()
        self.covered: set[tuple[Session, Place, str]] = set()
        self.missed = 0
        self._selection = Selection(wanted)

    async def run(self, sessions: list[Session], seconds: float) -> None:
        if not sessions:
            return
        clock = sessions[0].vhost.commons.clock
        deadline = clock.running() + seconds * 1000
        parts = [part for session in sessions async for part in self._parts_of(session)]
        for count, session, place, state in sorted(parts, key=lambda part: part[0]):
            seconds = (deadline - clock.running()) / 1000
            self.missed += count
            if seconds > 0:
                self.missed -= await self._look(session, place, state, seconds, count)

    async def _parts_of(self, session: Session) -> AsyncIterator[tuple[int, Session, Place, str]]:
        vhost = session.vhost
        for each in vhost.router.unroutable:
            place, key = ("exchange", each.message.address.exchange), each.message.address.key
            if self._selection.takes(each.message) and may_see(session, place, key):
                self.found[Spot(session, place, UNROUTABLE, each.message.properties.ids)] += 1
        async for holder in sliced(list(vhost.holders)):
            for delivery in holder.deliveries():
                if self._is_wanted(delivery):
                    tag = delivery.consumer.tag if delivery.consumer else ""
                    place, ids = delivery.queue.place, delivery.entry.ids
                    self.found[Spot(session, place, UNACKED, ids, holder.actor, tag)] += 1
        async for queue in sliced(list(vhost.queues.values())):
            if queue.total() and may_see(session, queue.place):
                self.covered.add((session, queue.place, UNACKED))
                for count, state in ((queue.ready, READY), (queue.dead, WAITING)):
                    if count:
                        yield count, session, queue.place, state
        for exchange in [each for each in vhost.exchanges.values() if each.delayed]:
            if exchange.delayed and may_see(session, exchange.place):
                yield exchange.delayed.count, session, exchange.place, WAITING

    def _is_wanted(self, delivery: Delivery) -> bool:
        is_own = not delivery.queue.deleted and delivery.queue.timeline() is None
        return is_own and self._selection.takes_ids(delivery.entry.ids)

    async def _look(
        self, session: Session, place: Place, state: str, seconds: float, count: int
    ) -> int:
        """Returns how many of `count` are accounted for."""

        def note(entry: Entry, position: int) -> None:
            found[Spot(session, place, state, entry.ids)] += 1

        vhost, (kind, name) = session.vhost, place
        found: Counter[Spot] = Counter()
        if kind != "exchange" and name in vhost.queues:
            source = peek.source_of(vhost, vhost.queues[name], state)
        elif kind == "exchange" and (exchange := vhost.exchanges.get(name)) and exchange.delayed:
            source = await peek.delayed_source(exchange.delayed)
        else:
            return count
        look = peek.Look(vhost, source, self._selection, note, 0, None, NEVER)
        await look.run(seconds)
        self.found += found
        if look.stopped == END:
            self.covered.add((session, place, state))
        return count if look.stopped == END else min(count, look.examined)
