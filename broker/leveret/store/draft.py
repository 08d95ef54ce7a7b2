"""A file that takes its name only once it is whole and on the disk."""

import errno
import os
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Self

from leveret.store.errors import Unavailable


class Draft:
    def __init__(self, target: Path) -> None:
        self._target = target
        self.path = target.with_name(f"{target.name}.partial")
        self.path.unlink(missing_ok=True)  # What a kill has left.
        # Only for its owner, since it holds messages and the hashes of passwords.
        private = partial(os.open, mode=0o600)
        self._file = open(self.path, "xb", opener=private)  # noqa: SIM115
        self._identity = os.fstat(self._file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with suppress(OSError):
            self._file.close()
        if self._is_ours():
            self.path.unlink()

    def write(self, data: bytes, at: int | None = None) -> None:
        if at is not None:
            self._file.seek(at)
        self._file.write(data)
        self._file.flush()
        # Each time, since a broker's own fsync may have to wait for all that has piled up.
        os.fsync(self._file.fileno())

    def replace(self) -> None:
        self._finish()
        self.path.replace(self._target)
        self._sync_folder()

    def create(self) -> None:
        """Raises FileExistsError in place of replacing anything."""
        self._finish()
        try:
            os.link(self.path, self._target)
        except OSError:  # Not every file system has links.
            if os.path.lexists(self._target):
                raise FileExistsError(errno.EEXIST, "File exists", str(self._target)) from None
            self.path.rename(self._target)
        self.path.unlink(missing_ok=True)
        self._sync_folder()

    def require_ours(self) -> None:
        if not self._is_ours():
            raise Unavailable(f"another command is writing {self._target}")

    def _finish(self) -> None:
        self.require_ours()
        self._file.close()

    def _is_ours(self) -> bool:
        try:
            return os.path.samestat(self.path.stat(), self._identity)
        except OSError:
            return False

    def _sync_folder(self) -> None:
        if sys.platform != "win32":
            descriptor = os.open(self.path.parent, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)
