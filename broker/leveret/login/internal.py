"""The broker's own users."""

from leveret.core.auth.identity import Identity
from leveret.core.node import Node
from leveret.login.backend import Authority, Credentials, Denied

ONLY_LOCAL = "it can only connect from this machine"


class InternalBackend(Authority):
    def __init__(self, node: Node, *, is_only_local: bool = False) -> None:
        self._node = node
        self._is_only_local = is_only_local

    def check(self, credentials: Credentials) -> Identity:
        user, password = self._node.users.get(credentials.name), credentials.password
        if user is None or not (password is None or user.has_password(password)):
            raise Denied("invalid credentials")
        if self._is_only_local and not credentials.is_local:
            raise Denied(ONLY_LOCAL)
        return user.identity()

    async def authenticate(self, credentials: Credentials) -> Identity:
        return self.check(credentials)

    async def authorize(self, credentials: Credentials) -> Identity:
        if credentials.name not in self._node.users:
            raise Denied("there is no such user")
        return self.check(Credentials(credentials.name, None, credentials.is_local))
