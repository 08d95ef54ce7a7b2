"""Packs entries into the chunks that a store keeps. docs/storage.md gives the layout."""

import struct
from typing import Final

from leveret.core.amqp1.sections import properties_in
from leveret.core.base.message import NEVER, NOWHERE, Address, Entry, Message
from leveret.core.base.properties import NO_PROPERTIES
from leveret.core.base.table import Table
from leveret.core.base.text import read_long
from leveret.core.log.batch import Chunk, Share
from leveret.core.log.bundles import BUNDLE_ENCODING, Manifest, end_of
from leveret.core.log.ranges import Ranges

CHUNK_BYTES: Final = 128 * 1024
USUAL_HEAD_BYTES: Final = 56  # A record without its properties and body.

# Sequence number, time, flags, then the sizes of address, copies, properties and body.
_RECORD: Final = struct.Struct(">qqBHIII")
_RECORD_SIZE: Final = 31
_DURABLE: Final = 1
_DEAD_LETTERED: Final = 2
_OLD_DEATHS_SHIFT: Final = 2
# The top byte of a sequence number gives the record's form.
_SEQ_MASK: Final = (1 << 56) - 1
_SHARED: Final = 1 << 56
_HAS_ARRIVAL: Final = 2 << 56  # A second time follows the sizes.
_ENCODING_SHIFT: Final = 58
_ARRIVAL: Final = struct.Struct(">q")
_ARRIVAL_SIZE: Final = 8


def pack(
    log: int, entries: list[Entry], arrivals: bool, chunk_bytes: int = CHUNK_BYTES
) -> list[Chunk]:
    chunks: list[Chunk] = []
    parts: list[bytes] = []
    shares: list[Share] = []
    size = start = arrived = 0
    arrival = b""
    pack_record = _RECORD.pack
    for entry in entries:
        message = entry.message
        address, properties, body = message.address.encoded, message.properties.raw, message.body
        copies = _pack_copies(message.address) if message.address.has_copies() else b""
        flags = (_DURABLE if entry.durable else 0) | (
            _DEAD_LETTERED if message.dead_lettered else 0
        )
        flags |= message.old_deaths << _OLD_DEATHS_SHIFT
        time = entry.arrived if arrivals else entry.due
        if not parts:
            start = entry.seq
        size += _RECORD_SIZE + len(address) + len(properties) + len(body)
        seq = entry.seq
        if message.body_id:
            shares.append(Share(seq, message.body_id, body))
            seq, body = seq | _SHARED, b""
        if not arrivals and entry.arrived != arrived:
            arrived = entry.arrived
            arrival = _ARRIVAL.pack(arrived) if arrived else b""
        if arrival:
            seq, size = seq | _HAS_ARRIVAL, size + _ARRIVAL_SIZE
        seq |= message.properties.encoding << _ENCODING_SHIFT
        head = pack_record(seq, time, flags, len(address), len(copies), len(properties), len(body))
        parts.append(b"%b%b%b%b%b" % (head, arrival, address, copies, properties))
        parts.append(body)
        if size >= chunk_bytes or entry is entries[-1]:
            chunks.append(Chunk(log, start, end_of(entry), b"".join(parts), tuple(shares)))
            parts, shares, size = [], [], 0
    return chunks


def unpack(
    chunk: Chunk, arrivals: bool, start: int = 0, end: int = NEVER, max_weight: int = NEVER
) -> list[Entry]:
    """One whose shared body is no longer there has been settled, and is left out."""
    entries: list[Entry] = []
    address, properties, last_address = NOWHERE, NO_PROPERTIES, b""
    data, shares = chunk.data, {share.seq: share for share in chunk.shares}
    unpack_record = _RECORD.unpack_from
    at = 0
    while at < len(data) and max_weight > 0:
        record: tuple[int, int, int, int, int, int, int] = unpack_record(data, at)
        form, time, flags, address_size, copies_size, properties_size, body_size = record
        seq = form & _SEQ_MASK
        arrival_at = at + _RECORD_SIZE
        address_at = arrival_at + (_ARRIVAL_SIZE if form & _HAS_ARRIVAL else 0)
        properties_at = address_at + address_size + copies_size
        body_at = properties_at + properties_size
        at = body_at + body_size
        if seq >= end:
            break
        encoding = form >> _ENCODING_SHIFT
        count = read_long(data, properties_at) if encoding == BUNDLE_ENCODING else 1
        if seq + count <= start or (form & _SHARED and seq not in shares):
            continue
        stored_address = data[address_at:properties_at]
        if stored_address != last_address:
            address, last_address = _unpack_address(stored_address, address_size), stored_address
        raw = data[properties_at:body_at]
        if raw != properties.raw or encoding != properties.encoding:
            is_bundle = encoding == BUNDLE_ENCODING
            properties = Manifest(raw) if is_bundle else properties_in(encoding, raw)
        message = Message(address, properties, data[body_at:at])
        if form & _SHARED:
            _, message.body_id, message.body = shares[seq]
        message.dead_lettered = flags & _DEAD_LETTERED != 0
        message.old_deaths = flags >> _OLD_DEATHS_SHIFT
        entry = Entry(message, seq, flags & _DURABLE != 0)
        if arrivals:
            entry.arrived = time
        else:
            entry.due = time
            if form & _HAS_ARRIVAL:
                entry.arrived = read_long(data, arrival_at) << 32 | read_long(data, arrival_at + 4)
        entry.logged = True
        entries.append(entry)
        max_weight -= message.weight()
    return entries


def thin(data: bytes, settled: Ranges) -> bytes:
    """Without the records that are settled."""
    kept: list[bytes] = []
    at = 0
    while at < len(data):
        record: tuple[int, int, int, int, int, int, int] = _RECORD.unpack_from(data, at)
        start, at = at, at + _RECORD_SIZE + record[3] + record[4] + record[5] + record[6]
        at += _ARRIVAL_SIZE if record[0] & _HAS_ARRIVAL else 0
        if not settled.holds(record[0] & _SEQ_MASK):
            kept.append(data[start:at])
    return b"".join(kept)


def may_be_thinned(start: int, end: int, size: int, settled: Ranges) -> bool:
    """Whether a chunk is worth reading. One that a queue is being drained through is not."""
    gone = settled.count_within(start, end)
    is_at_head = gone == settled.run_around(0)[1] - start
    return gone > 0 and not is_at_head and (2 * gone >= end - start or size > 2 * CHUNK_BYTES)


def _pack_copies(address: Address) -> bytes:
    return Table.of({"CC": address.cc, "BCC": address.bcc}).encode()


def _unpack_address(data: bytes, address_size: int) -> Address:
    address = Address(data[:address_size])
    if address_size < len(data):
        copies = Table.decode(data[address_size:])
        address.cc, address.bcc = copies.texts("CC"), copies.texts("BCC")
    return address
