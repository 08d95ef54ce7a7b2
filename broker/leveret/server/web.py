"""Loads the management API when it is first needed: aiohttp takes longer to import than the rest
of the broker takes to start."""

import asyncio
import importlib
from typing import TYPE_CHECKING, cast

from leveret.operations.host import Host

if TYPE_CHECKING:
    from leveret.management.app import Dispatch, Management


class Web:
    def __init__(self, host: Host) -> None:
        self._host = host
        self.dispatch: Dispatch | None = None
        self._loading: asyncio.Task[Management] | None = None

    def load(self) -> "asyncio.Task[Management]":
        if self._loading is None:
            self._loading = asyncio.create_task(self._load())
        return self._loading

    async def _load(self) -> "Management":
        module = await asyncio.to_thread(importlib.import_module, "leveret.management.app")
        management: Management = module.Management(self._host, self.dispatch)
        await management.start()
        return management

    def accept(self, protocol: str) -> asyncio.BaseProtocol:
        loading = self.load()
        return loading.result().accept(protocol) if loading.done() else _Waiting(self, protocol)

    async def stop(self) -> None:
        if self._loading:
            await (await self._loading).stop()


class _Waiting(asyncio.Protocol):
    """Holds a connection that came before the API was loaded, and then hands it over."""

    def __init__(self, web: Web, protocol: str) -> None:
        self._web = web
        self._protocol = protocol
        self._received = b""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast("asyncio.Transport", transport)
        self._web.load().add_done_callback(self._hand_over)

    def data_received(self, data: bytes) -> None:
        self._received += data
        self._transport.pause_reading()

    def _hand_over(self, loading: "asyncio.Task[Management]") -> None:
        if not self._transport.is_closing():
            handler = loading.result().accept(self._protocol)
            self._transport.set_protocol(handler)
            handler.connection_made(self._transport)
            self._transport.resume_reading()
            if self._received:
                handler.data_received(self._received)
