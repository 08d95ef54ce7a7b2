"""The store's thread. An executor's futures and locks take longer than a small commit's SQL."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
Call = tuple[Callable[[], Any], "asyncio.Future[Any]"]


class StoreThread:
    def __init__(self) -> None:
        self._calls: SimpleQueue[Call | None] = SimpleQueue()
        self._thread: Thread | None = None
        self._is_stopped = False

    def run(
        self, loop: asyncio.AbstractEventLoop, function: Callable[[], T]
    ) -> "asyncio.Future[T]":
        if self._is_stopped:
            raise RuntimeError("the store is closed")
        if self._thread is None:
            self._thread = Thread(target=self._work, name="leveret-store", daemon=True)
            self._thread.start()
        future: asyncio.Future[T] = loop.create_future()
        self._calls.put((function, future))
        return future

    def stop(self) -> None:
        self._is_stopped = True
        self._calls.put(None)
        if self._thread is not None:
            self._thread.join()

    def _work(self) -> None:
        while _perform(self._calls.get()):
            pass


def _perform(call: Call | None) -> bool:
    """A function of its own, so that an idle thread holds on to no batch."""
    if call is None:
        return False
    function, future = call
    if not future.cancelled():
        try:
            outcome = future.set_result, function()
        except Exception as error:
            outcome = future.set_exception, error
        with suppress(RuntimeError):  # The loop has been closed.
            future.get_loop().call_soon_threadsafe(_settle, future, *outcome)
    return True


def _settle(future: "asyncio.Future[Any]", setter: Callable[[Any], None], value: object) -> None:
    if not future.cancelled():
        setter(value)
