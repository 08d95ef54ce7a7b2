"""Answers the control socket between `rabbitmqctl stop_app` and `start_app`."""

import asyncio
import os
import sqlite3
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web

from leveret.config.model import Config
from leveret.config.places import DATA_FILE
from leveret.management.replies import Refusal, bad_request, reply
from leveret.net import sockets
from leveret.operations.host import Wish
from leveret.server.boot import MARKER_FILE
from leveret.store.memory import MemoryBackend


class Standby:
    def __init__(
        self, config: Config, on_wish: Callable[[Wish], None], memory: MemoryBackend
    ) -> None:
        self.memory = memory  # With --in-memory, what the next start finds.
        self.failure: str | None = None  # Why the last start did not succeed.
        self._config = config
        self._on_wish = on_wish
        self._lock: sqlite3.Connection | None = None

    @asynccontextmanager
    async def answering(self) -> AsyncIterator[None]:
        loop, handler = asyncio.get_running_loop(), web.Server(self._answer, access_log=None)
        servers = [
            await loop.create_unix_server(handler, sock=control)
            for control in sockets.bind_control(self._config.control_dirs)
        ]
        self._hold_data()
        try:
            yield
        finally:
            self._let_go_of_data()
            for server in servers:
                server.close()
            handler.pre_shutdown()
            await handler.shutdown(1)

    async def _answer(self, request: web.BaseRequest) -> web.Response:
        name = self._config.node_name
        match request.method, request.path.removeprefix("/api/local/"):
            case "GET", "ping":
                facts = {"node": name, "pid": os.getpid(), "alarms": {}, "listeners": []}
                return reply(facts | {"running": False, "failure": self.failure})
            case "POST", "start_app":
                self.failure = None
                self._on_wish("start_app")
            case "POST", "stop":
                self._on_wish("stop")
            case "POST", "reset":
                return self._reset()
            case "POST", "stop_app":
                pass
            case _:
                reason = f"the application is stopped on {name}: run 'rabbitmqctl start_app'"
                return Refusal(503, "not_running", reason).response
        return web.Response(status=204)

    def _reset(self) -> web.Response:
        if self._config.store_url:
            reason = "a node of a cluster has no data of its own: PostgreSQL holds it for all"
            return bad_request(reason).response
        self.memory = MemoryBackend()
        if not self._hold_data():
            return Refusal(409, "in_use", "another broker has taken the data folder").response
        try:
            # The database goes before its log, which SQLite discards if it is found alone.
            for name in (MARKER_FILE, DATA_FILE, f"{DATA_FILE}-wal"):
                if self._config.data_dir:
                    (self._config.data_dir / name).unlink(missing_ok=True)
        except OSError as error:
            return Refusal(500, "internal_error", f"cannot delete the data: {error}").response
        self._let_go_of_data()
        self._hold_data()
        return web.Response(status=204)

    def _hold_data(self) -> bool:
        """With the lock that a running broker has, so that no other starts on the same folder."""
        if self._config.data_dir and self._lock is None:
            try:
                self._lock = sqlite3.connect(self._config.data_dir / DATA_FILE, timeout=0)
                self._lock.execute("PRAGMA locking_mode = EXCLUSIVE")
                self._lock.execute("BEGIN EXCLUSIVE")
            except sqlite3.Error as error:
                self._let_go_of_data()
                return error.sqlite_errorcode != sqlite3.SQLITE_BUSY
        return True

    def _let_go_of_data(self) -> None:
        if self._lock:
            self._lock.close()
        self._lock = None
