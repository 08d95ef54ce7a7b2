"""The plain data that passes between a vhost and its store. Every `end` is exclusive."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

Record = dict[str, Any]


class LogState(NamedTuple):
    id: int
    owner: str  # The key of a definition, or empty if the log is not to survive a restart.
    lane: int
    end: int
    messages: int  # Those that survive a restart.
    body_bytes: int
    delivered_end: int  # Entries below this may have been delivered.
    expiring: bool


class Chunk(NamedTuple):
    log: int
    start: int
    end: int
    data: bytes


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

    def is_empty(self) -> bool:
        return not (self.definitions or self.logs or self.dropped)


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
