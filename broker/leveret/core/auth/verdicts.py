"""What an outside back end is asked about a client, and how long its answers hold.

A check never waits. If the answer is not known it raises `Undecided`, before anything has been
changed, and the request is made again when the answer has come. Answers are forgotten only between
requests, so every attempt gets further than the last.
"""

from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from typing import Final, NamedTuple

from leveret.core.base.errors import BrokerError

LIFETIME_MS: Final = 60_000
MOST_KEPT: Final = 10_000


class Question(NamedTuple):
    vhost: str
    kind: str  # One of vhost, exchange, queue and topic. A topic is named by its exchange.
    name: str = ""
    action: str = ""  # One of configure, write and read.
    key: str = ""  # Of a topic.
    client_id: str | None = None  # Only MQTT has one.
    address: str = ""  # The client's, for a vhost.

    def subject(self) -> str:
        """RabbitMQ's back ends have one setting for each."""
        return self.kind if self.kind in ("vhost", "topic") else "resource"


class Verdict(NamedTuple):
    is_granted: bool
    trouble: str = ""  # What the client is told, if it is refused for want of a proper answer.


_TOO_SLOW: Final = Verdict(False, "its back end is too slow")


class Undecided(Exception):
    """The answers have been sent for."""

    def __init__(self, verdicts: "Verdicts", question: Question) -> None:
        super().__init__()
        self.questions = [question]
        self._verdicts = verdicts

    def when_over(self, callback: Callable[[], None]) -> None:
        questions, awaited = self.questions, self._verdicts.awaited
        while questions and questions[-1] not in awaited:
            questions.pop()
        if questions:
            awaited[questions[-1]].append(partial(self.when_over, callback))
        else:
            callback()

    def give_up(self) -> None:
        """A real answer, when it comes, serves the next request."""
        for question in list(self.questions):
            if question in self._verdicts.awaited:
                self._verdicts.hear(question, _TOO_SLOW)


def ask_together(checks: Iterable[Callable[[], object]]) -> None:
    """So that a request is not begun again for each of many answers. It refuses nothing."""
    first: Undecided | None = None
    for check in checks:
        try:
            check()
        except Undecided as undecided:
            if first is None:
                first = undecided
            else:
                first.questions += undecided.questions
        except BrokerError:
            pass
    if first is not None:
        raise first


class Verdicts:
    def __init__(self) -> None:
        self.known: dict[Question, Verdict] = {}
        self.awaited: dict[Question, list[Callable[[], None]]] = {}
        self.underway = 0
        self.queued: deque[Question] | None = None  # Those of the awaited that are not yet asked.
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

    def abandon(self) -> None:
        """Its session has ended."""
        while self.queued:
            self.awaited.pop(self.queued.pop(), None)

    def forget(self) -> None:
        self.known, self._denied, self._since = {}, [], 0
