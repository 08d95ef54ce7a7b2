"""Runs a broker that has its process to itself. An embedded one must do none of this."""

import asyncio
import gc
import logging
import os
import signal
import sys
from pathlib import Path

from leveret.config.model import Config
from leveret.core.base.errors import StartupError
from leveret.protocols.amqp.frames import IS_COMPILED
from leveret.server.allocator import return_freed_memory, reuse_large_blocks
from leveret.server.loop import new_loop
from leveret.server.polling import Poller
from leveret.server.server import Server
from leveret.version import VERSION

log = logging.getLogger("leveret")


_LEVELS = {"notice": "info", "none": "critical"}


def run(config: Config) -> bool:
    """Returns whether everything was stored by the end."""
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s [%(levelname)s] %(message)s")
    log.setLevel(logging.INFO)
    for warning in config.warnings:
        log.warning("%s", warning)
    # The store's thread waits this long for the GIL after each statement.
    sys.setswitchinterval(0.0005)
    # Messages form no cycles, so the collector need not walk through them so often.
    gc.set_threshold(100_000, 20, 100)
    reuse_large_blocks()
    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(_serve(config))


async def _serve(config: Config) -> bool:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    if config.pid_file:
        _write_pid(config.pid_file)
    _allow_many_sockets()
    server = Server(config)
    await server.start()
    if _usable_cores() > 1:  # With one, polling would only keep the client from running.
        server.watchers.append(Poller(lambda: server.storage.store.is_working()).note_activity)
    build = "compiled" if IS_COMPILED else "plain Python"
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
    # Only now, since tools wait for the line above whatever the level.
    log.setLevel(_LEVELS.get(config.log_level, config.log_level).upper())
    await server.web.load()
    gc.freeze()
    return_freed_memory()  # What recovery took.
    await stopping.wait()
    is_whole = await server.stop()
    log.info("stopped")
    return is_whole


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def _write_pid(path: Path) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(os.getpid()))
    except OSError as error:
        raise StartupError(f"cannot write {path}: {error.strerror}") from None


def _allow_many_sockets() -> None:
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
