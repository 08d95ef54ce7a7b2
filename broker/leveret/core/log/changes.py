"""What has happened to a log since the store last took its changes."""

from leveret.core.base.message import Entry
from leveret.core.log.batch import Record


class Indexed:
    """A part of a log that has a record of its own."""

    def record(self) -> Record:
        raise NotImplementedError


class Changes:
    __slots__ = ("appended", "index", "refused", "removed", "removed_runs", "returned", "tied")

    def __init__(self) -> None:
        self.appended: list[Entry] = []
        self.removed: list[int] = []
        self.removed_runs: list[tuple[int, int]] = []
        self.returned: list[Entry] = []
        self.index: dict[str, Indexed | None] = {}
        # The removed entries that live on elsewhere, with the sizes of their bodies.
        self.tied: dict[int, int] = {}
        self.refused = False

    def absorb(self, later: "Changes") -> None:
        self.appended += later.appended
        self.removed += later.removed
        self.removed_runs += later.removed_runs
        self.returned += later.returned
        self.index.update(later.index)
        self.tied.update(later.tied)

    def has_removals(self) -> bool:
        return len(self.removed) + len(self.removed_runs) > 0
