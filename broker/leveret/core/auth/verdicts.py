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


GRANTED: Final = Verdict(True)
DENIED: Final = Verdict(False)


class Undecided(Exception):
    """The answer has been sent for."""

    def __init__(self, waiters: list[Callable[[], None]]) -> None:
        super().__init__()
        self.when_over = waiters.append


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
        self.since = 0
        self._has_denial = False

    def hear(self, question: Question, verdict: Verdict) -> None:
        self.known[question] = verdict
        self._has_denial = self._has_denial or not verdict.is_granted
        for waiter in self.awaited.pop(question, []):
            waiter()

    def are_stale(self, now: int) -> bool:
        """As on RabbitMQ, a denial is not remembered."""
        return self._has_denial or len(self.known) > MOST_KEPT or now > self.since + LIFETIME_MS

    def forget(self, now: int) -> None:
        self.known, self.since, self._has_denial = {}, now, False
