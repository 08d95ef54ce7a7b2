"""What producers have lately added to a stream, so that a repeat adds nothing."""

from collections import OrderedDict
from hashlib import blake2b
from typing import Final, NamedTuple

from sortedcontainers import SortedList

from leveret.core.base.message import NEVER
from leveret.core.keys import rows
from leveret.core.keys.database import Key

DEFAULT_SECONDS: Final = 100
DEFAULT_SIZE: Final = 100


def digest(text: bytes) -> bytes:
    """However long a client's ids are, they take the same room."""
    return blake2b(text, digest_size=rows.DIGEST_BYTES).digest()


class Token(NamedTuple):
    """The digests of a producer's id, and of its own id for a message."""

    producer: bytes
    message: bytes


class Receipt(NamedTuple):
    entry_id: int
    number: int
    token: Token


class Idempotency:
    """A receipt lasts for `seconds` from the time in its entry's id. A producer has `size`."""

    def __init__(self, stream: Key) -> None:
        self.seconds = DEFAULT_SECONDS
        self.size = DEFAULT_SIZE
        self.added = 0
        self.duplicates = 0
        self.producers: dict[bytes, OrderedDict[bytes, Receipt]] = {}
        self.receipts: SortedList[Receipt] = SortedList()
        self._stream = stream
        self._last_number = 0

    def find(self, token: Token) -> int | None:
        own = self.producers.get(token.producer)
        return own[token.message].entry_id if own and token.message in own else None

    def record(self, token: Token, entry_id: int) -> None:
        self._store(Receipt(entry_id, self._last_number + 1, token))
        own = self.producers[token.producer]
        if len(own) > self.size:
            self._forget(next(iter(own.values())))
        self.added += 1
        self._stream.expire_at(self._stream.expires)
        self._stream.save()

    def displaces(self, token: Token) -> bool:
        return len(self.producers.get(token.producer, ())) == self.size

    def configure(self, seconds: int, size: int) -> None:
        """As in Redis, a change forgets everything."""
        if (seconds, size) != (self.seconds, self.size):
            self.seconds, self.size = seconds, size
            self.expire(NEVER)
            self._stream.save()

    def first_expiry(self) -> int:
        return (self.receipts[0].entry_id >> 64) + self.seconds * 1000 if self.receipts else NEVER

    def expire(self, now: int) -> None:
        while self.receipts and min(self.first_expiry(), NEVER) <= now:
            self._forget(self.receipts[0])
        self._stream.expire_at(self._stream.expires)

    def copy_to(self, twin: "Idempotency") -> None:
        twin.unpack(self.pack())
        for own in self.producers.values():
            for receipt in own.values():
                twin._store(receipt)

    def destroy(self) -> None:
        track = self._stream.database.track
        if len(self.receipts) > rows.FEW:
            track.clear(rows.key_name(self._stream.id) + rows.RECEIPT)
        else:
            for receipt in self.receipts:
                track.put(self._name(receipt), None)

    # The store.

    def pack(self) -> bytes:
        return rows.IDEMPOTENCY.pack(self.seconds, self.size, self.added, self.duplicates)

    def unpack(self, data: bytes) -> None:
        self.seconds, self.size, self.added, self.duplicates = rows.IDEMPOTENCY.unpack(data)

    def recover(self, number: int, value: bytes) -> None:
        entry_id, producer, message = rows.RECEIPT_VALUE.unpack(value)
        self._keep(Receipt(rows.number_in(entry_id), number, Token(producer, message)))

    def _keep(self, receipt: Receipt) -> None:
        producer, message = receipt.token
        self.producers.setdefault(producer, OrderedDict())[message] = receipt
        self.receipts.add(receipt)
        self._last_number = max(self._last_number, receipt.number)

    def _store(self, receipt: Receipt) -> None:
        self._keep(receipt)
        value = rows.RECEIPT_VALUE.pack(rows.id_bytes(receipt.entry_id), *receipt.token)
        self._stream.database.track.put(self._name(receipt), value)

    def _forget(self, receipt: Receipt) -> None:
        producer, message = receipt.token
        del self.producers[producer][message]
        if not self.producers[producer]:
            del self.producers[producer]
        self.receipts.remove(receipt)
        self._stream.database.track.put(self._name(receipt), None)

    def _name(self, receipt: Receipt) -> bytes:
        return rows.numbered_name(self._stream.id, rows.RECEIPT, receipt.number)
