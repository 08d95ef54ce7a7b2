"""Tells at a start whether the last stop was clean, by a file that only a clean stop removes."""

import logging
from contextlib import suppress
from datetime import datetime
from pathlib import Path

RUNNING_FILE = "running"

log = logging.getLogger("leveret")


class RunningMark:
    def __init__(self, data_dir: Path | None) -> None:
        self._path = data_dir and data_dir / RUNNING_FILE
        self._is_ours = False

    def set(self) -> None:
        """Call once the store is open, since its lock keeps out any other broker."""
        if self._path is None or self._is_ours:
            return
        self._is_ours = True
        with suppress(OSError):
            started = datetime.fromtimestamp(self._path.stat().st_mtime).astimezone()
            log.warning(
                "the broker that started at %s did not stop cleanly: "
                "confirmed messages are kept, and unacked ones will be delivered again",
                started.isoformat(" ", "seconds"),
            )
        with suppress(OSError):  # A full disk must not cost the start.
            self._path.touch()

    def clear(self) -> None:
        if self._path and self._is_ours:
            with suppress(OSError):
                self._path.unlink()
