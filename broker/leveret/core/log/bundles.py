"""Messages that came together over the stream protocol, kept as one entry for a run of offsets.

A bundle's body is a series of *items*, just as a stream client is sent them. An item is a message
after its 4-byte size, or a client's own sub-batch, which may be compressed.
"""

import struct
from collections.abc import Callable, Iterator
from typing import Any, Final

from mypy_extensions import mypyc_attr
from zlib_ng import zlib_ng

from leveret.core.amqp1.kinds import Malformed
from leveret.core.amqp1.layout import DATA
from leveret.core.amqp1.reading import SectionReader
from leveret.core.base.message import Address, Entry, Message
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.text import read_long, to_text

BUNDLE_ENCODING: Final = 2
SUB_BATCH: Final = 0x80  # In an item's first byte.
SUB_BATCH_HEAD: Final = 11  # That byte, a count of 2, and two sizes of 4.
NO_VALUE: Final = b"\x00\x00"
MAX_INFLATED_BYTES: Final = 4 * 1024 * 1024  # Of a sub-batch. Each of its readers holds a copy.
_COMPRESSION: Final = 0x70
_GZIP: Final = 0x10
_GZIP_WINDOW: Final = 31
_DAMAGED: Final[Any] = zlib_ng.error  # Its stub does not know it for a class.
_NUMBERS: Final = struct.Struct(">IHBI")
_NUMBERS_SIZE: Final = 11


@mypyc_attr(acyclic=True)
class Manifest(Properties):
    """A bundle's properties: four numbers, then each item's filter value, unless none has any."""

    __slots__ = ("checksum", "count", "items", "name_size")

    def __init__(self, raw: bytes) -> None:
        super().__init__(NO_PROPERTIES.raw)
        self.raw, self.encoding = raw, BUNDLE_ENCODING
        self.count = read_long(raw, 0)
        self.items = raw[4] << 8 | raw[5]
        self.name_size = raw[6]  # Of its publisher, if that deduplicates.
        self.checksum = read_long(raw, 7)  # Of its body, so that no delivery has to work it out.

    def filter_values(self) -> list[str]:
        """An item without one has the empty text."""
        raw, at = self.raw, _NUMBERS_SIZE
        values: list[str] = []
        while at < len(raw):
            start, at = at + 2, at + 2 + (raw[at] << 8 | raw[at + 1])
            values.append(to_text(raw[start:at]))
        return values or [""] * self.items


def build_bundle(
    address: Address, items: list[bytes], count: int, values: list[bytes], name_size: int
) -> Message:
    """`values` are encoded, and either one for each item or none."""
    body = b"".join(items)
    numbers = _NUMBERS.pack(count, len(items), name_size, zlib_ng.crc32(body))
    return Message(address, Manifest(numbers + b"".join(values)), body)


def count_in(message: Message) -> int:
    properties = message.properties
    return properties.count if isinstance(properties, Manifest) else 1


def end_of(entry: Entry) -> int:
    return entry.seq + count_in(entry.message)


def ids_in(bundle: Message) -> list[tuple[int, bytes]]:
    """Of its messages that have any, each after its position. Sub-batches are not opened."""
    data, reader = bundle.body, SectionReader()
    found: list[tuple[int, bytes]] = []
    at = position = 0
    while at < len(data):
        if data[at] & SUB_BATCH:
            position += data[at + 1] << 8 | data[at + 2]
            at += SUB_BATCH_HEAD + read_long(data, at + 7)
            continue
        start, at = at + 4, at + 4 + read_long(data, at)
        if start + 2 < at and data[start + 2] != DATA:  # Or else it is all body.
            ids = read_item(reader, bundle.address, data, start, at).properties.ids
            if ids is not None:
                found.append((position, ids))
        position += 1
    return found


def read_item(
    reader: SectionReader, address: Address, data: bytes, start: int, end: int
) -> Message:
    """What is not AMQP 1.0 is taken for a body."""
    try:
        sections, body = reader.read(data, start, end)
    except Malformed:
        return Message(address, NO_PROPERTIES, data[start:end])
    return Message(address, sections, body)


def inflate(item: bytes) -> bytes:
    """The messages of a compressed sub-batch. Empty, unless it is whole, small enough, and gzip."""
    if item[0] & _COMPRESSION != _GZIP:
        return b""
    inflater = zlib_ng.decompressobj(_GZIP_WINDOW)
    try:
        messages: bytes = inflater.decompress(item[SUB_BATCH_HEAD:], MAX_INFLATED_BYTES)
    except _DAMAGED:
        return b""
    return messages if inflater.eof else b""


def messages_in(entry: Entry, start: int = 0) -> Iterator[Entry]:
    """From the offset `start` on. Any entry will do, and one that is no bundle yields itself."""
    for step in steps_through(entry, start, None, inflate):
        if isinstance(step, Entry):
            yield step


def steps_through(
    entry: Entry,
    start: int,
    wants_value: Callable[[str], bool] | None,
    unpack: Callable[[bytes], bytes],
) -> Iterator[Entry | int]:
    """Also the offset after each compressed sub-batch, which may cost much and hold nothing."""
    manifest = entry.message.properties
    if not isinstance(manifest, Manifest):
        yield entry
        return
    items, address, reader = entry.message.body, entry.message.address, SectionReader()
    values = [] if wants_value is None else manifest.filter_values()
    seq, item_end = entry.seq, 0
    for index in range(manifest.items):
        item_at, first = item_end, seq
        if items[item_at] & SUB_BATCH:
            at, seq = item_at + SUB_BATCH_HEAD, seq + (items[item_at + 1] << 8 | items[item_at + 2])
            item_end = at + read_long(items, item_at + 7)
        else:
            at, seq, item_end = item_at, seq + 1, item_at + 4 + read_long(items, item_at)
        if seq <= start or not (wants_value is None or wants_value(values[index])):
            continue
        data, end = items, item_end
        is_compressed = items[item_at] & SUB_BATCH != 0 and items[item_at] & _COMPRESSION != 0
        if is_compressed:
            data = unpack(items[item_at:item_end])
            at, end = 0, len(data)
        for offset in range(first, seq):
            if at + 4 > end:  # A sub-batch that has fewer than it claims.
                break
            begun, at = at + 4, min(end, at + 4 + read_long(data, at))
            if offset >= start:
                found = Entry(read_item(reader, address, data, begun, at), offset, True)
                found.arrived, found.logged, found.is_bundled = entry.arrived, True, True
                yield found
        if is_compressed:
            yield seq
