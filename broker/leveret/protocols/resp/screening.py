"""What a subscriber may hear, if an outside back end is its authority."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import BrokerError
from leveret.core.base.text import to_text
from leveret.core.session import Session

MAX_HELD_BYTES = 32 * 1024 * 1024
_OVERHEAD = 200


class Screening:
    """Channels were judged at the subscription, as for a binding. A notification names a key too.

    Whatever comes behind one that waits for its verdict waits as well.
    """

    def __init__(self, session: Session, push: Callable[[bytes], None]) -> None:
        self.session = session
        self._push = push
        self._held: deque[tuple[bytes | None, bytes]] = deque()
        self._size = 0

    def is_holding(self) -> bool:
        return len(self._held) > 0

    def is_full(self) -> bool:
        return self._size > MAX_HELD_BYTES

    def offer(self, key: bytes | None, data: bytes) -> None:
        self._held.append((key, data))
        self._size += len(data) + _OVERHEAD
        if len(self._held) == 1:
            self._pass_on()
        else:
            with suppress(Undecided):  # So that its answer is on the way.
                self._allows(key)

    def clear(self) -> None:
        self._held.clear()
        self._size = 0

    def _pass_on(self) -> None:
        while self._held:
            try:
                is_allowed = self._allows(self._held[0][0])
            except Undecided as undecided:
                undecided.when_over(self._pass_on)
                return
            _, data = self._held.popleft()
            self._size -= len(data) + _OVERHEAD
            if is_allowed:
                self._push(data)

    def _allows(self, key: bytes | None) -> bool:
        try:
            self.session.require_unexpired()
            return key is None or self.session.may("read", "key", to_text(key))
        except BrokerError:
            return False
