"""Watches memory and disk, and raises the alarms that block publishers."""

import asyncio
import shutil
from pathlib import Path

import psutil

from leveret.config.model import Config
from leveret.operations.host import Host
from leveret.server.allocator import return_freed_memory

CHECK_SECONDS = 0.1
CGROUP_LIMITS = (
    Path("/sys/fs/cgroup/memory.max"),
    Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"),
)


def total_memory() -> int:
    """The machine's memory, or the container's limit if that is lower."""
    stated = [path.read_text().strip() for path in CGROUP_LIMITS if path.is_file()]
    return min(
        [int(psutil.virtual_memory().total), *(int(text) for text in stated if text.isdigit())]
    )


class Resources:
    def __init__(self, host: Host, config: Config) -> None:
        self._host = host
        self._folder = config.data_dir
        self._process = psutil.Process()
        self.total_memory = config.total_memory or total_memory()
        self.memory_limit = config.memory_watermark.of(self.total_memory)
        self.disk_limit = config.disk_free_limit.of(self.total_memory)
        self._handle: asyncio.Handle | None = None

    def memory_used(self) -> int:
        return int(self._process.memory_info().rss)

    def disk_free(self) -> int:
        return shutil.disk_usage(self._folder or ".").free

    def check(self) -> None:
        self.stop()
        self._handle = asyncio.get_running_loop().call_later(CHECK_SECONDS, self.check)
        if "memory" in self._host.node.alarms:
            return_freed_memory()  # Or the alarm would stay on after a drain.
        low_memory = self.memory_used() > self.memory_limit
        self._host.node.set_alarm("memory", "low on memory" if low_memory else None)
        if self._folder and self._folder.exists():
            low_disk = self.disk_free() < self.disk_limit
            self._host.node.set_alarm("disk", "low on disk" if low_disk else None)

    def stop(self) -> None:
        if self._handle:
            self._handle.cancel()
