"""What the broker needs of a store. A scope is a vhost's name, or the node's own."""

from typing import Protocol

from leveret.core.batch import Batch, Chunk, Snapshot


class Unavailable(Exception):
    """The store cannot do this now. A commit may or may not have happened."""


class Damaged(Exception):
    """Stored data is not what was written."""


class Store(Protocol):
    async def open(self) -> dict[str, Snapshot]:
        """Take sole ownership, or raise StartupError. Returns each scope's snapshot."""

    async def commit(self, scope: str, batch: Batch) -> None:
        """Atomic, in order, and on disk when it returns."""

    async def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        """Chunks from the one that reaches `start`, until they add up to `max_bytes`."""

    def read_now(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        """The same, blocking the event loop."""

    async def close(self) -> None: ...
