"""What a protocol keeps in a vhost, beside its exchanges and queues."""


class Annex:
    """It is made when a client or a stored record first needs it."""

    def is_idle(self) -> bool:
        """Whether no connected client is still to get or acknowledge anything of it."""
        raise NotImplementedError

    def pinned_bytes(self) -> int:
        """Of the messages that it must keep in memory, even with no client connected."""
        raise NotImplementedError

    def clear(self) -> None:
        """Forget its messages, as between tests."""
        raise NotImplementedError

    def destroy(self) -> None:
        """Remove all that it has stored."""
        raise NotImplementedError
