"""A broker inside the caller's process."""

import asyncio
import os
from pathlib import Path
from typing import Self

from leveret.config.model import Config, Endpoint
from leveret.server.server import Server
from leveret.testing.thread import LoopThread


class Broker:
    """Runs on its own thread and on free ports, in memory unless it is given `data_dir`."""

    def __init__(self, *, data_dir: str | os.PathLike[str] | None = None) -> None:
        self._config = Config("127.0.0.1", {"amqp": [Endpoint(0)]})
        self._config.data_dir = None if data_dir is None else Path(data_dir)

    @property
    def url(self) -> str:
        return f"amqp://guest:guest@127.0.0.1:{self._port}/%2F"

    def __enter__(self) -> Self:
        self._thread = LoopThread()
        try:
            self._thread.run(self._start())
        except BaseException:
            self._thread.stop()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self._thread.run(self._server.stop())
        self._thread.stop()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.__exit__)

    async def _start(self) -> None:
        self._server = Server(self._config)
        await self._server.start()
        self._port = self._server.port("amqp")
