"""The one way to log in. Its only back end is the broker's own list of users."""

import asyncio
import logging
from collections import Counter

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import BROKER, Actor
from leveret.core.events.logbook import note
from leveret.core.node import Node

ONLY_LOCAL = "it can only connect from this machine"


class Logins:
    def __init__(self, node: Node) -> None:
        self._node = node
        self.outcomes: Counter[tuple[str, bool]] = Counter()  # By protocol, and by success.

    def attempt(
        self,
        name: str,
        password: str | None,
        *,
        protocol: str,
        is_local: bool,
        quietly: bool = False,
        origin: Actor = BROKER,
    ) -> asyncio.Future[Identity | None]:
        """It yields None for a refusal. Without a password, a certificate has proved the name."""
        outcome: asyncio.Future[Identity | None] = asyncio.get_running_loop().create_future()
        user, refusal = self._node.users.get(name), ""
        if user is None or not (password is None or user.has_password(password)):
            refusal = "invalid credentials"
        elif name in self._node.tuning.loopback_users and not is_local:
            refusal = ONLY_LOCAL
        if refusal and not quietly:
            self.log_refusal(name, refusal, origin)
        self.outcomes[protocol, not refusal] += 1
        outcome.set_result(user.identity() if user and not refusal else None)
        return outcome

    def log_refusal(self, name: str, reason: str, origin: Actor) -> None:
        text = f": login refused for user {name!r}: {reason}"
        note(self._node.events.logbook.logins, logging.WARNING, origin, text, text)
