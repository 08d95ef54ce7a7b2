"""A broker inside the caller's process: its life, its addresses, and the way to its thread."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any, Self, TypeVar

from leveret.config.model import Config, Endpoint
from leveret.operations.controls import Controls
from leveret.server.server import Server
from leveret.testing.thread import LoopThread

HOST = "127.0.0.1"

T = TypeVar("T")


class Embedded:
    def __init__(
        self,
        *,
        data_dir: str | os.PathLike[str] | None = None,
        definitions: str | os.PathLike[str] | Mapping[str, Any] | None = None,
        port: int = 0,
    ) -> None:
        """`definitions` is in RabbitMQ's format: a JSON file, a folder of them, or a dict.

        `port` is AMQP's. With 0 a free one is picked, as it always is for the other protocols.
        """
        if type(port) is not int or not 0 <= port <= 65535:
            raise ValueError(f"port must be a whole number from 0 to 65535, not {port!r}")
        if not isinstance(definitions, str | os.PathLike | Mapping | None):
            raise TypeError(f"definitions are a dict or a path, not {type(definitions).__name__}")
        listeners = {"amqp": [Endpoint(port)]}
        listeners |= {name: [Endpoint(0)] for name in ("http", "resp", "stream", "mqtt", "stomp")}
        self._config = Config(HOST, listeners, farewell_seconds=0.005, embedded=True)
        self._config.data_dir = None if data_dir is None else Path(data_dir)
        if definitions is not None:
            self._config.definitions = [
                dict(definitions) if isinstance(definitions, Mapping) else Path(definitions)
            ]
        self._thread: LoopThread | None = None
        self._ports: dict[str, int] = {}
        self._is_down = False

    def start(self) -> Self:
        """Raises StartupError for bad definitions, or a port or folder that is in use."""
        if self._thread:
            raise RuntimeError("the broker is running already")
        thread = LoopThread()
        try:
            thread.submit(self._start()).result()
        except BaseException:
            thread.stop()
            raise
        self._thread, self._is_down = thread, False
        return self

    def stop(self) -> None:
        thread, self._thread = self._thread, None
        if thread:
            try:
                thread.submit(self._server.stop()).result()
            finally:
                thread.stop()
                del self._server, self._controls

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.start)

    async def __aexit__(self, *exception: object) -> None:
        await asyncio.to_thread(self.stop)

    @property
    def port(self) -> int:
        return self._port("amqp")

    @property
    def stream_port(self) -> int:
        """That of RabbitMQ's stream protocol."""
        return self._port("stream")

    @property
    def mqtt_port(self) -> int:
        return self._port("mqtt")

    @property
    def stomp_port(self) -> int:
        return self._port("stomp")

    @property
    def url(self) -> str:
        return f"amqp://guest:guest@{HOST}:{self.port}/%2F"

    @property
    def http_url(self) -> str:
        """The management API and page. Log in as guest, with the password guest."""
        return f"http://{HOST}:{self._port('http')}"

    @property
    def redis_url(self) -> str:
        return f"redis://{HOST}:{self._port('resp')}"

    def _go_away(self) -> None:
        thread = self._serving_thread()
        self._is_down = True
        thread.submit(self._server.go_away()).result()

    def _come_back(self) -> None:
        if self._thread and self._is_down:  # Or else it was stopped meanwhile.
            self._thread.submit(self._server.come_back()).result()
            self._is_down = False

    async def _start(self) -> None:
        self._server = server = Server(self._config, observed=True)
        await server.start()
        assert server.controls
        self._controls: Controls = server.controls
        self._ports = {protocol: server.port(protocol) for protocol in server.sockets}

    # From the caller's thread to the broker's.

    def _port(self, protocol: str) -> int:
        if not self._ports:
            raise RuntimeError("the broker has no port until it is started")
        return self._ports[protocol]

    def _submit(self, action: Callable[[], Awaitable[T]]) -> Future[T]:
        async def perform() -> T:
            await self._server.catch_up()
            result = await action()
            self._server.notify()
            await self._server.storage.caught_up()
            return result

        return self._serving_thread().submit(perform())

    def _serving_thread(self) -> LoopThread:
        if not self._thread:
            raise RuntimeError("the broker is not running")
        if self._is_down:
            raise RuntimeError("the broker is down: make this call after the `with down()` block")
        return self._thread

    def _do(self, action: Callable[[], T]) -> T:
        async def perform() -> T:
            return action()

        return self._submit(perform).result()
