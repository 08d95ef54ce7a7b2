"""Where the questions about outside users are decided."""

from collections.abc import Callable
from functools import partial
from typing import Final

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import DENIED, Question, Undecided, Verdict
from leveret.core.base.clock import Clock

# It calls back once: at once if it knows, and otherwise when it has found out or given up.
Judge = Callable[[Identity, Question, Callable[[Verdict], None]], None]

MOST_AT_ONCE: Final = 50_000  # Questions, in one read from a client's socket.
_EXPIRED: Final = Verdict(False, "the token has expired")
_TOO_MANY: Final = Verdict(False, f"it needs more than {MOST_AT_ONCE} permissions at once")


class Court:
    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.judge: Judge = lambda identity, question, answer: answer(DENIED)

    def verdict(self, identity: Identity, question: Question) -> Verdict:
        """Raises Undecided."""
        if self.has_expired(identity):
            return _EXPIRED
        verdicts = identity.verdicts
        if question not in verdicts.known and question not in verdicts.awaited:
            if len(verdicts.known) + len(verdicts.awaited) >= MOST_AT_ONCE:
                return _TOO_MANY
            verdicts.since = verdicts.since or self.clock.latest
            verdicts.awaited[question] = []
            self.judge(identity, question, partial(verdicts.hear, question))
        if question in verdicts.awaited:
            raise Undecided(verdicts.awaited[question])
        return verdicts.known[question]

    def has_expired(self, identity: Identity) -> bool:
        return identity.expires <= self.clock.latest
