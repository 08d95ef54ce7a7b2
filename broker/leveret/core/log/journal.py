"""Gathers one vhost's changes until the store takes them, and knows who waits for that."""

import json
from collections.abc import Callable
from typing import Final, Protocol

from leveret.core.log.batch import Batch, Chunk, Record

# Publishers wait while this much is yet to be handed to the store.
MAX_UNWRITTEN: Final = 8 * 1024 * 1024


def definition_key(*parts: str) -> str:
    return json.dumps(parts)


class Changed:
    """Something with changes for the next batch."""

    __slots__ = ()

    def add_changes_to(self, batch: Batch) -> None:
        raise NotImplementedError


class PageRequest:
    def __init__(
        self,
        log: int,
        start: int,
        max_bytes: int,
        deliver: Callable[[list[Chunk]], None],
        fail: Callable[[str], None],
    ) -> None:
        self.log = log
        self.start = start
        self.max_bytes = max_bytes
        self.deliver = deliver
        self.fail = fail


class Carrier(Protocol):
    """Takes a journal's batches to the store."""

    def wake(self) -> None: ...
    def read_now(self, log: int, start: int, max_bytes: int) -> list[Chunk]: ...


class Journal:
    """A batch is sealed only between events, so all that one event changes is stored together."""

    def __init__(self, carrier: Carrier | None = None) -> None:
        """Without a carrier there is no store, and nothing is gathered."""
        self.enabled = carrier is not None
        self._carrier = carrier
        self._batch = Batch()
        self._changed: list[Changed] = []
        self._waiters: list[Callable[[], None]] = []
        self._requests: list[PageRequest] = []
        self.has_work = False
        self.failing = False
        self.unwritten = 0
        self.pages_awaited = 0
        # Counts durable appends: if a publish moves it, its confirm waits for the commit.
        self.promises = 0
        self.batch_number = 1
        self._committed = 0
        self._awaited = 0

    def define(self, key: str, record: Record | None) -> None:
        """Store a definition, or with None remove it."""
        if self.enabled:
            self._batch.definitions[key] = record
            self.hold_replies()

    def forget_definitions(self) -> None:
        """Those just made were read from the store, and need not be written back."""
        self._batch.definitions.clear()

    def drop_log(self, log: int) -> None:
        self._batch.dropped.append(log)
        self.hold_replies()

    def note(self, changed: Changed) -> None:
        self._changed.append(changed)
        self._announce()

    def request_page(self, request: PageRequest) -> None:
        self._requests.append(request)
        self.pages_awaited += 1
        self._announce()

    def read_now(self, log: int, start: int, max_bytes: int) -> list[Chunk]:
        """Blocks the broker. It sees every sealed batch, stored yet or not."""
        return [] if self._carrier is None else self._carrier.read_now(log, start, max_bytes)

    def hold_replies(self) -> None:
        """No client may be told that its request is done until the present batch is stored."""
        if self.enabled:
            self._awaited = self.batch_number
            self._announce()

    def holds_replies(self) -> bool:
        return self._awaited > self._committed

    def waiting(self) -> int:
        return len(self._waiters)

    def is_behind(self) -> bool:
        return self.unwritten > MAX_UNWRITTEN

    def after_commit(self, callback: Callable[[], None]) -> None:
        """Call back once everything gathered so far is stored."""
        if self.enabled:
            self._waiters.append(callback)
            self._announce()
        else:
            callback()

    def seal(self) -> tuple[Batch, list[Callable[[], None]]]:
        batch, waiters = self._batch, self._waiters
        for changed in self._changed:  # One of them may add its log to this list.
            changed.add_changes_to(batch)
        self._batch, self._changed, self._waiters = Batch(), [], []
        self.has_work = False
        self.unwritten = 0
        self.batch_number += 1
        return batch, waiters

    def mark_committed(self) -> None:
        self._committed += 1

    def take_page_requests(self) -> list[PageRequest]:
        requests, self._requests = self._requests, []
        return requests

    def _announce(self) -> None:
        if not self.has_work and self._carrier is not None:
            self.has_work = True
            self._carrier.wake()
