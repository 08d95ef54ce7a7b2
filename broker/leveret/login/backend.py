"""What a back end does. The chain bounds its waits and logs its failures, so it need not."""

from collections.abc import Awaitable
from dataclasses import dataclass, field

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question


@dataclass(frozen=True)
class Credentials:
    name: str
    password: str | None = field(repr=False)  # Without one, a certificate has proved the name.
    is_local: bool = False
    # MQTT says these as it logs in. STOMP and a request to the API may say the first.
    vhost: str | None = None
    client_id: str | None = None


class Denied(Exception):
    """A proper no. The text is for the log, and holds no secret."""


class Unanswered(Exception):
    """The back end is down, or has answered nonsense. The same holds for its text."""


class Authority:
    """Each method may raise Unanswered. Whatever takes time or may block stays off the loop."""

    patience = 15.0  # Seconds, for any one call.

    async def authenticate(self, credentials: Credentials) -> Identity:
        """Raises Denied. The chain fills in the identity's `authority`."""
        raise NotImplementedError

    async def authorize(self, credentials: Credentials) -> Identity:
        """The same, for a name that another back end has authenticated."""
        return await self.authenticate(credentials)

    def decide(self, identity: Identity, question: Question) -> bool | Awaitable[bool]:
        raise NotImplementedError

    async def renew(self, identity: Identity, secret: str) -> Identity:
        """Only for an identity that expires. Raises Denied."""
        raise NotImplementedError

    async def close(self) -> None:
        pass
