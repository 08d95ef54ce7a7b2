"""One vhost's part of the node's history."""

from collections import Counter
from typing import Final

from leveret.core.base.actor import Actor
from leveret.core.base.clock import Clock
from leveret.core.base.exits import DELIVERY_LIMIT, EXPIRED, MAXLEN, NO_ROUTE, REJECTED
from leveret.core.base.summed import SummedLog
from leveret.core.history.dropped import Casualty, Dropped
from leveret.core.history.events import DROPPED, Place, Step, name_of
from leveret.core.history.ring import EVERYONE, Ring

FATES: Final = {
    REJECTED: "was rejected",
    EXPIRED: "expired",
    MAXLEN: "overflowed",
    DELIVERY_LIMIT: "passed its delivery limit",
    NO_ROUTE: "was delayed",
}


class Archive:
    """What the vhosts of a node share."""

    def __init__(self, clock: Clock, history_size: int, dropped_size: int) -> None:
        self.clock = clock
        self.ring = Ring(history_size)
        self.dropped = Dropped(dropped_size)
        self.drops: Counter[str] = Counter()  # By reason, whether or not they are still kept.
        self.log = SummedLog(clock, "dropped messages")

    def fit_into(self, size: int) -> None:
        self.ring.limit = min(self.ring.limit, size)
        self.dropped.limit = min(self.dropped.limit, size)


class History:
    def __init__(self, archive: Archive, vhost_name: str) -> None:
        self.ring = archive.ring
        self.dropped = archive.dropped
        self.scope = self.ring.new_scope()
        self.first_event = self.ring.count  # Those before it have been cleared.
        self._archive = archive
        self._clock = archive.clock
        self._vhost_name = vhost_name
        self._start = self._clock.now()

    def since(self) -> int:
        """It has every event after this time."""
        return max(self._start, self.ring.forgotten_until)

    def clear(self) -> None:
        self.dropped.forget(self.scope)
        self.first_event, self._start = self.ring.count, self._clock.now()

    def step(
        self,
        kind: str,
        place: Place,
        detail: str = "",
        actor: Actor | None = None,
        consumer: str = "",
    ) -> Step:
        """The message path keeps its steps, and gives them to the ring itself."""
        return self.ring.step(self.scope, kind, place, detail, actor, consumer)

    def note(
        self,
        kind: str,
        place: Place,
        ids: bytes | None,
        detail: str = "",
        actor: Actor | None = None,
        consumer: str = "",
    ) -> None:
        if ids is not None and self.ring.limit:
            self.ring.add(self.step(kind, place, detail, actor, consumer), ids, self._clock.now())

    def sweep(
        self, kind: str, place: Place, actor: Actor | None, notes: bytes | None = None
    ) -> None:
        """Many messages have left at once, unread."""
        self.ring.add(self.step(kind, place, "", actor), EVERYONE, self._clock.now(), notes)

    def drop(self, casualty: Casualty, cause: str) -> None:
        """It is gone, or that copy of it is. `cause` says why it got no further."""
        place, reason = casualty.place, casualty.reason
        self.note(DROPPED, place, casualty.message.properties.ids, cause)
        self._archive.drops[reason] += 1
        self._archive.log.warn(
            f"dropped a message that {FATES[reason]} in {name_of(place)} "
            f"in vhost {self._vhost_name!r}: {cause}"
        )
        kept = Casualty(place, casualty.message, reason)  # It may have had several targets.
        kept.cause, kept.time = cause, self._clock.now()
        self.dropped.keep(self.scope, kept)
