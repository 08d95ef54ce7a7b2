"""Where the questions about outside users are decided."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Final

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import MOST_KEPT, Question, Undecided, Verdict
from leveret.core.base.clock import Clock
from leveret.core.base.errors import AccessRefused

# It gives the verdict if it knows it. Otherwise it calls back once it has found out, or given up.
Judge = Callable[[Identity, Question, Callable[[Verdict], None]], Verdict | None]

MOST_AT_ONCE: Final = 50_000  # Questions, for one read from a client's socket.
MOST_UNDERWAY: Final = 16  # For one login.
_EXPIRED: Final = Verdict(False, "the token has expired")


class Court:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.judge: Judge = lambda identity, question, answer: Verdict(False)

    def verdict(self, identity: Identity, question: Question) -> Verdict:
        """Raises Undecided."""
        if self.has_expired(identity):
            return _EXPIRED
        verdicts = identity.verdicts
        if (verdict := verdicts.known.get(question)) is not None:
            return verdict
        if question not in verdicts.awaited:
            if len(verdicts.known) + len(verdicts.awaited) >= MOST_AT_ONCE:
                raise AccessRefused(f"a request may need at most {MOST_AT_ONCE} permissions")
            if verdicts.underway >= MOST_UNDERWAY:
                verdicts.queued = verdicts.queued or deque()
                verdicts.queued.append(question)
            elif (verdict := self._ask(identity, question)) is not None:
                if len(verdicts.known) < MOST_KEPT:
                    verdicts.keep(question, verdict)
                return verdict
            verdicts.awaited[question] = []
        raise Undecided(verdicts, question)

    def _ask(self, identity: Identity, question: Question) -> Verdict | None:
        verdict = self.judge(identity, question, partial(self._hear, identity, question))
        if verdict is None:
            identity.verdicts.underway += 1
        return verdict

    def _hear(self, identity: Identity, question: Question, verdict: Verdict) -> None:
        """A back end that has failed is spared the rest, each of which might take as long."""
        verdicts = identity.verdicts
        verdicts.underway -= 1
        while verdicts.queued and verdicts.underway < MOST_UNDERWAY:
            following = verdicts.queued.popleft()
            answer = verdict if verdict.trouble else self._ask(identity, following)
            if answer is not None:
                verdicts.hear(following, answer)
        verdicts.hear(question, verdict)

    def has_expired(self, identity: Identity) -> bool:
        return identity.expires <= self._clock.latest
