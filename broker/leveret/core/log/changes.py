"""What has happened to a log since the store last took its changes."""

from collections.abc import Callable

from leveret.core.base.message import Entry
from leveret.core.log.batch import Record
from leveret.core.log.ticket import Ticket


class Changes:
    __slots__ = (
        "appended", "held_up", "index", "removal", "removed", "removed_runs", "returned", "tied",
    )  # fmt: skip

    def __init__(self) -> None:
        self.appended: list[Entry] = []
        self.removed: list[int] = []
        self.removed_runs: list[tuple[int, int]] = []
        self.returned: list[Entry] = []
        self.index: dict[str, Callable[[], Record] | None] = {}  # The records of its parts.
        # The removed entries that live on elsewhere, with the sizes of their bodies.
        self.tied: dict[int, int] = {}
        self.held_up = False  # By a full store.
        # On a full store, the commit that took all its removals, except those still in `removed`.
        self.removal: Ticket | None = None

    def absorb(self, later: "Changes") -> None:
        self.appended += later.appended
        self.removed += later.removed
        self.removed_runs += later.removed_runs
        self.returned += later.returned
        self.index.update(later.index)
        self.tied.update(later.tied)
        self.removal = None

    def has_removals(self) -> bool:
        return len(self.removed) + len(self.removed_runs) > 0

    def removals_are_stored(self) -> bool:
        return self.removal is not None and self.removal.stored and len(self.removed) == 0
