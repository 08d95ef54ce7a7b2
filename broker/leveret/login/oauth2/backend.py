"""Turns a token into an identity, which has its scopes and not the token."""

from dataclasses import replace

from leveret.config.model import Config
from leveret.config.oauth2 import OAuth2Settings, ResourceServer
from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.core.base.clock import Clock
from leveret.login.backend import Authority, Credentials, Denied
from leveret.login.oauth2 import claims, grants
from leveret.login.oauth2.keyring import Keyring
from leveret.login.oauth2.token import WebToken


def create(config: Config, clock: Clock) -> Authority:
    return OAuth2Backend(config.logins.oauth2, clock)


class OAuth2Backend(Authority):
    def __init__(self, settings: OAuth2Settings, clock: Clock) -> None:
        self._clock = clock
        self._servers = settings.resource_servers
        providers = {server.provider for server in self._servers.values()}
        self._keyrings = {name: Keyring(settings.providers[name], clock) for name in providers}

    async def authenticate(self, credentials: Credentials) -> Identity:
        """The name that the client gives counts for nothing."""
        return await self._identity_in(credentials.password or "")

    async def authorize(self, credentials: Credentials) -> Identity:
        """As on RabbitMQ, tags then come from the other back end alone."""
        return replace(await self.authenticate(credentials), tags=())

    def decide(self, identity: Identity, question: Question) -> bool:
        return grants.allow(identity.grants, question)

    async def renew(self, identity: Identity, secret: str) -> Identity:
        renewed = await self._identity_in(secret)
        if renewed.name != identity.name:
            raise Denied(f"the token is for another user, {renewed.name!r}")
        return renewed

    async def close(self) -> None:
        for keyring in self._keyrings.values():
            await keyring.close()

    async def _identity_in(self, text: str) -> Identity:
        token = WebToken(text)
        server = self._server_for(token.audiences())
        await self._keyrings[server.provider].verify(token)
        expires = token.check_times(self._clock.now())
        scopes = claims.scopes_in(token.claims, server)
        return Identity(
            claims.name_in(token.claims, server),
            tuple(scope.removeprefix("tag:") for scope in scopes if scope.startswith("tag:")),
            grants=grants.from_scopes(scopes, token.claims),
            expires=expires,
        )

    def _server_for(self, audiences: list[str]) -> ResourceServer:
        named = [self._servers[each] for each in audiences if each in self._servers]
        if len(named) > 1:
            raise Denied("the token's audience names more than one resource server")
        found = named or [server for server in self._servers.values() if not server.verify_aud]
        if len(found) != 1:
            raise Denied(f"the token's audience is not {' or '.join(self._servers) or 'known'}")
        return found[0]
