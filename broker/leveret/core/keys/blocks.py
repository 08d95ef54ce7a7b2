"""A few neighbouring items of a list, which are one entry in a log."""

import struct
from typing import Final

from leveret.core.base.message import Entry, bare_message
from leveret.core.keys import rows
from leveret.core.keys.keyspace import Keyspace
from leveret.core.log.log import Log
from leveret.core.log.pages import Page

BLOCK_ITEMS: Final = 256
BLOCK_BYTES: Final = 32 * 1024
ITEM_OVERHEAD: Final = 48


class Block(Page):
    """Removing items changes only its field. It is written again only if it gains one."""

    __slots__ = (
        "_holes", "_keyspace", "_seq", "_skipped", "_stored_size", "count", "has_field", "is_stale",
        "items", "log", "position", "size",
    )  # fmt: skip

    def __init__(self, keyspace: Keyspace, position: int, items: list[bytes]) -> None:
        super().__init__()
        self.position = position
        self.items = items  # Empty while they are only in the log.
        self.count = len(items)
        self.size = sum([len(item) for item in items])
        self.log: Log | None = None  # None until it is written.
        self.has_field = False
        self.is_stale = False
        self._keyspace = keyspace
        self._seq = 0
        self._stored_size = 0
        # Its items are those of the entry, less the holes, and then less the first few.
        self._holes = b""
        self._skipped = 0

    def recover(self, value: bytes, logs: dict[int, Log]) -> None:
        head: tuple[int, int, int, int, int, int] = rows.BLOCK_HEAD.unpack_from(value)
        log, self._seq, self._stored_size, self._skipped, self.count, self.size = head
        self.log, self.has_field, self._holes = logs[log], True, value[rows.BLOCK_HEAD.size :]

    def has_room_for(self, item: bytes) -> bool:
        return self.count < BLOCK_ITEMS and self.size + len(item) <= BLOCK_BYTES

    def contents(self) -> list[bytes]:
        return self.items

    # Memory.

    def is_resident(self) -> bool:
        return len(self.items) == self.count

    def missing(self) -> tuple[Log, int, int]:
        assert self.log is not None
        return self.log, self._seq, self._seq + 1

    def restore(self, entries: list[Entry]) -> None:
        stored = rows.unpack_items(entries[0].message.body)
        self.install([stored[index] for index in self._stored_indexes()])

    def install(self, items: list[bytes]) -> None:
        self.items, self.is_fresh = items, True
        self._keyspace.budget.charge(self, self.size + ITEM_OVERHEAD * self.count)

    def give_way(self) -> None:
        if self.log is not None:
            self.items = []
            self._keyspace.budget.refund(self, self.held)

    def _stored_indexes(self) -> list[int]:
        holes = set(self._hole_indexes())
        end = self._skipped + self.count
        whole = [index for index in range(end + len(holes)) if index not in holes]
        return whole[self._skipped : end]

    def _hole_indexes(self) -> list[int]:
        return list(struct.unpack(f">{len(self._holes) // 2}H", self._holes))

    # Changes. All but `remove` need it to be resident.

    def add(self, item: bytes, left: bool) -> None:
        self.unlog()
        if left:
            self.items.insert(0, item)
        else:
            self.items.append(item)
        self._resize(1, len(item))

    def replace(self, items: list[bytes]) -> None:
        self.unlog()
        self.items = items
        self._resize(len(items) - self.count, sum([len(item) for item in items]) - self.size)

    def pop(self, left: bool) -> bytes:
        item = self.items.pop(0) if left else self.items.pop()
        if left:
            self._skipped += 1
        self.is_fresh = True
        self._resize(-1, -len(item))
        return item

    def keep_only(self, start: int, end: int) -> None:
        self.items = self.items[start:end]
        self._skipped += start
        self._resize(end - start - self.count, sum([len(item) for item in self.items]) - self.size)

    def remove(self, offsets: list[int], item_size: int) -> None:
        """Some items of one size."""
        if self.log is not None:
            indexes = self._stored_indexes()
            holes = self._hole_indexes() + [indexes[offset] for offset in offsets]
            self._holes = struct.pack(f">{len(holes)}H", *holes)
        doomed = set(offsets)
        self.items = [item for offset, item in enumerate(self.items) if offset not in doomed]
        self._resize(-len(offsets), -len(offsets) * item_size)

    def _resize(self, items: int, size: int) -> None:
        self.count += items
        self.size += size
        self.version += 1
        if self.held:
            self._keyspace.budget.refund(self, -size - items * ITEM_OVERHEAD)

    # The store.

    def unlog(self) -> None:
        log, self.log = self.log, None
        if log is not None:
            self._keyspace.budget.refund(self, self.held)
            log.settle_run(self._seq, self._seq + 1, 1, self._stored_size)
            self._keyspace.drop_if_used_up(log)

    def write(self) -> bytes:
        """Returns its field."""
        log = self.log
        if log is None:
            log = self.log = self._keyspace.log
            packed = rows.pack_items(self.items)
            self._seq, self._stored_size, self._holes, self._skipped = log.end, len(packed), b"", 0
            log.append(Entry(bare_message(packed), log.end, True))
            self.install(self.items)
        self.has_field = True
        head = log.id, self._seq, self._stored_size, self._skipped, self.count, self.size
        return rows.BLOCK_HEAD.pack(*head) + self._holes
