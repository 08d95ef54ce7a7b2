"""Where the questions about outside users are decided."""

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
            verdict = self.judge(identity, question, partial(verdicts.hear, question))
            if verdict is not None:
                if len(verdicts.known) < MOST_KEPT:
                    verdicts.keep(question, verdict)
                return verdict
            verdicts.awaited[question] = []
        raise Undecided(verdicts, question)

    def has_expired(self, identity: Identity) -> bool:
        return identity.expires <= self._clock.latest
