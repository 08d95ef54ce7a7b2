"""Keeps an outside user's requests in order while one of them waits for a permission."""

from asyncio import Event
from collections import deque
from collections.abc import Callable

from leveret.core.auth.verdicts import Undecided
from leveret.core.session import Session


class Errands:
    def __init__(self, session: Session, on_progress: Callable[[], None]) -> None:
        self.deeds: deque[Callable[[], None]] = deque()
        self.all_done = Event()
        self.all_done.set()
        self._session = session
        self._on_progress = on_progress

    def do_in_turn(self, deed: Callable[[], None]) -> None:
        self.deeds.append(deed)
        if len(self.deeds) == 1:
            self._session.review_verdicts()
            self._catch_up()

    def abandon(self) -> None:
        self.deeds.clear()
        self.all_done.set()

    def _catch_up(self) -> None:
        while self.deeds:
            try:
                self.deeds[0]()
            except Undecided as undecided:
                self.all_done.clear()
                undecided.when_over(self._on_verdict)
                return
            if self.deeds:  # Or else that one has had them abandoned.
                self.deeds.popleft()
        self.all_done.set()

    def _on_verdict(self) -> None:
        self._catch_up()
        self._on_progress()
