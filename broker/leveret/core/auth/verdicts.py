"""What an outside back end is asked about a client, and how long its answers hold.

A check never waits. If the answer is not known it raises `Undecided`, before anything has been
changed, and the request is made again when the answer has come. Answers are forgotten only between
requests, so every attempt gets further than the last.
"""

from collections.abc import Callable, Iterable
from typing import Final, NamedTuple

from leveret.core.base.errors import BrokerError

LIFETIME_MS: Final = 60_000
MOST_KEPT: Final = 1000


class Question(NamedTuple):
    vhost: str
    kind: str  # One of vhost, exchange, queue and topic. A topic is named by its exchange.
    name: str = ""
    action: str = ""  # One of configure, write and read.
    key: str = ""  # Of a topic.
    client_id: str | None = None  # Only MQTT has one.
    address: str = ""  # The client's, for a vhost.


class Verdict(NamedTuple):
    is_granted: bool
    trouble: str = ""  # What the client is told, if it is refused for want of a proper answer.


_TOO_SLOW: Final = Verdict(False, "its back end is too slow")


class Undecided(Exception):
    """The answer has been sent for."""

    def __init__(self, verdicts: "Verdicts", question: Question) -> None:
        super().__init__()
        self._verdicts = verdicts
        self._question = question

    def when_over(self, callback: Callable[[], None]) -> None:
        self._verdicts.awaited[self._question].append(callback)

    def give_up(self) -> None:
        """The real answer, when it comes, serves the next request."""
        if self._question in self._verdicts.awaited:
            self._verdicts.hear(self._question, _TOO_SLOW)


def ask_together(checks: Iterable[Callable[[], object]]) -> None:
    """So that a request is not begun again for each of many answers. It refuses nothing."""
    latest: Undecided | None = None
    for check in checks:
        try:
            check()
        except Undecided as undecided:
            latest = undecided
        except BrokerError:
            pass
    if latest is not None:
        raise latest


class Verdicts:
    def __init__(self) -> None:
        self.known: dict[Question, Verdict] = {}
        self.awaited: dict[Question, list[Callable[[], None]]] = {}
        self._denied: list[Question] = []
        self._since = 0

    def keep(self, question: Question, verdict: Verdict) -> None:
        self.known[question] = verdict
        if not verdict.is_granted:
            self._denied.append(question)

    def hear(self, question: Question, verdict: Verdict) -> None:
        self.keep(question, verdict)
        for waiter in self.awaited.pop(question, []):
            waiter()

    def forget_denials(self) -> None:
        while self._denied:
            verdict = self.known.get(question := self._denied.pop())
            if verdict is not None and not verdict.is_granted:
                del self.known[question]

    def are_stale(self, now: int) -> bool:
        self._since = self._since or now
        return len(self.known) >= MOST_KEPT or now > self._since + LIFETIME_MS

    def forget(self) -> None:
        self.known, self._denied, self._since = {}, [], 0
