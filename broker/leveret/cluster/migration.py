"""Copies a data folder into PostgreSQL, in one transaction."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from leveret.cluster.tables import LeasedTables
from leveret.core.base.errors import StartupError
from leveret.core.log.batch import Batch, Snapshot, StoredLog
from leveret.core.node import NODE_SCOPE
from leveret.core.vhost import VHOST_KEY
from leveret.store.errors import Damaged, Unavailable
from leveret.store.sqlite import FILE_NAME, SqliteTables

STEP_BYTES = 4 * 1024 * 1024


def migrate(folder: Path, url: str, report: Callable[[int, int], None]) -> None:
    """`report` gets the bytes just copied, and the total. Raises StartupError."""
    if not (folder / FILE_NAME).is_file():
        raise StartupError(f"{folder} holds no {FILE_NAME}")
    with closing(SqliteTables(folder)) as source, closing(LeasedTables(url)) as target:
        try:
            _copy(source, target, report)
        except Exception as error:
            cause = target.translate(source.translate(error))
            if isinstance(cause, Unavailable | Damaged | OSError):
                raise StartupError(f"nothing was moved: {cause}") from None
            raise


def _copy(source: SqliteTables, target: LeasedTables, report: Callable[[int, int], None]) -> None:
    snapshots = source.open()
    if target.open().get(NODE_SCOPE, Snapshot()).definitions:
        raise StartupError(f"{target.name} already holds a broker's data")
    while source.tidy(False):
        pass
    total = source.execute("SELECT total(length(data)) FROM chunks").fetchone()[0]
    with target.link.long_transaction():
        for scope, snapshot in snapshots.items():
            if VHOST_KEY in snapshot.definitions:
                target.create_lease(scope, "")
            target.write(scope, Batch(dict(snapshot.definitions), fields=dict(snapshot.fields)))
            for log in snapshot.logs:
                _copy_log(source, target, scope, log, lambda size: report(size, int(total)))


def _copy_log(
    source: SqliteTables,
    target: LeasedTables,
    scope: str,
    log: StoredLog,
    report: Callable[[int], None],
) -> None:
    target.write(scope, Batch(logs=[log.state], settled=log.settled, returned=log.returned))
    start = 0
    while chunks := source.read(log.state.id, start, STEP_BYTES):
        target.write(scope, Batch(chunks=chunks))
        report(sum(len(chunk.data) for chunk in chunks))
        start = chunks[-1].end
