"""What can happen to a message, and where."""

from typing import Final

from mypy_extensions import mypyc_attr

from leveret.core.base.actor import Actor
from leveret.core.base.exits import RETENTION

# "queue", "stream" or "exchange", and a name. It outlives what it names.
Place = tuple[str, str]

# Besides these, each reason in `base/exits.py` for which a message leaves a queue is a kind.
PUBLISHED: Final = "published"
ROLLED_BACK: Final = "rolled_back"
ROUTED: Final = "routed"  # From one exchange to another.
UNROUTABLE: Final = "unroutable"
QUEUED: Final = "queued"
DELIVERED: Final = "delivered"
ACKED: Final = "acked"
REQUEUED: Final = "requeued"
DEAD_LETTERED: Final = "dead_lettered"
HELD_BACK: Final = "held_back"  # By a delay, or until a dead letter's target takes it.
RELEASED: Final = "released"
HANDED_OVER: Final = "handed_over"  # To a client, with no queue between.
DROPPED: Final = "dropped"
PUT_BACK: Final = "put_back"
REMOVED: Final = "removed"  # By an operator, who chose it.

IN_TRANSACTION: Final = "in a transaction"


def name_of(place: Place) -> str:
    return f"{place[0]} {place[1]!r}" if place[1] else "the default exchange"


@mypyc_attr(acyclic=True)
class Step:
    """All of an event but its message and time. Events that are alike share one."""

    __slots__ = (
        "actor",
        "block",
        "consumer",
        "detail",
        "has_notes",
        "index",
        "kind",
        "place",
        "scope",
    )

    def __init__(
        self, scope: int, kind: str, place: Place, detail: str, actor: Actor | None, consumer: str
    ) -> None:
        self.scope = scope  # Which vhost. One that is made again has another.
        self.kind = kind
        self.place = place
        self.detail = detail
        self.actor = actor
        self.consumer = consumer
        # The latest block of the ring that has it, and its number there.
        self.block = -1
        self.index = 0
        # Notes are short strings: an exchange and a routing key, or an offset.
        is_offset = place[0] == "stream" and kind in (QUEUED, RETENTION)
        self.has_notes = kind == PUBLISHED or is_offset

    def weight(self) -> int:
        actor = self.actor
        named = 0 if actor is None else len(actor.user) + len(actor.connection) + len(actor.label)
        return 400 + named + len(self.place[1]) + len(self.detail) + len(self.consumer)


class Event:
    __slots__ = ("ids", "notes", "number", "step", "time")

    def __init__(self, number: int, time: int, step: Step, ids: bytes, notes: list[str]) -> None:
        self.number = number
        self.time = time
        self.step = step
        self.ids = ids
        self.notes = notes
