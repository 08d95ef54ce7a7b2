"""A hash. Its members are its fields, and each may expire by itself."""

from typing import Final

from sortedcontainers import SortedList

from leveret.core.base.message import NEVER
from leveret.core.keys.database import Database
from leveret.core.keys.members import Collection

TIME_BYTES: Final = 6
LATEST_TIME: Final = (1 << 46) - 1  # As in Redis.
_LASTING: Final = bytes(TIME_BYTES)


class Deadlines:
    def __init__(self) -> None:
        self.by_field: dict[bytes, int] = {}
        self.in_order: SortedList[tuple[int, bytes]] = SortedList()


class Hash(Collection[bytes]):
    __slots__ = ("_deadlines",)

    def __init__(self, database: Database, name: bytes, key_id: int = 0) -> None:
        super().__init__(database, "hash", name, key_id)
        self._deadlines: Deadlines | None = None

    def assign(self, field: bytes, value: bytes, expires: int) -> bool:
        """Returns whether the field is new."""
        self.database.keyspace.journal.unwritten += len(value)
        if expires != NEVER or self._deadlines is not None:
            self.expire_field_at(field, expires)
        return self.put(field, value)

    def remove(self, member: bytes) -> bool:
        if self._deadlines is not None and member in self._deadlines.by_field:
            self.expire_field_at(member, NEVER)
        return super().remove(member)

    # The times of its fields.

    def expiry_of(self, field: bytes) -> int:
        return NEVER if self._deadlines is None else self._deadlines.by_field.get(field, NEVER)

    def expire_field_at(self, field: bytes, time: int) -> None:
        deadlines = self._deadlines or Deadlines()
        if field in deadlines.by_field:
            deadlines.in_order.remove((deadlines.by_field.pop(field), field))
        if time != NEVER:
            deadlines.by_field[field] = time
            deadlines.in_order.add((time, field))
        self._deadlines = deadlines if deadlines.by_field else None
        self.mark(field)
        self.expire_at(self.expires)

    def first_expiry(self) -> int:
        deadlines = self._deadlines
        return self.expires if deadlines is None else min(self.expires, deadlines.in_order[0][0])

    def lapse(self, now: int, most: int) -> None:
        if self.expires <= now:
            super().lapse(now, most)
            return
        fewest = self.length - most
        while self._deadlines is not None and self.due <= now and self.length > fewest:
            self.remove(self._deadlines.in_order[0][1])
        self.finish_change("hexpired")

    # The store.

    def pack(self, member: bytes) -> bytes:
        time = self.expiry_of(member)
        head = _LASTING if time == NEVER else time.to_bytes(TIME_BYTES, "big")
        return head + self.members[member]

    def unpack(self, member: bytes, data: bytes) -> None:
        self.assign(member, data[TIME_BYTES:], int.from_bytes(data[:TIME_BYTES], "big") or NEVER)

    def empty_twin(self, database: Database, name: bytes) -> Collection[bytes]:
        return Hash(database, name)
