"""Decides which messages of an operator's move have somewhere to go, and counts the others."""

from collections import Counter

from leveret.core.queues.queue import Queue
from leveret.operations.entities import Json

MAX_CAUSES = 20
MAX_TARGETS_NAMED = 20


class Vacancies:
    """A queue that is full stays so for the whole move, so that no message overtakes another."""

    def __init__(self) -> None:
        self.full: set[Queue] = set()
        self._promised: dict[Queue, tuple[int, int]] = {}  # How many, and their bytes.
        self._taken: Counter[str] = Counter()
        self._skipped: Counter[str] = Counter()

    def claim(self, queue: Queue, size: int) -> bool:
        """If not, the message is counted as skipped."""
        if queue.deleted:
            self.skip(f"queue '{queue.name}' was deleted")
        elif queue not in self.full and self._has_room(queue, size):
            count, total = self._promised.get(queue, (0, 0))
            self._promised[queue] = count + 1, total + size
            self._taken[queue.name] += 1
            return True
        elif size > queue.settings.max_bytes:
            self.skip(f"it is larger than all that queue '{queue.name}' may hold")
        else:
            self.full.add(queue)
            self.skip(f"queue '{queue.name}' is full")
        return False

    def must_wait(self, queue: Queue, size: int) -> bool:
        """Whether it depends on what consumers take of those that are yet to be put."""
        is_open = queue in self._promised and queue not in self.full
        return is_open and len(queue.consumers) > 0 and not self._has_room(queue, size)

    def _has_room(self, queue: Queue, size: int) -> bool:
        return queue.has_room_for(size, *self._promised.get(queue, (0, 0)))

    def note_all_put(self) -> None:
        self._promised = {}

    def skip(self, cause: str) -> None:
        is_listed = cause in self._skipped or len(self._skipped) < MAX_CAUSES
        self._skipped[cause if is_listed else "other causes"] += 1

    def report(self) -> Json:
        return {
            "into": dict(self._taken.most_common(MAX_TARGETS_NAMED)),
            "skipped": self._skipped.total(),
            "skipped_because": dict(self._skipped),
        }
