"""What a place to keep data must offer. A scope is a vhost's name, or the node's own."""

from leveret.core.log.batch import Batch, Chunk, Snapshot


class Backend:
    """Not thread-safe."""

    name: str  # For messages. It holds no password.
    blocks = True  # If so, it gets a thread of its own.
    # Whether a commit that raised may be there after all, even once a later one has succeeded.
    leaves_doubt = True

    def open(self) -> dict[str, Snapshot]:
        """The scopes that it now owns. Logs that were not to survive a restart are dropped."""
        raise NotImplementedError

    def commit(self, scope: str, batch: Batch) -> None:
        """Atomic, and durable when it returns."""
        raise NotImplementedError

    def read(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        """Chunks from the one that reaches `start`, until they add up to `max_bytes`."""
        raise NotImplementedError

    def tidy(self, idle: bool) -> bool:
        """Do one small step towards giving space back, and say whether more is left."""
        return False

    def end_overdue_call(self) -> None:
        """From another thread, while a call is slow: make it fail, if it is past its limit."""

    def close(self) -> None:
        pass

    def translate(self, error: Exception) -> Exception:
        """Turn a driver's errors into those of `errors.py`."""
        return error
