"""Where a broker's links get their ends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import cast

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.base.errors import BrokerError
from leveret.links.amqp1.greeting import dial_amqp1
from leveret.links.dialling import dial, greet
from leveret.links.ends import ACCESS_REFUSED, End, LinkError
from leveret.links.local.end import LocalEnd
from leveret.links.remote import RemoteEnd
from leveret.links.uris import AmqpUri
from leveret.login.backend import Credentials
from leveret.operations.waiting import decided
from leveret.protocols.site import Site

# In a cluster, this joins an end to the other node that serves a vhost. False if none does.
Reach = Callable[[str, Identity | None, asyncio.Protocol], Awaitable[bool]]


class Harbour:
    def __init__(self, site: Site, reach: Reach | None = None) -> None:
        self.node = site.node
        self.config = site.config
        self._site = site
        self._reach = reach

    async def open_end(self, uri: AmqpUri, label: str) -> End:
        """`label` names it in lists of connections, and in the history. Raises LinkError."""
        if uri.is_amqp1:
            return await dial_amqp1(uri, label)
        if uri.host is not None:
            return await dial(uri, label)
        identity = await self._log_in(uri, label)
        try:
            if (end := await self._open_elsewhere(uri, identity, label)) is not None:
                return end
            notify = self._site.flusher.notify
            return await decided(
                partial(LocalEnd, self.node, uri.shown, uri.vhost, identity, label, notify)
            )
        except BrokerError as error:
            raise LinkError(f"{uri.shown}: {error.reply_text}", error.code) from None

    async def _open_elsewhere(
        self, uri: AmqpUri, identity: Identity | None, label: str
    ) -> End | None:
        if self._reach is None or uri.vhost in self.node.vhosts:
            return None
        end = RemoteEnd(uri.shown, uri.vhost)
        try:
            async with asyncio.timeout(uri.connection_timeout / 1000):
                if not await self._reach(uri.vhost, identity, cast("asyncio.Protocol", end)):
                    return None
                await greet(end, replace(uri, password=""), {"connection_name": label})
        except OSError:
            raise end.error("the node that serves this vhost does not answer") from None
        return end

    async def _log_in(self, uri: AmqpUri, label: str) -> Identity | None:
        """As on RabbitMQ, a user needs no password here. Without one, all is permitted."""
        if uri.user is None:
            return None
        identity = await self._site.logins.attempt(
            Credentials(uri.user, uri.password, is_local=True), "amqp091", Actor("", label)
        )
        if identity is None:
            raise LinkError(
                f"{uri.shown}: the login of user '{uri.user}' was refused", ACCESS_REFUSED
            )
        return identity
