"""Claims disk space for a file before it is written to. Only Linux has a call for that."""

import errno
import os
import shutil
import sys
from pathlib import Path

if sys.platform == "linux":
    import resource

UNLIMITED = 2**62
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def size_limit() -> int:
    """For each file that this process writes."""
    if sys.platform == "linux":
        limit = resource.getrlimit(resource.RLIMIT_FSIZE)[0]
        return UNLIMITED if limit == resource.RLIM_INFINITY else limit
    return UNLIMITED


class Allotment:
    def __init__(self, path: Path) -> None:
        self._path = path
        # Only where it is needed: on Windows it would keep SQLite from deleting its log.
        self._descriptor = os.open(path, os.O_RDWR) if sys.platform == "linux" else -1

    def close(self) -> None:
        """This also ends every lock that the process has on the file."""
        if sys.platform == "linux":
            os.close(self._descriptor)

    def size(self) -> int:
        return os.stat(self._descriptor if sys.platform == "linux" else self._path).st_size

    def disk_free(self) -> int:
        return shutil.disk_usage(self._path).free

    def claim(self, wanted: int) -> int:
        """Lengthen the file with zeros, if there is room. Returns how much of it can be written."""
        wanted, size = min(wanted, size_limit()), self.size()
        if wanted > size and sys.platform == "linux":
            try:
                os.posix_fallocate(self._descriptor, size, wanted - size)
            except OSError as error:
                if error.errno in _NO_ROOM:  # Any other means that the file system cannot claim.
                    os.ftruncate(self._descriptor, size)
                    wanted = size
        return min(max(wanted, size), size_limit())
