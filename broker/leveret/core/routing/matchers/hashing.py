"""The consistent-hash exchange, by weighted rendezvous hashing: every destination draws a lot for
the key and the best wins. So the order of bindings, and thus a restart, changes nothing."""

import math
import re
from typing import Final
from zlib import crc32

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.core.routing.destination import Binding, Destination
from leveret.core.routing.matchers.base import Matcher

PROPERTIES: Final = ("correlation_id", "message_id", "timestamp")
_MASK: Final = 0xFFFFFFFF


def _mix(value: int) -> int:
    for _ in range(2):
        value = (value >> 16 ^ value) * 0x45D9F3B & _MASK
    return value >> 16 ^ value


class HashMatcher(Matcher):
    def __init__(self, arguments: Table) -> None:
        self._header = arguments.text("hash-header")
        self._property = arguments.text("hash-property")
        if self._header is not None and self._property is not None:
            raise PreconditionFailed("hash-header and hash-property are mutually exclusive")
        if self._property is not None and self._property not in PROPERTIES:
            raise PreconditionFailed(f"Unsupported property: {self._property}")
        self._lots: dict[Binding, tuple[int, int]] = {}

    def add(self, binding: Binding) -> None:
        if not re.fullmatch(r"\+?[0-9]{1,18}", binding.key) or int(binding.key) == 0:
            raise PreconditionFailed(
                f"The binding key must be an integer greater than 0: '{binding.key}'"
            )
        self._lots[binding] = _mix(crc32(to_bytes(binding.destination.name))), int(binding.key)

    def remove(self, binding: Binding) -> None:
        del self._lots[binding]

    def match(self, key: str, message: Message) -> list[Destination]:
        if self._header is not None:
            key = str(message.properties.headers().get(self._header))
        elif self._property is not None:
            key = str(message.properties.to_dict().get(self._property))
        hashed: int = crc32(to_bytes(key))
        winner: list[Destination] = []
        best = 0.0
        for binding, (seed, weight) in self._lots.items():
            score = weight / -math.log((_mix(hashed ^ seed) + 0.5) / (_MASK + 1))
            if score > best:
                best, winner = score, [binding.destination]
        return winner
