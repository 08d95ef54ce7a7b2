"""One limit on all that a node keeps in memory and could read from its store again."""

from typing import Final

from leveret.core.base.scheduler import Scheduler, Task

LIMIT_BYTES: Final = 48 * 1024 * 1024
# A tenant that has just been used outlasts one round, and rounds are at least this far apart.
ROUND_MS: Final = 10
RETRY_MS: Final = 100

SMALLEST_PAGE_BYTES: Final = 2 * 1024
FIRST_PAGE_BYTES: Final = 8 * 1024
LARGEST_PAGE_BYTES: Final = 4 * 1024 * 1024


class Tenant:
    """Anything that holds messages in memory."""

    __slots__ = ("held", "is_fresh")

    def __init__(self) -> None:
        self.held = 0
        self.is_fresh = False  # It sets this when what it holds is of use.

    def give_way(self) -> None:
        """Let go of all that it can, and tell the budget. This is called only between events."""
        raise NotImplementedError


class Budget:
    """Once it is overdrawn it goes round its tenants, and those that lie idle give way."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.scheduler = scheduler
        self.limit = LIMIT_BYTES
        self.used = 0
        self.kept_waiting = 0  # How many messages have ever found their queue's consumers busy.
        self._tenants: dict[Tenant, None] = {}
        self._next_round = 0
        self._task = Task(scheduler, self._go_round)

    def has_room_for(self, size: int) -> bool:
        """It may be overdrawn by a quarter, while others give way."""
        return self.used + size <= self.limit + (self.limit >> 2)

    def charge(self, tenant: Tenant, size: int) -> None:
        if tenant.held == 0 and size:
            self._tenants[tenant] = None
        tenant.held += size
        self.used += size
        if self.used > self.limit:
            self._task.start_by(self._next_round)

    def refund(self, tenant: Tenant, size: int) -> None:
        tenant.held -= size
        self.used -= size
        if tenant.held == 0 and size:
            del self._tenants[tenant]

    def _go_round(self) -> None:
        """It needs no slicing, since all that it can free is about the size of the budget."""
        tenants, enough = self._tenants, self.limit - (self.limit >> 3)
        for tenant in list(tenants):
            if self.used <= enough:
                break
            if tenant not in tenants:  # It went along with another.
                continue
            tenants[tenant] = tenants.pop(tenant)
            if tenant.is_fresh:
                tenant.is_fresh = False
            else:
                tenant.give_way()
        now = self.scheduler.clock.now()
        self._next_round = now + ROUND_MS
        if self.used > self.limit:
            self._task.start_by(now + RETRY_MS)


class Prefetcher(Tenant):
    """Reads a log in order. Its pages grow while it uses them up, and shrink when it does not."""

    __slots__ = ("budget", "page_bytes")

    def __init__(self, budget: Budget) -> None:
        super().__init__()
        self.budget = budget
        self.page_bytes = FIRST_PAGE_BYTES

    def next_page_bytes(self) -> int:
        size = self.page_bytes
        if self.budget.used + size <= self.budget.limit:
            self.page_bytes = min(2 * size, LARGEST_PAGE_BYTES)
        else:
            self.page_bytes = max(size >> 1, SMALLEST_PAGE_BYTES)
        return size

    def note_wasted_page(self) -> None:
        self.page_bytes = max(self.page_bytes >> 2, SMALLEST_PAGE_BYTES)
