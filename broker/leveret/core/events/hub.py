"""The one place that changes are told to."""

import logging
from collections.abc import Callable, Mapping

from leveret.core.base.actor import BROKER, CONTROL_SOCKET, Actor
from leveret.core.base.clock import Clock
from leveret.core.base.message import Message, build_address
from leveret.core.base.properties import build_properties
from leveret.core.base.summed import SummedLog
from leveret.core.events import terms
from leveret.core.events.logbook import Logbook, note
from leveret.core.routing.courier import Courier
from leveret.core.routing.router import Router

EVENT_EXCHANGE = "amq.rabbitmq.event"


class Events:
    def __init__(self, clock: Clock, courier: Courier, node_name: Callable[[], str]) -> None:
        self.logbook = Logbook(clock)
        self.node_name = node_name
        self.vhost_name: str | None = None  # That of the exchange, if it is enabled.
        self.router: Router | None = None  # That vhost's, while this node serves it.
        self.send_away: Callable[[Message], None] | None = None  # To whichever other node does.
        self._clock = clock
        self._courier = courier

    def audit(self, actor: Actor, deed: str, summed: SummedLog | None = None) -> None:
        """Without `summed` it is an operator's change. Their order matters, so none is a repeat."""
        if summed is not None:
            note(summed, logging.INFO, actor, f" {deed}", deed)
        elif actor is not BROKER:
            note(self.logbook.changes, logging.INFO, actor, f" {deed}", None)

    def is_heard(self) -> bool:
        """Ask before gathering an event's fields, unless the change is rare."""
        if self.router is not None:
            return bool(self.router.exchanges[EVENT_EXCHANGE].bindings)
        return self.vhost_name is not None and self.send_away is not None

    def tell(self, key: str, actor: Actor | None, fields: Mapping[str, object]) -> None:
        if not self.is_heard():
            return
        now = self._clock.now()
        headers = {**fields, "timestamp_in_ms": now}
        if actor is not None:
            is_tool = actor.connection == CONTROL_SOCKET.connection
            nobody = "rmq-cli" if is_tool else "rmq-internal"
            headers["user_who_performed_action"] = actor.user or nobody
        properties = {"delivery_mode": 2, "timestamp": now // 1000, "headers": terms.fit(headers)}
        event = Message(build_address(EVENT_EXCHANGE, key), build_properties(properties), b"")
        if self.router is None and self.send_away is not None:
            self.send_away(event)
        else:
            self.publish(event)

    def publish(self, event: Message) -> None:
        if self.router is not None:
            self._courier.send(self.router, self.router.exchanges[EVENT_EXCHANGE], event)
