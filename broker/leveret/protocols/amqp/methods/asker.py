"""Whoever declares queues and exchanges: a client's channel, or a link inside the broker."""

from typing import Any, Protocol

from leveret.core.log.ticket import Ticket
from leveret.core.session import Session
from leveret.protocols.amqp.codec import Method


class Asker(Protocol):
    session: Session
    last_declared_queue: str

    def reply(self, ticket: Ticket | None, method: Method, *values: Any) -> None: ...
