"""One broker with a memory watermark, two clients, and the gauges that watch its process."""

import contextlib
import re
import tempfile
import time
from pathlib import Path

import psutil

from conformance.bulk import Amqp, Bystander, Resp, declare
from conformance.process import BrokerProcess, api

MB = 1_000_000


class Stage:
    def __init__(self, folder):
        self.folder = folder
        self.broker = None
        self._running = contextlib.ExitStack()

    def start(self, *flags, watermark=300):
        """Returns the seconds until it served. It is on disk, unless the flags say otherwise."""
        self.stop()
        config = self.folder / "rabbitmq.conf"
        config.write_text(f"vm_memory_high_watermark.absolute = {watermark}MB\n")
        if not {"--in-memory", "--store"} & set(flags):
            flags += ("--data-dir", self.folder / "data")
        started = time.perf_counter()
        broker = BrokerProcess("--config", config, "--redis-port", 0, *flags)
        seconds = time.perf_counter() - started
        self.broker = self._running.enter_context(broker)
        if "(plain Python)" in broker.log:
            raise SystemExit("Leveret is not installed compiled: see docs/development.md")
        self.process = psutil.Process(broker.process.pid)
        self.amqp, self.redis = self.connect(), self.connect(Resp, "resp")
        self.api("overview")
        return seconds

    def stop(self):
        self._running.close()
        if self.broker and (errors := re.findall(r".*Traceback.*|.*CRITICAL.*", self.broker.log)):
            raise SystemExit(f"the broker logged {errors[0]!r}:\n{self.broker.log[-3000:]}")

    def connect(self, kind=Amqp, protocol="amqp"):
        return self._running.enter_context(kind(self.broker.ports[protocol]))

    def api(self, path, body=None, method=None):
        return api(self.broker, path, body, method)

    def repeat(self, client, request, times):
        """In portions, and until all of it is stored."""
        portion = max(1, 16 * MB // len(request))
        for done in range(0, times, portion):
            client.do(request * min(portion, times - done))
        self.await_store()

    def await_store(self):
        self.amqp.do(declare(f"stored-{time.monotonic_ns()}"))

    # Gauges.

    def cpu(self):
        """Seconds, of all its threads."""
        return sum(self.process.cpu_times()[:2])

    def memory(self):
        return self.process.memory_info().rss / MB

    def peak_memory(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / MB

    def disk(self):
        return sum(file.stat().st_blocks for file in (self.folder / "data").iterdir()) * 512 / MB

    def written(self):
        return self.process.io_counters().write_chars / MB

    def bystander(self):
        """Its `longest` is the stall: the most processor time that one round trip waited for."""
        return Bystander(self.broker.port, self.cpu)


def wait_until(is_done, seconds=120):
    deadline = time.monotonic() + seconds
    while not is_done():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


@contextlib.contextmanager
def new_stage(*flags, **options):
    with tempfile.TemporaryDirectory() as folder:
        stage = Stage(Path(folder))
        try:
            stage.start(*flags, **options)
            yield stage
        finally:
            stage.stop()
