"""A string. A long one is stored in pieces, so that a change writes only its own."""

from leveret.core.keys import rows
from leveret.core.keys.database import Database, Key
from leveret.core.keys.rows import INLINE_VALUE_BYTES, PIECE_BYTES
from leveret.core.log.batch import Batch


class String(Key):
    __slots__ = ("_data", "_pieces", "_stale")

    def __init__(self, database: Database, name: bytes, key_id: int = 0) -> None:
        super().__init__(database, "string", name, key_id)
        self._data: bytes | bytearray = b""  # The latter once a part of it has been changed.
        self._pieces = 0  # In the store.
        self._stale: set[int] | None = None

    def value(self) -> bytes:
        data = self._data
        return data if isinstance(data, bytes) else bytes(data)

    def part(self, start: int, end: int) -> bytes:
        return bytes(self._data[start:end])

    def assign(self, value: bytes) -> None:
        self._data, self.length = value, len(value)
        self._note(0, len(value))

    def overwrite(self, offset: int, part: bytes) -> None:
        """Zeros fill any gap before it."""
        data = self._data = self._editable()
        start, end = min(offset, len(data)), offset + len(part)
        data[start:end] = bytes(offset - start) + part
        self.length = len(data)
        self._note(start, end)

    def _editable(self) -> bytearray:
        data = self._data
        return bytearray(data) if isinstance(data, bytes) else data

    def _note(self, start: int, end: int) -> None:
        self.database.keyspace.journal.unwritten += end - start
        if self._pieces:
            stale = self._stale = self._stale or set()
            stale.update(range(start // PIECE_BYTES, rows.count_pieces(end)))

    def copy(self, database: Database, name: bytes) -> Key:
        twin = String(database, name)
        twin.assign(self.value())
        return twin

    def destroy(self) -> None:
        super().destroy()
        for index in range(self._pieces):
            self.database.track.put(rows.piece_name(self.id, index), None)
        self._data = b""

    # The store.

    def store_contents(self, batch: Batch) -> bytes:
        stored, stale, self._stale = self._pieces, self._stale or (), None
        if stored == 0 and self.length <= INLINE_VALUE_BYTES:
            return self.value()
        count = self._pieces = rows.count_pieces(self.length)
        for index in {*stale, *range(min(stored, count), max(stored, count))}:
            piece = self.part(index * PIECE_BYTES, (index + 1) * PIECE_BYTES)
            batch.fields[rows.piece_name(self.id, index)] = piece or None
        return b""

    def recover(self, tail: bytes, fields: list[tuple[bytes, bytes]]) -> None:
        value = tail or b"".join([piece for _, piece in fields])
        self._data, self.length, self._pieces = value, len(value), len(fields)
