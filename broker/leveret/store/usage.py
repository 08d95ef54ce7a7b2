"""How much a store has been asked to do, and how long it took."""

from dataclasses import dataclass, field

from leveret.core.base.counters import Durations


@dataclass
class Usage:
    commits: Durations = field(default_factory=Durations)
    reads: Durations = field(default_factory=Durations)
    commits_of_definitions: int = 0
    bytes_written: int = 0
    bytes_read: int = 0
