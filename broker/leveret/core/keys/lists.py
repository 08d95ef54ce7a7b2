"""A list is a row of blocks. Reading one can raise, so a change first reads all that it needs."""

from collections.abc import Callable, Iterable, Iterator
from typing import Final, TypeVar

from leveret.core.keys import rows
from leveret.core.keys.blocks import BLOCK_BYTES, BLOCK_ITEMS, ITEM_OVERHEAD, Block
from leveret.core.keys.database import Database, Key
from leveret.core.keys.rows import FIRST_POSITION, INLINE_BYTES, POSITION_STEP
from leveret.core.log.batch import Batch
from leveret.core.log.log import Log

BLOCKS_AHEAD_OF_POPS: Final = 8
# A push waits for a cold block that is smaller than this, or slow pushes would each make their own.
SMALL_BLOCK_BYTES: Final = 4096

T = TypeVar("T")


class List(Key):
    """A tiny one that is stored has no block, only its packed items."""

    __slots__ = ("_blocks", "_packed", "_stale")

    def __init__(self, database: Database, name: bytes, key_id: int = 0) -> None:
        super().__init__(database, "list", name, key_id)
        self._packed = b""
        self._blocks: list[Block] | None = None
        self._stale: list[Block] | None = None

    def recover_packed(self, packed: bytes) -> None:
        self._packed, self.length = packed, len(rows.unpack_items(packed))

    def recover_block(self, position: int, value: bytes, logs: dict[int, Log]) -> None:
        block = Block(self.database.keyspace, position, [])
        block.recover(value, logs)
        self.blocks().append(block)
        self.length += block.count

    def blocks(self) -> list[Block]:
        blocks = self._blocks
        if blocks is None:
            blocks = self._blocks = []
            if self._packed:
                items, self._packed = rows.unpack_items(self._packed), b""
                blocks.append(Block(self.database.keyspace, FIRST_POSITION, items))
                self._mark(blocks[0])
        return blocks

    # Reading.

    def digests(
        self, blocks: Iterable[Block], purpose: object, digest: Callable[[Block], T], ahead: int = 1
    ) -> Iterator[T]:
        return self.database.keyspace.reading.each(blocks, purpose, digest, ahead)

    def items(self, block: Block) -> list[bytes]:
        """The caller must not change them."""
        return self._resident([block]).items

    def walk(self, left: bool) -> Iterator[bytes]:
        for items in self.digests(self._from(left), None, Block.contents, BLOCKS_AHEAD_OF_POPS):
            yield from items if left else reversed(items)

    def find(self, item: bytes, left: bool) -> Iterator[tuple[Block, list[int]]]:
        """Every block from that end, with the offsets at which it has the item."""

        def offsets(block: Block) -> list[int]:
            return [offset for offset, each in enumerate(block.items) if each == item]

        return zip(self._from(left), self.digests(self._from(left), item, offsets), strict=True)

    def locate(self, index: int) -> tuple[Block, int]:
        if index * 2 > self.length:
            start = self.length
            for block in reversed(self.blocks()):
                start -= block.count
                if index >= start:
                    return block, index - start
        for block in self.blocks():
            if index < block.count:
                return block, index
            index -= block.count
        raise IndexError(index)

    def _from(self, left: bool) -> Iterator[Block]:
        return iter(self.blocks()) if left else reversed(self.blocks())

    def _resident(self, blocks: list[Block]) -> Block:
        """The first of them. If it has to be read, so are the others."""
        block = blocks[0]
        if not block.is_resident():
            block.install(next(self.digests(blocks, None, Block.contents, len(blocks))))
        return block

    # The ends.

    def push(self, item: bytes, left: bool, may_wait: bool) -> None:
        blocks = self.blocks()
        end = blocks[0 if left else -1] if blocks else None
        if end is not None and end.has_room_for(item) and _is_worth_filling(end, may_wait):
            (end if end.is_resident() else self._resident([end])).add(item, left)
        else:
            step = -POSITION_STEP if left else POSITION_STEP
            position = FIRST_POSITION if end is None else end.position + step
            end = Block(self.database.keyspace, position, [item])
            blocks.insert(0 if left else len(blocks), end)
        self._mark(end)
        self.length += 1
        self.database.keyspace.journal.unwritten += len(item) + ITEM_OVERHEAD

    def prepare_pop(self, left: bool) -> bytes:
        """The item at one end, whose pop then cannot raise."""
        return self._end(left).items[0 if left else -1]

    def pop(self, left: bool) -> bytes:
        block = self._end(left)
        item = block.pop(left)
        self.length -= 1
        if block.count:
            self._mark(block)
        else:
            self._forget(self.blocks().pop(0 if left else -1))
        return item

    def _end(self, left: bool) -> Block:
        blocks = self.blocks()
        block = blocks[0 if left else -1]
        if block.is_resident():
            return block
        count = BLOCKS_AHEAD_OF_POPS if block.size <= BLOCK_BYTES else 1
        return self._resident(blocks[:count] if left else blocks[: -count - 1 : -1])

    def trim(self, start: int, end: int) -> None:
        """Keep only these items. The blocks that go are not read."""
        blocks, low, high = self.blocks(), 0, 0
        if start < end:
            (first, skipped), (last, offset) = self.locate(start), self.locate(end - 1)
            cuts_last = offset + 1 < last.count
            if skipped:
                self.items(first)
            if cuts_last:
                self._resident([last]).keep_only(0, offset + 1)
                self._mark(last)
            if skipped:
                first.keep_only(skipped, first.count)
                self._mark(first)
            low, high = blocks.index(first), _index_from_the_right(blocks, last) + 1
        for block in blocks[:low] + blocks[high:]:
            self._forget(block)
        del blocks[high:], blocks[:low]
        self.length = end - start

    # The middle. These read nothing.

    def replace(self, block: Block, items: list[bytes]) -> None:
        self.length += len(items) - block.count
        block.replace(items)
        self._split_if_large(block)

    def remove(self, found: list[tuple[Block, list[int]]], item_size: int) -> None:
        for block, offsets in found:
            block.remove(offsets, item_size)
            self.length -= len(offsets)
            self._mark(block)
            if block.count == 0:
                self._forget(block)
        if any(block.count == 0 for block, _ in found):
            self._blocks = [block for block in self.blocks() if block.count]

    def _split_if_large(self, block: Block) -> None:
        self._mark(block)
        if block.count <= 2 * BLOCK_ITEMS and (block.count == 1 or block.size <= 2 * BLOCK_BYTES):
            return
        blocks, items = self.blocks(), block.items
        index = blocks.index(block) + 1
        if index < len(blocks) and blocks[index].position - block.position < 2:
            self._spread_out()
        limit = blocks[index].position if index < len(blocks) else block.position + POSITION_STEP
        half = len(items) // 2
        second = Block(self.database.keyspace, (block.position + limit) // 2, items[half:])
        block.replace(items[:half])
        blocks.insert(index, second)
        self._split_if_large(second)
        self._split_if_large(block)

    def _spread_out(self) -> None:
        for index, block in enumerate(self.blocks()):
            self._remove_field(block)
            block.position = FIRST_POSITION + index * POSITION_STEP
            self._mark(block)

    def copy(self, database: Database, name: bytes) -> Key:
        blocks = self.blocks()
        twin = List(database, name)
        for items in list(self.digests(blocks, None, Block.contents, len(blocks))):
            for item in items:
                twin.push(item, False, False)
        return twin

    def destroy(self) -> None:
        super().destroy()
        for block in self._blocks or ():
            self._forget(block)
        self._blocks, self._stale, self._packed, self.length = None, None, b"", 0

    # The store.

    def _mark(self, block: Block) -> None:
        if not block.is_stale:
            block.is_stale = True
            if self._stale is None:
                self._stale = []
            self._stale.append(block)

    def _forget(self, block: Block) -> None:
        block.replace([])
        self._remove_field(block)

    def _remove_field(self, block: Block) -> None:
        if block.has_field:
            block.has_field = False
            self.database.track.put(rows.block_name(self.id, block.position), None)

    def store_contents(self, batch: Batch) -> bytes:
        blocks, stale, self._stale = self._blocks, self._stale, None
        if blocks is not None and len(blocks) == 1 and _is_tiny(blocks[0]):
            self._packed, self._blocks = rows.pack_items(blocks[0].items), None
            self._forget(blocks[0])
        for block in stale or ():
            block.is_stale = False
            if block.count:
                batch.fields[rows.block_name(self.id, block.position)] = block.write()
        return self._packed


def _is_tiny(block: Block) -> bool:
    return block.size + 4 * block.count <= INLINE_BYTES and block.is_resident()


def _is_worth_filling(block: Block, may_wait: bool) -> bool:
    return block.is_resident() or (may_wait and block.size < SMALL_BLOCK_BYTES)


def _index_from_the_right(blocks: list[Block], wanted: Block) -> int:
    index = len(blocks) - 1
    while blocks[index] is not wanted:
        index -= 1
    return index
