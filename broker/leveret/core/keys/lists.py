"""A list is a row of blocks. A block that changes is written to the log again, whole.

Reading a block can fail, so each change first reads all that it needs.
"""

from collections import deque
from collections.abc import Iterator
from typing import Final

from leveret.core.base.message import Entry, bare_message
from leveret.core.base.text import long_string, read_long
from leveret.core.keys.database import Database, Key
from leveret.core.log.batch import Batch, Record, definition_key
from leveret.core.log.budget import Page
from leveret.core.log.records import Records

BLOCK_ITEMS: Final = 256
BLOCK_BYTES: Final = 32 * 1024
ITEM_OVERHEAD: Final = 48
UNWRITTEN: Final = -1


class Block(Page):
    def __init__(self, position: int) -> None:
        self.position = position
        self.items: list[bytes] = []  # Empty while it is only in the log.
        self.count = 0
        self.size = 0
        self.seq = UNWRITTEN  # Its entry in the log.

    def evict(self) -> None:
        self.items = []

    def record(self) -> Record:
        return {"position": self.position, "seq": self.seq, "count": self.count, "size": self.size}

    def is_full(self) -> bool:
        return self.count >= BLOCK_ITEMS or self.size >= BLOCK_BYTES

    def stored_size(self) -> int:
        return self.size + 4 * self.count


class List(Key):
    def __init__(self, database: Database, name: bytes, uid: str = "") -> None:
        super().__init__(database, "list", name, uid)
        self.blocks: deque[Block] = deque()
        self._stale: dict[int, Block | None] = {}

    def recover(self, own: Record, records: Records) -> None:
        for stored in records.logs_of(self.record_key):
            self.log.recover(stored)
        found = [record for _, record in records.under("block", self.uid)]
        for record in sorted(found, key=lambda record: record["position"]):
            block = Block(record["position"])
            block.seq, block.count, block.size = record["seq"], record["count"], record["size"]
            self.blocks.append(block)
            self.length += block.count

    # The ends.

    def push(self, item: bytes, left: bool) -> None:
        block = self._end(left) if self.length else None
        if block is None or block.is_full():
            block = Block(0 if block is None else block.position + (-1 if left else 1))
            if left:
                self.blocks.appendleft(block)
            else:
                self.blocks.append(block)
        items = self._edit(block)
        if left:
            items.insert(0, item)
        else:
            items.append(item)
        self._resize(block, 1, len(item))

    def prepare_pop(self, left: bool) -> bytes:
        """The item at one end, which then stays in memory, so that its pop cannot fail."""
        return self._edit(self._end(left))[0 if left else -1]

    def walk(self, left: bool) -> Iterator[bytes]:
        for block in self.blocks if left else reversed(self.blocks):
            yield from self.items(block) if left else reversed(self.items(block))

    def pop(self, left: bool) -> bytes:
        block = self._end(left)
        items = self._edit(block)
        item = items.pop(0) if left else items.pop()
        self._resize(block, -1, -len(item))
        if block.count == 0:
            self.drop_end(left)
        return item

    def trim(self, start: int, end: int) -> None:
        """Keep only these items."""
        if start == end:
            while self.blocks:
                self.drop_end(True)
            return
        (first, skipped), (last, offset) = self.locate(start), self.locate(end - 1)
        kept: dict[Block, list[bytes]] = {}
        if offset + 1 < last.count:
            kept[last] = self.items(last)[: offset + 1]
        if skipped:
            kept[first] = (kept.get(first) or self.items(first))[skipped:]
        while self.blocks[0] is not first:
            self.drop_end(True)
        while self.blocks[-1] is not last:
            self.drop_end(False)
        for block, items in kept.items():
            self.replace(block, items)

    def drop_end(self, left: bool) -> None:
        """Remove a whole block without reading it."""
        self._forget(self.blocks.popleft() if left else self.blocks.pop())

    def _end(self, left: bool) -> Block:
        return self.blocks[0 if left else -1]

    # The middle.

    def locate(self, index: int) -> tuple[Block, int]:
        if index * 2 > self.length:
            start = self.length
            for block in reversed(self.blocks):
                start -= block.count
                if index >= start:
                    return block, index - start
        for block in self.blocks:
            if index < block.count:
                return block, index
            index -= block.count
        raise IndexError(index)

    def items(self, block: Block) -> list[bytes]:
        """The caller must not change them. It may wait for the disk."""
        if block.count and not block.items:
            [entry] = self.log.read_now(block.seq, block.seq + 1, 1)
            block.items = _unpack(entry.message.body)
            self._cache(block)
        return block.items

    def replace(self, block: Block, items: list[bytes]) -> None:
        """It reads nothing, and so cannot fail."""
        self._unlog(block)
        self._mark(block.position, block)
        block.items = items
        self._resize(
            block, len(items) - block.count, sum([len(item) for item in items]) - block.size
        )
        if block.count == 0:
            self.blocks.remove(block)
            self._forget(block)
        elif block.count > 2 * BLOCK_ITEMS or (block.count > 1 and block.size > 4 * BLOCK_BYTES):
            self._split(block)

    def _split(self, block: Block) -> None:
        index = self.blocks.index(block) + 1
        for later in reversed(list(self.blocks)[index:]):
            self._mark(later.position, None)
            later.position += 1
            self._mark(later.position, later)
        second, items = Block(block.position + 1), block.items
        self.blocks.insert(index, second)
        self.replace(second, items[len(items) // 2 :])
        self.replace(block, items[: len(items) // 2])

    def finish_change(self) -> None:
        """Call after each command that changed it: an empty list does not exist."""
        if self.length:
            self.changed()
        else:
            self.database.delete(self)

    def destroy(self) -> None:
        super().destroy()
        self.log.drop(self.journal.keys)
        while self.blocks:
            self.drop_end(True)

    # The store.

    def _edit(self, block: Block) -> list[bytes]:
        items = self.items(block)
        self._unlog(block)
        self._mark(block.position, block)
        return items

    def _resize(self, block: Block, count: int, size: int) -> None:
        block.count += count
        block.size += size
        self.length += count
        if count > 0:
            self.journal.unwritten += size + ITEM_OVERHEAD

    def _forget(self, block: Block) -> None:
        self.length -= block.count
        self._unlog(block)
        self._mark(block.position, None)

    def _unlog(self, block: Block) -> None:
        if block.seq != UNWRITTEN:
            self.database.budget.uncache(block)
            self.log.settle_run(block.seq, block.seq + 1, 1, block.stored_size())
            block.seq = UNWRITTEN

    def _mark(self, position: int, block: Block | None) -> None:
        self._stale[position] = block
        self.save()

    def _cache(self, block: Block) -> None:
        self.database.budget.cache(block, block.size + ITEM_OVERHEAD * block.count)

    def add_changes_to(self, batch: Batch) -> None:
        super().add_changes_to(batch)
        stale, self._stale = self._stale, {}
        for position, block in stale.items():
            key = definition_key("block", self.uid, str(position))
            batch.definitions[key] = None if block is None else self._write(block)

    def _write(self, block: Block) -> Record:
        if block.seq == UNWRITTEN:
            block.seq = self.log.end
            packed = b"".join([long_string(item) for item in block.items])
            self.log.append(Entry(bare_message(packed), block.seq, True))
            self._cache(block)
        return block.record()


def _unpack(data: bytes) -> list[bytes]:
    items, at = [], 0
    while at < len(data):
        end = at + 4 + read_long(data, at)
        items.append(data[at + 4 : end])
        at = end
    return items
