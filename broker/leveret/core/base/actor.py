"""Who does something, as the log and a message's history name them."""

from typing import Final

MAX_LABEL: Final = 200


class Actor:
    __slots__ = ("connection", "label", "user")

    def __init__(self, user: str, connection: str, label: str = "") -> None:
        """`connection` is a connection's two addresses, or else the way in, such as `API`.

        `label` is what the client calls itself.
        """
        self.user = user
        self.connection = connection
        self.label = label[:MAX_LABEL]

    def __str__(self) -> str:
        way = f"{self.label!r} ({self.connection})" if self.label else self.connection
        return f"user {self.user!r} on {way}" if self.user else way


API: Final = "the HTTP API"
BROKER: Final = Actor("", "the broker")
CONTROL_SOCKET: Final = Actor("", "the control socket")
TEST: Final = Actor("", "the test")
