"""How much of their backlogs a broker's queues may hold in memory, between them."""

from typing import Final

POOL_BYTES: Final = 48 * 1024 * 1024


class Budget:
    def __init__(self, pool: int = POOL_BYTES) -> None:
        self.free = pool

    def borrow(self, size: int) -> bool:
        if size > self.free:
            return False
        self.free -= size
        return True

    def repay(self, size: int) -> None:
        self.free += size
