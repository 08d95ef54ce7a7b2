"""The one way to log in: along the chain of back ends, until one says yes."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from leveret.config.logins import ONLY_INTERNAL, Pairing
from leveret.config.model import Config
from leveret.core.auth.identity import INTERNAL, Identity, without_token
from leveret.core.auth.verdicts import Question, Verdict
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.message import NEVER
from leveret.core.events.logbook import note
from leveret.core.node import Node
from leveret.login.backend import Credentials, Denied, Unanswered
from leveret.login.backends import make_backends
from leveret.login.cache import Cache
from leveret.login.internal import ONLY_LOCAL, InternalBackend

T = TypeVar("T")

_UNANSWERED = Verdict(False, "its back end gave no answer. For details see the broker logfile.")


class Logins:
    def __init__(self, node: Node, config: Config) -> None:
        """Raises StartupError."""
        self._node = node
        self._chain = config.logins.chain
        self._api_chain = config.logins.api_chain or self._chain
        self._backends = make_backends(self._chain + self._api_chain, config, node)
        self._internal = InternalBackend(node)
        self._tasks: set[asyncio.Task[Any]] = set()
        self.outcomes: Counter[tuple[str, bool]] = Counter()  # By protocol, and by success.
        node.court.judge = self._judge

    def attempt(
        self,
        credentials: Credentials,
        protocol: str,
        origin: Actor = BROKER,
        *,
        is_unasked: bool = False,
    ) -> asyncio.Future[Identity | None]:
        """It yields None for a refusal. One that `is_unasked` for by the client logs no refusal.

        Nor are outside back ends troubled with it, if it is only for the usual guest.
        """
        chain = self._api_chain if protocol == "http" else self._chain
        if is_unasked and credentials.name == "guest":
            chain = [pairing for pairing in chain if pairing in ONLY_INTERNAL]
        log_to = None if is_unasked else origin
        if chain and chain != ONLY_INTERNAL:
            return self._start(self._walk(chain, credentials, protocol, log_to))
        try:
            found = self._internal.check(credentials) if chain else "invalid credentials"
        except Denied as refusal:
            found = str(refusal)
        return _done(self._conclude(found, credentials, protocol, log_to))

    def renew(
        self, identity: Identity, secret: str, origin: Actor
    ) -> asyncio.Future[Identity | None]:
        """As on RabbitMQ, any secret will do for an identity that never expires."""
        if identity.expires == NEVER:
            return _done(identity)
        return self._start(self._renew(identity, secret, origin))

    def log_refusal(self, name: str, reason: str, origin: Actor) -> None:
        self._warn(origin, f": login refused for user {without_token(name)!r}: {reason}")

    def clear_cache(self) -> None:
        for backend in self._backends.values():
            if isinstance(backend, Cache):
                backend.clear()

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        for backend in self._backends.values():
            await backend.close()

    # The chain.

    async def _walk(
        self, chain: list[Pairing], credentials: Credentials, protocol: str, origin: Actor | None
    ) -> Identity | None:
        reasons = []
        for pairing in chain:
            try:
                identity = await self._take(pairing, credentials)
            except Denied as refusal:
                reasons.append(str(refusal))
            else:
                return self._conclude(identity, credentials, protocol, origin)
        return self._conclude("; ".join(reasons), credentials, protocol, origin)

    async def _take(self, pairing: Pairing, credentials: Credentials) -> Identity:
        authn, authz = (self._backends[name] for name in pairing)
        proved = judged = await self._hear(pairing.authn, authn.authenticate(credentials))
        if pairing.authz != pairing.authn:
            named = replace(credentials, name=proved.name)
            judged = await self._hear(pairing.authz, authz.authorize(named))
        is_internal = isinstance(authz, InternalBackend)
        return replace(
            judged,
            name=proved.name,
            tags=tuple(dict.fromkeys(proved.tags + judged.tags)),
            authority=INTERNAL if is_internal else pairing.authz,
            outside_tags=() if isinstance(authn, InternalBackend) else proved.tags,
            is_proved_outside=not isinstance(authn, InternalBackend),
        )

    async def _hear(self, backend: str, call: Awaitable[Identity]) -> Identity:
        try:
            identity = await call
        except Unanswered as failure:
            self._log_failure(backend, failure)
            raise Denied(f"{backend}: {failure}") from None
        except Denied as refusal:
            raise Denied(f"{backend}: {refusal}") from None
        if identity.expires <= self._node.clock.now():  # It has outlived itself in the cache.
            raise Denied(f"{backend}: the token has expired")
        return identity

    def _conclude(
        self, found: Identity | str, credentials: Credentials, protocol: str, origin: Actor | None
    ) -> Identity | None:
        """`found` may be the reason for a refusal. The API has its own words for a stranger."""
        is_confined = isinstance(found, Identity) and found.name in self._node.tuning.loopback_users
        if is_confined and not credentials.is_local and protocol != "http":
            found = ONLY_LOCAL
        self.outcomes[protocol, isinstance(found, Identity)] += 1
        if isinstance(found, Identity):
            return found
        if origin is not None:
            self.log_refusal(credentials.name, found, origin)
        return None

    async def _renew(self, identity: Identity, secret: str, origin: Actor) -> Identity | None:
        name = identity.authority
        try:
            renewed = await self._hear(name, self._backends[name].renew(identity, secret))
        except Denied as refusal:
            self._warn(origin, f": a new secret was refused: {refusal}")
            return None
        return replace(
            renewed,
            name=identity.name,
            tags=identity.tags,
            authority=name,
            is_proved_outside=identity.is_proved_outside,
        )

    # Permissions.

    def _judge(
        self, identity: Identity, question: Question, answer: Callable[[Verdict], None]
    ) -> Verdict | None:
        try:
            backend = self._backends.get(identity.authority)
            if backend is None:
                raise Unanswered("another node has used it, and this node is not configured to")
            decision = backend.decide(identity, question)
        except Unanswered as failure:
            self._log_failure(identity.authority, failure)
            return _UNANSWERED
        if isinstance(decision, bool):
            return Verdict(decision)
        self._start(self._await_decision(identity.authority, decision, answer))
        return None

    async def _await_decision(
        self, backend: str, decision: Awaitable[bool], answer: Callable[[Verdict], None]
    ) -> None:
        try:
            verdict = Verdict(await decision)
        except Unanswered as failure:
            self._log_failure(backend, failure)
            verdict = _UNANSWERED
        answer(verdict)

    def _start(self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _log_failure(self, backend: str, failure: Unanswered) -> None:
        text = f"the {backend} back end gave no answer, which counts as a no: {failure}"
        self._node.events.logbook.backends.write(logging.ERROR, text, backend, text)

    def _warn(self, origin: Actor, text: str) -> None:
        note(self._node.events.logbook.logins, logging.WARNING, origin, text, text)


def _done(identity: Identity | None) -> asyncio.Future[Identity | None]:
    outcome: asyncio.Future[Identity | None] = asyncio.get_running_loop().create_future()
    outcome.set_result(identity)
    return outcome
