"""The fields that hold Redis's keys in a store. docs/storage.md gives the layout.

A field's name begins with the id of its key, and then has one of the letters below.
"""

import struct
from hashlib import blake2b
from typing import Final

from leveret.core.base.text import read_long
from leveret.core.log.batch import definition_key

LISTS_OWNER: Final = definition_key("lists")  # Of the logs that hold the blocks of all lists.
KINDS: Final = ("list", "stream", "string", "hash", "set", "zset")
BLOCK: Final = b"b"
GROUP: Final = b"g"
RECEIPT: Final = b"i"
MEMBER: Final = b"m"
PENDING: Final = b"p"
ELEMENT: Final = b"e"
PIECE: Final = b"v"
KEY_ID_BYTES: Final = 8
ID_BYTES: Final = 16
NUMBER_BYTES: Final = 6
# The first block's. Positions leave gaps, for blocks that are split.
FIRST_POSITION: Final = 1 << 59
POSITION_STEP: Final = 1 << 16
# More fields than this are removed all at once, by the prefix of their names.
FEW: Final = 1000
# A list no larger than this lies in its key's own field.
INLINE_BYTES: Final = 256
# The same for a string, a hash, a set and a sorted set.
INLINE_VALUE_BYTES: Final = 2048
# SQLite reads a row whole to compare it, so a long one would slow down its neighbours.
PIECE_BYTES: Final = 16 * 1024
# A member's first bytes keep similar members together in the store. Its digest tells them apart.
HEAD_BYTES: Final = 12
DIGEST_BYTES: Final = 16
MEMBER_NAME_BYTES: Final = KEY_ID_BYTES + 1 + HEAD_BYTES + DIGEST_BYTES

KEY_HEAD: Final = struct.Struct(">BBqI")  # Kind, database, expiry, the size of its name.
BLOCK_HEAD: Final = struct.Struct(">qqIHHI")  # Log, entry, its size; skipped, count, size.
GROUP_HEAD: Final = struct.Struct(">16sq")  # Last id, entries read or -1.
MEMBER_HEAD: Final = struct.Struct(">6sqq")  # Its group's number, seen, active.
PENDING_VALUE: Final = struct.Struct(">qq")  # Time, deliveries.
STREAM_TAIL: Final = struct.Struct(">16s16sQ")  # Last id, highest deleted id, entries added.
IDEMPOTENCY: Final = struct.Struct(">IIQQ")  # Seconds, size, added, duplicates. It may follow that.
RECEIPT_VALUE: Final = struct.Struct(">16s16s16s")  # Entry id; digests of producer and message.
_SIZES: Final = [size.to_bytes(4, "big") for size in range(256)]


def key_name(key_id: int) -> bytes:
    return key_id.to_bytes(KEY_ID_BYTES, "big")


def stream_owner(key_id: int) -> str:
    return definition_key("key", key_name(key_id).hex())


def key_value(kind: str, database: int, expires: int, name: bytes, tail: bytes) -> bytes:
    return KEY_HEAD.pack(KINDS.index(kind), database, expires, len(name)) + name + tail


def stream_tail(last_id: int, max_deleted_id: int, added: int) -> bytes:
    return STREAM_TAIL.pack(id_bytes(last_id), id_bytes(max_deleted_id), added)


def block_name(key_id: int, position: int) -> bytes:
    return key_name(key_id) + BLOCK + position.to_bytes(8, "big")


def piece_name(key_id: int, index: int) -> bytes:
    return key_name(key_id) + PIECE + index.to_bytes(4, "big")


def count_pieces(size: int) -> int:
    return (size + PIECE_BYTES - 1) // PIECE_BYTES


def member_name(key_id: int, member: bytes) -> bytes:
    digest = blake2b(member, digest_size=DIGEST_BYTES).digest()
    return key_name(key_id) + ELEMENT + member[:HEAD_BYTES].ljust(HEAD_BYTES) + digest


def numbered_name(key_id: int, letter: bytes, number: int) -> bytes:
    return key_name(key_id) + letter + number.to_bytes(NUMBER_BYTES, "big")


def group_value(last_id: int, entries_read: int | None, name: bytes) -> bytes:
    return GROUP_HEAD.pack(id_bytes(last_id), -1 if entries_read is None else entries_read) + name


def member_value(group: int, seen: int, active: int, name: bytes) -> bytes:
    return MEMBER_HEAD.pack(group.to_bytes(NUMBER_BYTES, "big"), seen, active) + name


def id_bytes(entry_id: int) -> bytes:
    return entry_id.to_bytes(ID_BYTES, "big")


def number_in(data: bytes) -> int:
    return int.from_bytes(data, "big")


def pack_items(items: list[bytes]) -> bytes:
    parts = []
    for item in items:
        size = len(item)
        parts.append(_SIZES[size] if size < len(_SIZES) else size.to_bytes(4, "big"))
        parts.append(item)
    return b"".join(parts)


def unpack_items(data: bytes) -> list[bytes]:
    items, at = [], 0
    while at < len(data):
        end = at + 4 + read_long(data, at)
        items.append(data[at + 4 : end])
        at = end
    return items
