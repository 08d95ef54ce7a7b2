"""What each database does in its own way. A statement marks its values with `?`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

ROWS_PER_STATEMENT = 100
BYTES_PER_STATEMENT = 16 * 1024 * 1024

Row = tuple[Any, ...]


class Statements:
    """They are few, since after each one the thread waits for the GIL."""

    def execute(self, statement: str, values: Sequence[object] = ()) -> Any:
        raise NotImplementedError

    def transaction(self) -> AbstractContextManager[None]:
        raise NotImplementedError

    def insert_or_replace(self, table: str, rows: str, values: list[object], size: int) -> None:
        """`rows` are the marks for the `values`, which have about so many bytes."""
        raise NotImplementedError

    def delete(self, table: str, condition: str, rows: Sequence[Row]) -> None:
        raise NotImplementedError

    def write_definitions(self, kept: list[Row], removed: list[Row]) -> None:
        self.upsert("definitions", kept)
        self.delete("definitions", "scope = ? AND key = ?", removed)

    def rows(self, query: str, values: Sequence[object] = ()) -> list[Row]:
        return list(self.execute(query, values).fetchall())

    def execute_among(
        self, statement: str, values: Sequence[object], among: Sequence[object]
    ) -> list[Any]:
        """`{}` stands for a list of `among`, after the other values. Returns the cursors."""
        return [
            self.execute(statement.format(marks(len(some))), [*values, *some])
            for start in range(0, len(among), 5 * ROWS_PER_STATEMENT)
            for some in [among[start : start + 5 * ROWS_PER_STATEMENT]]
        ]

    def upsert(self, table: str, rows: Sequence[Row]) -> None:
        for some in portions(rows):
            listed = ", ".join([marks(len(some[0]))] * len(some))
            values = [value for row in some for value in row]
            self.insert_or_replace(table, listed, values, sum(map(_size, some)))


def marks(count: int) -> str:
    return f"({', '.join('?' * count)})"


def _size(row: Row) -> int:
    """Whatever may be large is a row's last value."""
    return len(row[-1]) if isinstance(row[-1], bytes) else 0


def portions(rows: Sequence[Row]) -> Iterator[Sequence[Row]]:
    start = size = 0
    for index, row in enumerate(rows):
        own = _size(row)
        if index - start == ROWS_PER_STATEMENT or (size and size + own > BYTES_PER_STATEMENT):
            yield rows[start:index]
            start, size = index, 0
        size += own
    if start < len(rows):
        yield rows[start:]
