"""Runs a broker that has its process to itself. An embedded one must do none of this."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from leveret.config.model import Config, Endpoint
from leveret.core.base.errors import StartupError
from leveret.operations.host import Wish
from leveret.protocols.amqp.frames import IS_COMPILED
from leveret.server.allocator import return_freed_memory, reuse_large_blocks
from leveret.server.logs import Outputs
from leveret.server.loop import new_loop
from leveret.server.polling import Poller
from leveret.server.server import Server
from leveret.store.memory import MemoryBackend
from leveret.version import VERSION

log = logging.getLogger("leveret")


def run(configure: Callable[[], Config]) -> bool:
    """Returns whether everything was stored by the end."""
    config = configure()
    outputs = Outputs(config)
    # The store's thread waits this long for the GIL after each statement.
    sys.setswitchinterval(0.0005)
    # Messages form no cycles, so the collector need not walk through them so often. Closed
    # connections do, and one that has lived long is freed only when the oldest generation is.
    gc.set_threshold(100_000, 4, 4)
    reuse_large_blocks()
    # aiohttp would load the C++ library, for a few lists that it fills once.
    os.environ.setdefault("FROZENLIST_NO_EXTENSIONS", "1")
    _allow_many_sockets()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(_Process(config, configure, outputs).live())


class _Process:
    def __init__(self, config: Config, configure: Callable[[], Config], outputs: Outputs) -> None:
        self._configure = configure
        self._config = config
        self._outputs = outputs
        self._wishes: asyncio.Queue[Wish] = asyncio.Queue()
        self._memory = MemoryBackend()
        self._server: Server | None = None
        self._picked: dict[str, list[Endpoint]] = {}

    async def live(self) -> bool:
        self._handle_signals()
        await self._start()
        while self._server:
            while (wish := await self._wishes.get()) == "start_app":
                pass
            is_whole = await self._stop(self._server)
            if wish == "stop_app":
                await self._stand_by()
        if self._config.pid_file:
            with suppress(OSError):
                self._config.pid_file.unlink()
        return is_whole

    def _handle_signals(self) -> None:
        soon = asyncio.get_running_loop().call_soon_threadsafe
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: soon(self._wishes.put_nowait, "stop"))
        if sys.platform != "win32":
            signal.signal(signal.SIGHUP, lambda *_: soon(self._refresh_certificates))

    def _refresh_certificates(self) -> None:
        for tls in self._server.tls.values() if self._server else ():
            tls.refresh()

    async def _start(self) -> None:
        for warning in self._config.warnings:
            log.warning("%s", warning)
        server = Server(self._config, memory=self._memory)
        server.on_wish = self._wishes.put_nowait
        server.on_log_level = self._outputs.set_level
        with self._outputs.starting(server):
            await server.start()
            if self._config.pid_file:  # Only now, or a second start would overwrite the first's.
                _write_pid(self._config.pid_file)
            _announce(server)
        self._server, self._picked = server, server.listeners.picked
        if _usable_cores() > 1:  # With one, polling would only keep the client from running.
            server.watchers.append(Poller(lambda: server.storage.store.is_working()).note_activity)
        await server.web.load()
        gc.freeze()
        return_freed_memory()  # What recovery took.

    async def _stop(self, server: Server) -> bool:
        self._server = None
        self._outputs.leave_exchange()
        is_whole = await server.stop()
        log.info("stopped")
        return is_whole

    async def _stand_by(self) -> None:
        """Until a start succeeds, or the process is to end."""
        from leveret.server.standby import Standby

        gc.unfreeze()
        gc.collect()
        standby = Standby(self._config, self._wishes.put_nowait, self._memory)
        while self._server is None:
            async with standby.answering():
                wish = await self._wishes.get()
            if wish == "stop":
                return
            self._memory = standby.memory
            try:
                if wish == "start_app":
                    self._reconfigure()
                    await self._start()
            except StartupError as error:
                standby.failure = str(error)
                log.error("%s", error)

    def _reconfigure(self) -> None:
        """The files are read again. The data, the log and the free ports stay where they are."""
        old, new = self._config, self._configure()
        new.data_dir, new.control_dirs, new.logs = old.data_dir, old.control_dirs, old.logs
        for protocol, endpoints in new.listeners.items():
            if all(each.port == 0 for each in endpoints):
                endpoints[:] = self._picked.get(protocol, endpoints) if endpoints else []
        self._config = new


def _announce(server: Server) -> None:
    config, build = server.config, "compiled" if IS_COMPILED else "plain Python"
    log.info("Leveret %s (%s) on Python %s", VERSION, build, sys.version.split()[0])
    if config.data_dir:
        log.info("data is kept in %s", config.data_dir.resolve())
    elif config.store_url:
        log.info("data is kept in PostgreSQL; this node is %s", server.node.name)
    else:
        log.warning("everything is kept in memory, and is lost when the broker stops")
    log.info("config file(s) : %s", ", ".join(map(str, config.files)) or "(none)")
    if config.test_controls:
        log.warning("test controls are on: administrators can move the clock and cause faults")
    log.info("Server startup complete")


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _write_pid(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(os.getpid()))
    except OSError as error:
        log.warning("cannot write %s: %s", path, error.strerror)


def _allow_many_sockets() -> None:
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS says that there is no hard limit, and refuses what is past one of its own.
        wanted = 2**20 if hard == resource.RLIM_INFINITY else hard
        while wanted > soft != resource.RLIM_INFINITY:
            try:
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return
            except (ValueError, OSError):
                wanted = wanted * 7 // 8
