"""What hashes, sets and sorted sets share: members, each with a value, and all in memory."""

from itertools import groupby
from typing import Final, Generic, TypeVar

from leveret.core.keys import rows
from leveret.core.keys.database import Database, Key
from leveret.core.keys.rota import Rota
from leveret.core.keys.rows import INLINE_VALUE_BYTES, PIECE_BYTES
from leveret.core.log.batch import Batch

# One with no more members than this keeps no rota. If all are short, it is scanned in one go.
SMALL: Final = 128
SHORT_BYTES: Final = 64
MEMBER_OVERHEAD: Final = 64

V = TypeVar("V")


class Collection(Key, Generic[V]):
    """It lies in its key's own field until it outgrows that. Then each member has one."""

    __slots__ = ("_pieces", "_rota", "_stale", "members")

    def __init__(self, database: Database, kind: str, name: bytes, key_id: int) -> None:
        super().__init__(database, kind, name, key_id)
        self.members: dict[bytes, V] = {}
        self._rota: Rota | None = None
        self._stale: set[bytes] | None = None  # None while it lies in its key's field.
        self._pieces: dict[bytes, int] | None = None  # Of the members that have several.

    def pack(self, member: bytes) -> bytes:
        """Its value, for the store."""
        raise NotImplementedError

    def unpack(self, member: bytes, data: bytes) -> None:
        """Puts it back."""
        raise NotImplementedError

    def empty_twin(self, database: Database, name: bytes) -> "Collection[V]":
        raise NotImplementedError

    # Changes. Call `finish_change` after them.

    def put(self, member: bytes, value: V) -> bool:
        """Returns whether it is new."""
        self.members[member] = value
        self.mark(member)
        if len(self.members) == self.length:
            return False
        self.length += 1
        if self._rota is not None:
            self._rota.add(member)
        return True

    def remove(self, member: bytes) -> bool:
        """Returns whether it was there."""
        if member not in self.members:
            return False
        del self.members[member]
        self.length -= 1
        self.mark(member)
        if self._rota is not None:
            self._rota.remove(member)
        return True

    def remove_all(self, members: list[bytes], event: str) -> int:
        """As a whole change. Returns how many were there."""
        before = self.length
        for member in members:
            self.remove(member)
        removed = before - self.length
        if removed:
            self.finish_change(event)
        return removed

    def mark(self, member: bytes) -> None:
        self.database.keyspace.journal.unwritten += len(member) + MEMBER_OVERHEAD
        if self._stale is not None:
            self._stale.add(member)

    def copy(self, database: Database, name: bytes) -> Key:
        twin = self.empty_twin(database, name)
        for member in self.members:
            twin.unpack(member, self.pack(member))
        return twin

    def destroy(self) -> None:
        super().destroy()
        stale, track = self._stale, self.database.track
        if stale is not None and (self._pieces or len(stale) + len(self.members) > rows.FEW):
            track.clear(rows.key_name(self.id))
        elif stale is not None:
            for member in stale.union(self.members):
                track.put(rows.member_name(self.id, member), None)
        self.members, self._rota, self._stale, self._pieces = {}, None, None, None

    # Reading.

    def scan(self, cursor: int, count: int) -> tuple[int, list[bytes]]:
        if self.length <= SMALL and all(len(member) <= SHORT_BYTES for member in self.members):
            return 0, list(self.members)
        return self.rota().scan(cursor, count)

    def rota(self) -> Rota:
        rota = self._rota or Rota(self.members)
        if self.length > SMALL:
            self._rota = rota
        return rota

    # The store.

    def store_contents(self, batch: Batch) -> bytes:
        stale = self._stale
        if stale is None and (packed := self._pack_if_small()):
            return packed
        self._stale = set()
        for member in self.members if stale is None else stale:
            self._store_member(member, batch)
        return b""

    def _pack_if_small(self) -> bytes:
        items, size = [], 0
        for member in self.members:
            value = self.pack(member)
            size += len(member) + len(value) + 8
            if size > INLINE_VALUE_BYTES:
                return b""
            items.append(member)
            items.append(value)
        return rows.pack_items(items)

    def _store_member(self, member: bytes, batch: Batch) -> None:
        name = rows.member_name(self.id, member)
        data = rows.pack_items([member, self.pack(member)]) if member in self.members else b""
        batch.fields[name] = data[:PIECE_BYTES] or None
        before = self._pieces.pop(member, 1) if self._pieces else 1
        count = rows.count_pieces(len(data))
        for index in range(1, max(before, count)):
            piece = data[index * PIECE_BYTES : (index + 1) * PIECE_BYTES]
            batch.fields[name + index.to_bytes(4, "big")] = piece or None
        self._note_pieces(member, count)

    def _note_pieces(self, member: bytes, count: int) -> None:
        if count > 1:
            pieces = self._pieces = self._pieces or {}
            pieces[member] = count

    def recover(self, tail: bytes, fields: list[tuple[bytes, bytes]]) -> None:
        items = rows.unpack_items(tail)
        for index in range(0, len(items), 2):
            self.unpack(items[index], items[index + 1])
        for _, group in groupby(fields, _name_of_first_piece):
            pieces = [piece for _, piece in group]
            member, value = rows.unpack_items(b"".join(pieces))
            self.unpack(member, value)
            self._note_pieces(member, len(pieces))
        self._stale = set() if fields else None


def _name_of_first_piece(field: tuple[bytes, bytes]) -> bytes:
    return field[0][: rows.MEMBER_NAME_BYTES]


class Set(Collection[None]):
    __slots__ = ()

    def __init__(self, database: Database, name: bytes, key_id: int = 0) -> None:
        super().__init__(database, "set", name, key_id)

    def pack(self, member: bytes) -> bytes:
        return b""

    def unpack(self, member: bytes, data: bytes) -> None:
        self.put(member, None)

    def empty_twin(self, database: Database, name: bytes) -> Collection[None]:
        return Set(database, name)
