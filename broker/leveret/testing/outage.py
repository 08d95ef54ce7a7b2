"""What `Broker.down` returns."""

from collections.abc import Callable


class Outage:
    """For `with` or `async with`."""

    def __init__(self, begin: Callable[[], None], end: Callable[[], None]) -> None:
        self._begin = begin
        self._end = end

    def __enter__(self) -> None:
        self._begin()

    def __exit__(self, *exception: object) -> None:
        self._end()

    async def __aenter__(self) -> None:
        # Not on another thread: a task that is cancelled meanwhile would leave the broker down.
        self._begin()

    async def __aexit__(self, *exception: object) -> None:
        self._end()
