"""Writes the log to the console on a thread of its own, so that a stalled reader stalls nothing."""

import logging
import os
import queue
import threading
import time
from contextlib import suppress

MAX_WAITING_LINES = 10_000
LAST_LINES_SECONDS = 2


class Console(logging.Handler):
    def __init__(self, descriptor: int) -> None:
        super().__init__()
        self._descriptor = descriptor
        self._lines: queue.Queue[str] = queue.Queue(MAX_WAITING_LINES)
        self._dropped = 0
        threading.Thread(target=self._write_forever, name="leveret-console", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        lines = [self.format(record)]
        if self._dropped:
            text = f"{self._dropped} lines of the log were dropped, since nobody read them"
            notice = logging.LogRecord(record.name, logging.WARNING, "", 0, text, None, None)
            lines.insert(0, self.format(notice))
        try:
            self._lines.put_nowait("\n".join(lines))
            self._dropped = 0
        except queue.Full:
            self._dropped += 1

    def flush(self) -> None:
        deadline = time.monotonic() + LAST_LINES_SECONDS
        while self._lines.unfinished_tasks and time.monotonic() < deadline:
            time.sleep(0.001)

    def _write_forever(self) -> None:
        while True:
            data = f"{self._lines.get()}\n".encode(errors="backslashreplace")
            # Not through sys.stdout, whose lock the exit would wait for.
            with suppress(OSError):
                while data:
                    data = data[os.write(self._descriptor, data) :]
            self._lines.task_done()
