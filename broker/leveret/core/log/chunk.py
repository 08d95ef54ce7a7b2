"""Packs entries into the chunks that a store keeps. docs/storage.md gives the layout."""

import struct
from typing import Final

from leveret.core.base.message import NOWHERE, Address, Entry, Message
from leveret.core.base.properties import NO_PROPERTIES, Properties
from leveret.core.base.table import Table
from leveret.core.log.batch import Chunk

CHUNK_BYTES: Final = 128 * 1024

# Sequence number, time, flags, then the sizes of address, copies, properties and body.
_RECORD: Final = struct.Struct(">qqBHIII")
_RECORD_SIZE: Final = 31
_DURABLE: Final = 1
_DEAD_LETTERED: Final = 2
_OLD_DEATHS_SHIFT: Final = 2


def pack(
    log: int, entries: list[Entry], arrivals: bool, chunk_bytes: int = CHUNK_BYTES
) -> list[Chunk]:
    chunks: list[Chunk] = []
    parts: list[bytes] = []
    size = start = 0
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
        parts.append(
            pack_record(
                entry.seq, time, flags, len(address), len(copies), len(properties), len(body)
            )
        )
        parts.append(address + copies)
        parts.append(properties)
        parts.append(body)
        size += _RECORD_SIZE + len(address) + len(properties) + len(body)
        if size >= chunk_bytes or entry is entries[-1]:
            chunks.append(Chunk(log, start, entry.seq + 1, b"".join(parts)))
            parts, size = [], 0
    return chunks


def unpack(data: bytes, arrivals: bool) -> list[Entry]:
    entries: list[Entry] = []
    address, properties, last_address = NOWHERE, NO_PROPERTIES, b""
    unpack_record = _RECORD.unpack_from
    at = 0
    while at < len(data):
        record: tuple[int, int, int, int, int, int, int] = unpack_record(data, at)
        seq, time, flags, address_size, copies_size, properties_size, body_size = record
        at += _RECORD_SIZE
        stored_address = data[at : at + address_size + copies_size]
        if stored_address != last_address:
            address, last_address = _unpack_address(stored_address, address_size), stored_address
        at += address_size + copies_size
        raw = data[at : at + properties_size]
        if raw != properties.raw:
            properties = Properties(raw)
        at += properties_size
        message = Message(address, properties, data[at : at + body_size])
        at += body_size
        message.dead_lettered = flags & _DEAD_LETTERED != 0
        message.old_deaths = flags >> _OLD_DEATHS_SHIFT
        entry = Entry(message, seq, flags & _DURABLE != 0)
        if arrivals:
            entry.arrived = time
        else:
            entry.due = time
        entry.logged = True
        entries.append(entry)
    return entries


def _pack_copies(address: Address) -> bytes:
    return Table.of({"CC": address.cc, "BCC": address.bcc}).encode()


def _unpack_address(data: bytes, address_size: int) -> Address:
    address = Address(data[:address_size])
    if address_size < len(data):
        copies = Table.decode(data[address_size:])
        address.cc, address.bcc = copies.texts("CC"), copies.texts("BCC")
    return address
