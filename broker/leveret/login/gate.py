"""Bounds how long, and how many, wait for a back end."""

import asyncio
import inspect
from collections.abc import Awaitable
from typing import TypeVar

from leveret.core.auth.identity import Identity
from leveret.core.auth.verdicts import Question
from leveret.login.backend import Authority, Credentials, Denied, Unanswered

T = TypeVar("T")

MAX_WAITING = 100_000


class Gate(Authority):
    """Whatever goes wrong behind it comes out as Unanswered."""

    def __init__(self, backend: Authority) -> None:
        self._backend = backend
        self._waiting = 0

    async def authenticate(self, credentials: Credentials) -> Identity:
        return await self._bounded(self._backend.authenticate(credentials))

    async def authorize(self, credentials: Credentials) -> Identity:
        return await self._bounded(self._backend.authorize(credentials))

    def decide(self, identity: Identity, question: Question) -> bool | Awaitable[bool]:
        answer = self._backend.decide(identity, question)
        return answer if isinstance(answer, bool) else self._bounded(answer)

    async def renew(self, identity: Identity, secret: str) -> Identity:
        return await self._bounded(self._backend.renew(identity, secret))

    async def close(self) -> None:
        await self._backend.close()

    async def _bounded(self, call: Awaitable[T]) -> T:
        if self._waiting >= MAX_WAITING:
            if inspect.iscoroutine(call):
                call.close()
            raise Unanswered(f"{MAX_WAITING} questions are already waiting for it")
        self._waiting += 1
        try:
            async with asyncio.timeout(self._backend.patience):
                return await call
        except TimeoutError:
            raise Unanswered(f"no answer in {self._backend.patience:g} s") from None
        except (Denied, Unanswered):
            raise
        except Exception as error:
            # A library's own words may quote what it was given.
            raise Unanswered(f"internal error ({type(error).__name__})") from None
        finally:
            self._waiting -= 1
