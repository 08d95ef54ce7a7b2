"""What the server has measured of its process, for a protocol that reports on it."""

import secrets


class Vitals:
    def __init__(self, started_at: int) -> None:
        self.started_at = started_at
        self.run_id = secrets.token_hex(20)
        self.ports: dict[str, int] = {}  # The first of each listener.
        self.memory_used = 0
        self.memory_peak = 0
        self.memory_limit = 0
        self.total_memory = 0

    def note_memory(self, used: int, limit: int, total: int) -> None:
        self.memory_used, self.memory_limit, self.total_memory = used, limit, total
        self.memory_peak = max(self.memory_peak, used)
