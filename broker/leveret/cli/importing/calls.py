"""A management API for coroutines, through a few threads that each keep a connection."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import closing
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread
from typing import Any

from leveret.cli.api import Api

ANSWER_SECONDS = 120
THREADS = 8
# A broker or a proxy may be closing a connection that has rested for longer.
FRESH_SECONDS = 2

Request = Callable[[Api], Any]


class Calls:
    def __init__(self, way: list[Path] | str) -> None:
        self._requests: SimpleQueue[tuple[Request, Future[Any]] | None] = SimpleQueue()
        for _ in range(THREADS):
            api = Api(way, ANSWER_SECONDS, keeps_open=True)
            # Not an executor's threads, for which the exit would wait while a broker is silent.
            Thread(target=self._work, args=(api,), daemon=True).start()

    async def get(self, *path: str, **query: object) -> Any:
        return await self._call(lambda api: api.get(*path, **query))

    async def post(self, *path: str, body: object) -> Any:
        return await self._call(lambda api: api.send("POST", *path, body=body, warns=False))

    def close(self) -> None:
        for _ in range(THREADS):
            self._requests.put(None)

    async def _call(self, request: Request) -> Any:
        answer: Future[Any] = Future()
        self._requests.put((request, answer))
        return await asyncio.wrap_future(answer)

    def _work(self, api: Api) -> None:
        with closing(api):
            while job := self._next_job(api):
                request, answer = job
                if answer.set_running_or_notify_cancel():
                    try:
                        answer.set_result(request(api))
                    except Exception as error:
                        answer.set_exception(error)

    def _next_job(self, api: Api) -> tuple[Request, Future[Any]] | None:
        try:
            return self._requests.get(timeout=FRESH_SECONDS)
        except Empty:
            api.close()
            return self._requests.get()
