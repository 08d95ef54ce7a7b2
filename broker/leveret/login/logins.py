"""The one way to log in. Its only back end is the broker's own list of users."""

import asyncio
import logging
from collections import Counter

from leveret.core.auth.identity import Identity
from leveret.core.node import Node

log = logging.getLogger("leveret")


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
    ) -> asyncio.Future[Identity | None]:
        """It yields None for a refusal. Without a password, a certificate has proved the name."""
        outcome: asyncio.Future[Identity | None] = asyncio.get_running_loop().create_future()
        user, refusal = self._node.users.get(name), ""
        if user is None or not (password is None or user.has_password(password)):
            refusal = "login refused for user %r: invalid credentials"
        elif name in self._node.tuning.loopback_users and not is_local:
            refusal = "login refused: user %r can only connect from this machine"
        if refusal and not quietly:
            log.warning(refusal, name)
        self.outcomes[protocol, not refusal] += 1
        outcome.set_result(user.identity() if user and not refusal else None)
        return outcome
