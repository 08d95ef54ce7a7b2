"""What became of a published message, in every queue that it came to."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from itertools import takewhile
from typing import Literal

TOLD = 20

Outcome = Literal[
    "waiting", "delivered", "acked", "expired", "dead-lettered", "moved", "dropped", "unroutable",
    "delayed", "released", "stored", "sent",
]  # fmt: skip


@dataclass(frozen=True)
class Fate:
    """What became of a message in one queue, or in an exchange that delays it."""

    queue: str
    state: Outcome
    reason: str = ""
    to: tuple[str, ...] = ()
    deliveries: int = 0

    def __str__(self) -> str:
        text = f"{self.queue}: {self.state}" if self.queue else self.state
        text += f" to {', '.join(self.to)}" if self.to else ""
        return f"{text} ({self.reason})" if self.reason else text


class Stay:
    """A fate that may yet change."""

    __slots__ = (
        "deliveries", "held", "home", "is_durable", "journey", "key", "queue", "reason", "state",
        "to",
    )  # fmt: skip

    def __init__(self, journey: "Journey", queue: str, state: Outcome, reason: str) -> None:
        self.journey = journey
        self.queue = queue
        self.state = state
        self.reason = reason
        self.to: list[str] = []
        self.deliveries = 0
        self.is_durable = False
        self.held = 0  # The id of the entry. The collector cannot see a circle through a message.
        # Where it is found, for as long as the message is there.
        self.home = ""
        self.key: Hashable = None

    def fate(self) -> Fate:
        to = tuple(dict.fromkeys(self.to))
        return Fate(self.queue, self.state, self.reason, to, self.deliveries)


class Journey:
    __slots__ = ("deaths", "is_forgotten", "moved_to", "stays")

    def __init__(self) -> None:
        self.stays: list[Stay] = []
        self.deaths: dict[str, Stay] = {}  # The latest in each queue.
        self.moved_to: list[str] = []
        self.is_forgotten = False

    def fates(self) -> tuple[Fate, ...]:
        return tuple(stay.fate() for stay in self.stays)

    def __str__(self) -> str:
        earlier = [f"{len(self.stays) - TOLD} earlier"] if len(self.stays) > TOLD else []
        return "; ".join(earlier + [str(stay.fate()) for stay in self.stays[-TOLD:]]) or "forgotten"


class Register:
    """The stays that go on. A home is a label, which outlasts a restart."""

    def __init__(self) -> None:
        # Twins that share a key leave in their order.
        self._homes: dict[str, OrderedDict[Hashable, list[Stay]]] = {}

    def __contains__(self, home: str) -> bool:
        return home in self._homes

    def everywhere(self) -> list[Stay]:
        return [stay for home in self._homes for stay in self.stays_in(home)]

    def stays_in(
        self, home: str, wanted: Callable[[Hashable], bool] = lambda _: True
    ) -> list[Stay]:
        """Oldest first, for as long as their keys are `wanted`."""
        present = self._homes.get(home, OrderedDict())
        return [stay for key in takewhile(wanted, present) for stay in present[key]]

    def first(self, home: str, key: Hashable) -> Stay | None:
        present = self._homes.get(home)
        return present[key][0] if present and key in present else None

    def file(self, stay: Stay, home: str, key: Hashable) -> None:
        stay.home, stay.key = home, key
        self._homes.setdefault(home, OrderedDict()).setdefault(key, []).append(stay)

    def unfile(self, stay: Stay) -> None:
        if not stay.home:
            return
        present = self._homes[stay.home]
        present[stay.key].remove(stay)
        if not present[stay.key]:
            del present[stay.key]
        if not present:
            del self._homes[stay.home]
        stay.home = ""
