"""Runs a broker that has its process to itself. An embedded one must do none of this."""

import asyncio
import gc
import logging
import signal
import sys

from leveret.amqp import channel
from leveret.config.model import Config
from leveret.server.loop import new_loop
from leveret.server.server import Server
from leveret.version import VERSION

log = logging.getLogger("leveret")


def run(config: Config) -> None:
    logging.basicConfig(
        stream=sys.stdout, level=logging.INFO, format="%(asctime)s [%(levelname)s] %(message)s"
    )
    # The store's thread waits this long for the GIL after each statement.
    sys.setswitchinterval(0.0005)
    # Messages form no cycles, so the collector need not walk through them so often.
    gc.set_threshold(100_000, 20, 100)
    with asyncio.Runner(loop_factory=new_loop) as runner:
        runner.run(_serve(config))


async def _serve(config: Config) -> None:
    stopping, loop = asyncio.Event(), asyncio.get_running_loop()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: loop.call_soon_threadsafe(stopping.set))
    server = Server(config)
    await server.start()
    build = "plain Python" if str(channel.__file__).endswith(".py") else "compiled"
    log.info("Leveret %s (%s) on Python %s", VERSION, build, sys.version.split()[0])
    if config.data_dir:
        log.info("data is kept in %s", config.data_dir.resolve())
    else:
        log.warning("everything is kept in memory, and is lost when the broker stops")
    gc.freeze()
    log.info("Server startup complete")
    await stopping.wait()
    await server.stop()
    log.info("stopped")
