"""The plain data that passes between a vhost and its store. Every `end` is exclusive."""

import json
from dataclasses import dataclass, field
from typing import Any, Final, NamedTuple

Record = dict[str, Any]

# Messages leave this much of a store free, for the changes that make room in a full one.
RESERVE_BYTES: Final = 256 * 1024
_ROW_BYTES: Final = 200
_FIELD_BYTES: Final = 64


def definition_key(*parts: str) -> str:
    """The first part is the kind of record."""
    return json.dumps(parts)


class LogState(NamedTuple):
    id: int
    owner: str  # The key of a definition, or empty if the log is not to survive a restart.
    lane: int
    end: int
    messages: int  # Those that survive a restart.
    body_bytes: int
    delivered_end: int  # Entries below this may have been delivered.
    expiring: bool


class Share(NamedTuple):
    """An entry's body, which is stored once for all the entries that give its id."""

    seq: int
    body_id: bytes
    body: bytes


class Chunk(NamedTuple):
    log: int
    start: int
    end: int
    data: bytes
    shares: tuple[Share, ...] = ()

    def size(self) -> int:
        return len(self.data) + sum([len(share.body) for share in self.shares])


class Settled(NamedTuple):
    """A whole run of entries that are gone. It replaces any stored run inside it."""

    log: int
    start: int
    end: int


class Returned(NamedTuple):
    log: int
    seq: int
    times: int


@dataclass
class Batch:
    """Stored whole or not at all. Storing it twice does no harm."""

    definitions: dict[str, Record | None] = field(default_factory=dict)
    logs: list[LogState] = field(default_factory=list)
    chunks: list[Chunk] = field(default_factory=list)
    settled: list[Settled] = field(default_factory=list)
    returned: list[Returned] = field(default_factory=list)
    dropped: list[int] = field(default_factory=list)
    fields: dict[bytes, bytes | None] = field(default_factory=dict)
    # After the rest, all fields go whose names begin so. Such a name is not used again.
    cleared: list[bytes] = field(default_factory=list)
    keep_free: int = 0  # The store refuses the batch unless this many bytes are left after it.

    def size(self) -> int:
        """Roughly what it adds to a store."""
        rows = len(self.definitions) + len(self.logs) + len(self.settled) + len(self.returned)
        size = sum([len(chunk.data) + _ROW_BYTES for chunk in self.chunks])
        size += sum([_FIELD_BYTES + len(value) for value in self.fields.values() if value])
        shares = [share for chunk in self.chunks for share in chunk.shares]
        size += sum({share.body_id: len(share.body) for share in shares}.values())
        return (rows + len(shares)) * _ROW_BYTES + size

    def is_empty(self) -> bool:
        return not (self.definitions or self.logs or self.dropped or self.fields or self.cleared)


def joined(parts: list[Batch], keep_free: int) -> Batch:
    """Of two words on one thing, the later holds."""
    whole = Batch(keep_free=keep_free)
    for part in parts:
        whole.definitions.update(part.definitions)
        whole.logs += part.logs
        whole.chunks += part.chunks
        whole.settled += part.settled
        whole.returned += part.returned
        whole.dropped += part.dropped
        whole.fields.update(part.fields)
        whole.cleared += part.cleared
    return whole


@dataclass
class StoredLog:
    state: LogState
    settled: list[Settled] = field(default_factory=list)
    returned: list[Returned] = field(default_factory=list)


@dataclass
class Snapshot:
    """What a vhost needs in order to start: no message bodies."""

    definitions: dict[str, Record] = field(default_factory=dict)
    logs: list[StoredLog] = field(default_factory=list)
    fields: list[tuple[bytes, bytes]] = field(default_factory=list)  # In the order of their names.
