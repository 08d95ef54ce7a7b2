"""The file that holds a backup: a header, the data file, and a SHA-256 of both."""

import hashlib
import os
import shutil
import sqlite3
import struct
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from leveret.config.places import DATA_FILE
from leveret.core.base.errors import StartupError
from leveret.store.draft import Draft
from leveret.store.errors import Damaged, Unavailable
from leveret.store.sqlite import APPLICATION_ID
from leveret.store.still import Still
from leveret.store.tables import check_version

IN_POSTGRES = "a cluster keeps its data in PostgreSQL: back that up, with pg_dump"
IN_MEMORY = (
    "a broker with --in-memory has no data to back up: "
    "'leveret definitions export' saves all but its messages"
)
MAGIC = b"Leveret backup\r\n"
LAYOUT = 1
HEADER = struct.Struct(f">{len(MAGIC)}sIIQ")  # Then the layout, the time in seconds, and the size.
DIGEST_BYTES = 32
PART_BYTES = 8 * 1024 * 1024

Report = Callable[[int, int], None]  # Gets the bytes so far, and the total.


class Original(NamedTuple):
    """What a backup is made of."""

    size: int
    parts: Iterable[bytes]
    keep_free: int = 0  # On the disk that it is going to.


@contextmanager
def at_rest(folder: Path) -> Iterator[Original]:
    """A stopped broker's data, which is not upgraded. No broker can start on it meanwhile."""
    path = folder / DATA_FILE
    with path.open("rb", buffering=0) as file, ExitStack() as opened:
        try:
            database = opened.enter_context(closing(sqlite3.connect(path, timeout=0)))
            database.execute("PRAGMA locking_mode = EXCLUSIVE")
            database.executescript("BEGIN EXCLUSIVE; COMMIT")
            _check_kind(database, path)
            database.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()  # After a crash.
            still = Still(path, file, database.execute("PRAGMA page_count").fetchone()[0])
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise Unavailable(
                    f"{folder} is in use, but no broker answers on a control socket there"
                ) from None
            raise Unavailable(f"cannot read {path}: {error}") from None
        yield Original(still.size, iter(still.read, b""))


def require_replaceable(file: Path) -> None:
    """A slip of the keyboard must not cost any other file, least of all the data file."""
    if file.exists() and not (file.is_file() and _start_of(file) in (b"", MAGIC)):
        raise Unavailable(f"{file} exists and is not a backup, so it is left alone")


def write_backup(original: Original, file: Path, report: Report) -> None:
    """Raises Unavailable or OSError, and then `file` is as it was."""
    _require_room(file.parent, original.size, original.keep_free)
    header = HEADER.pack(MAGIC, LAYOUT, int(time.time()), original.size)
    digest, copied = hashlib.sha256(header), 0
    with Draft(file) as draft:
        draft.write(bytes(HEADER.size))
        for part in original.parts:
            digest.update(part)
            draft.write(part)
            report(copied := copied + len(part), original.size)
        if copied != original.size:
            raise Unavailable("the broker broke off. If it still runs, its log says why")
        draft.write(digest.digest())
        draft.write(header, at=0)  # Last, so that a part of a backup never looks like one.
        draft.replace()


def restore_backup(file: Path, folder: Path, report: Report) -> int:
    """Returns when it was taken. Raises Damaged, StartupError, Unavailable or OSError."""
    # A log that is left over would be played into the restored file.
    for name in (DATA_FILE, f"{DATA_FILE}-wal"):
        if os.path.lexists(folder / name):
            raise Unavailable(f"{folder} already holds {name}: move it away, or use a new folder")
    with file.open("rb") as source:
        header = source.read(HEADER.size)
        taken_at, size = _parse(header, file)
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with Draft(folder / DATA_FILE) as draft:
            _require_room(folder, size, 0)
            digest, copied = hashlib.sha256(header), 0
            for part in _parts(source, size):
                digest.update(part)
                draft.write(part)
                report(copied := copied + len(part), size)
            if source.read(DIGEST_BYTES + 1) != digest.digest():
                raise Damaged(f"{file} is damaged: it fails its checksum")
            try:
                _check_database(draft.path, file)
            finally:
                draft.require_ours()  # Or it has judged another command's half-written file.
            owner = folder.stat()
            if sys.platform != "win32" and os.geteuid() == 0 != owner.st_uid:
                os.chown(draft.path, owner.st_uid, owner.st_gid)  # Or its broker could not open it.
            draft.create()
    return taken_at


def _parse(header: bytes, file: Path) -> tuple[int, int]:
    if not header.startswith(MAGIC):
        raise Damaged(f"{file} is not a finished backup of Leveret's")
    _, layout, taken_at, size = HEADER.unpack(header.ljust(HEADER.size, b"\0"))
    if layout > LAYOUT:
        raise Damaged(f"{file} is damaged, or was written by a newer Leveret: use that one")
    has, whole = file.stat().st_size, HEADER.size + size + DIGEST_BYTES
    if has < whole and file.is_file():
        raise Damaged(f"{file} is cut off: it has {has:,} bytes of {whole:,}")
    return taken_at, size


def _parts(source: IO[bytes], size: int) -> Iterator[bytes]:
    while part := source.read(min(size, PART_BYTES)):
        size -= len(part)
        yield part


def _check_database(path: Path, file: Path) -> None:
    try:
        # As immutable, it gets no log beside it.
        uri = f"{path.absolute().as_uri()}?immutable=1"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            _check_kind(database, file)
            (verdict,) = database.execute("PRAGMA quick_check(1)").fetchone()
    except sqlite3.Error as error:
        verdict = str(error)
    if verdict != "ok":
        raise Damaged(f"{file} is a copy of damaged data: {' '.join(verdict.split())}")


def _check_kind(database: sqlite3.Connection, where: Path) -> None:
    if database.execute("PRAGMA application_id").fetchone()[0] != APPLICATION_ID:
        raise StartupError(f"{where} holds no data of Leveret's")
    check_version(database.execute("PRAGMA user_version").fetchone()[0], str(where))


def _require_room(folder: Path, size: int, keep_free: int) -> None:
    if (free := shutil.disk_usage(folder).free) < size + keep_free:
        spare = f", and the broker {keep_free:,} more" if keep_free else ""
        raise Unavailable(f"{folder} has {free:,} bytes free, and this needs {size:,}{spare}")


def _start_of(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(len(MAGIC))
