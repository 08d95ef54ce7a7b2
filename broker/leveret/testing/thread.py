"""An event loop on a thread of its own, so that the host may block or run its own loop."""

import asyncio
import threading
from collections.abc import Coroutine
from typing import Any, TypeVar

from leveret.server.loop import new_loop

T = TypeVar("T")


class LoopThread:
    def __init__(self) -> None:
        self._loop = new_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="leveret", daemon=True)
        self._thread.start()

    def run(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
