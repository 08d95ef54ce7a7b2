"""Watches memory and disk, and raises the alarms that block publishers."""

import asyncio
import errno
import gc
import logging
import mmap
import os
import shutil
import sys
import time
from pathlib import Path, PurePosixPath

import psutil

from leveret.config.model import Config
from leveret.core.base.counters import Durations
from leveret.operations.host import Host
from leveret.server.allocator import return_freed_memory

CHECK_SECONDS = 0.1
QUIET_CHECKS = 600
# Of the watermark. Consumers that hoard are held back before they can block every publisher.
SHORT_SHARE = 0.75
# Collecting garbage during an alarm takes at most one part in this many of the time.
REST_AFTER_COLLECTING = 100
# By controller: where version 1 or 2 of cgroups is mounted, and the file that holds a limit.
CGROUPS = {
    "": ("sys/fs/cgroup", "memory.max"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes"),
}
_REAL_TIME = (time.perf_counter,)  # A test that freezes time does not look inside a tuple.

log = logging.getLogger("leveret")


def total_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of this process's cgroup and those above it."""
    limits = [int(psutil.virtual_memory().total)]
    for line in _text_of(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for mount, name in (CGROUPS[each] for each in controllers.split(",") if each in CGROUPS):
            # A container may see its path on the host, and only its own cgroup at the mount.
            own = PurePosixPath(path.lstrip("/"))
            stated = [_text_of(root / mount / each / name).strip() for each in (own, *own.parents)]
            limits += [int(text) for text in stated if text.isdigit()]
    return min(limits)


def _text_of(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""


class Resources:
    def __init__(self, host: Host, config: Config) -> None:
        self._host = host
        self._folder = config.data_dir
        self._statm: int | None = None
        self._out_of_descriptors = 0  # For how many more checks that goes unsaid.
        self._closed_when_collected = 0
        self._next_collection = 0.0
        self.total_memory = config.total_memory or total_memory()
        self.memory_limit = config.memory_watermark.of(self.total_memory)
        self.disk_limit = config.disk_free_limit.of(self.total_memory)
        self.loop_lag = Durations()
        self._handle: asyncio.Handle | None = None

    def memory_used(self) -> int:
        if self._statm is None:
            return int(psutil.Process().memory_info().rss)
        return int(os.pread(self._statm, 100, 0).split()[1]) * mmap.PAGESIZE

    def disk_free(self) -> int:
        return shutil.disk_usage(self._folder or ".").free

    def start(self) -> None:
        if sys.platform == "linux":  # Kept open, since the check must work with none to spare.
            self._statm = os.open("/proc/self/statm", os.O_RDONLY)
        self.check()

    def check(self) -> None:
        if self._handle:
            self._handle.cancel()
        due = _REAL_TIME[0]() + CHECK_SECONDS
        self._handle = asyncio.get_running_loop().call_later(CHECK_SECONDS, self._check_due, due)
        node = self._host.node
        if "memory" in node.alarms:
            self._collect_closed_connections()
        if node.short_of_memory:
            return_freed_memory()  # Or it would stay short after a drain.
        used = self.memory_used()
        node.vitals.note_memory(used, self.memory_limit, self.total_memory)
        node.set_short_of_memory(node.is_persistent and used > self.memory_limit * SHORT_SHARE)
        node.set_alarm("memory", "low on memory" if used > self.memory_limit else None)
        if self._folder and self._folder.exists():
            low_disk = self.disk_free() < self.disk_limit
            node.set_alarm("disk", "low on disk" if low_disk else None)
        self._check_descriptors()

    def _collect_closed_connections(self) -> None:
        """They are cycles, and with publishers blocked the collector may never run by itself."""
        (now,), closed = _REAL_TIME, self._host.node.churn["connection_closed"]
        if closed != self._closed_when_collected and (started := now()) >= self._next_collection:
            gc.collect()
            self._closed_when_collected = closed
            self._next_collection = now() + (now() - started) * REST_AFTER_COLLECTING

    def _check_due(self, due: float) -> None:
        self.loop_lag.add(max(0.0, _REAL_TIME[0]() - due))
        self.check()

    def _check_descriptors(self) -> None:
        self._out_of_descriptors -= 1
        try:
            os.close(os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            if error.errno in (errno.EMFILE, errno.ENFILE):
                if self._out_of_descriptors <= 0:
                    log.error("no file descriptor is left, so new connections are refused")
                self._out_of_descriptors = QUIET_CHECKS

    def stop(self) -> None:
        if self._handle:
            self._handle.cancel()
        if self._statm is not None:
            os.close(self._statm)
            self._statm = None
