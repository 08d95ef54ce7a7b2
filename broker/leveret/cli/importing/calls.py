"""A management API for coroutines. Each call has a thread, and a connection that is used again."""

import asyncio
import time
from collections.abc import Callable
from concurrent.futures import Future
from pathlib import Path
from threading import Thread
from typing import Any

from leveret.cli.api import Api

ANSWER_SECONDS = 120
AT_ONCE = 8
# A broker or a proxy may be closing a connection that has rested for longer.
FRESH_SECONDS = 2


class Calls:
    def __init__(self, way: list[Path] | str) -> None:
        self._way = way
        self._resting: list[tuple[Api, float]] = []
        self._turns = asyncio.Semaphore(AT_ONCE)

    async def get(self, *path: str, **query: object) -> Any:
        return await self._call(lambda api: api.get(*path, **query))

    async def post(self, *path: str, body: object) -> Any:
        return await self._call(lambda api: api.send("POST", *path, body=body, warns=False))

    def close(self) -> None:
        while self._resting:
            self._resting.pop()[0].close()

    async def _call(self, request: Callable[[Api], Any]) -> Any:
        async with self._turns:
            if self._resting and time.monotonic() - self._resting[-1][1] > FRESH_SECONDS:
                self.close()
            api = self._resting.pop()[0] if self._resting else self._connect()
            answer: Future[Any] = Future()
            answer.set_running_or_notify_cancel()
            # Not an executor's thread, for which the exit would wait while a broker is silent.
            Thread(target=_fulfil, args=(answer, request, api), daemon=True).start()
            result = await asyncio.wrap_future(answer)
            self._resting.append((api, time.monotonic()))
            return result

    def _connect(self) -> Api:
        return Api(self._way, ANSWER_SECONDS, keeps_open=True)


def _fulfil(answer: Future[Any], request: Callable[[Api], Any], api: Api) -> None:
    try:
        answer.set_result(request(api))
    except Exception as error:
        answer.set_exception(error)
