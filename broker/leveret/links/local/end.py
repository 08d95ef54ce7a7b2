"""The connection: a session, which the node lists among its clients."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from leveret.core.auth.identity import Identity
from leveret.core.base.actor import Actor
from leveret.core.base.counters import Counters, SocketCounts
from leveret.core.base.errors import BrokerError
from leveret.core.clients import ConnectionView
from leveret.core.node import Node
from leveret.core.session import Session
from leveret.links.ends import HUNG_UP, End, Line
from leveret.links.local.line import LocalLine

PROTOCOL = "Direct 0-9-1"
CLOSE_SECONDS = 5  # For what it has published to get its permission.


class LocalEnd(End):
    def __init__(
        self,
        node: Node,
        shown: str,
        vhost: str,
        identity: Identity | None,
        label: str,
        notify: Callable[[], None],
    ) -> None:
        """Raises NotAllowed. `notify` is called when it may have changed something."""
        super().__init__(shown, vhost)
        self.node = node
        self._notify = notify
        self.cluster_name = node.cluster_name()
        self.meter_id = node.meters.new_id()
        self.name = f"link {self.meter_id}"
        self.bytes_received = 0
        self.actor = Actor("" if identity is None else identity.name, self.name, label)
        self.session: Session | None = node.open_session(identity, vhost, self.actor)
        self._connected_at = node.clock.now()
        self._last_number = 0
        node.clients[self] = None
        node.churn["connection_created"] += 1
        self.alarms_changed()

    async def open_line(self) -> Line:
        self.require_open()
        assert self.session is not None
        self._last_number += 1
        return LocalLine(self, self._last_number, self.node, self.session, self._notify)

    async def close(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(CLOSE_SECONDS):
                for line in self._own_lines():
                    await line.errands.all_done.wait()
        self.fail(HUNG_UP)

    def let_go(self) -> None:
        session, self.session = self.session, None
        if session is not None:
            self.node.close_session(session)
            self.node.churn["connection_closed"] += 1
            del self.node.clients[self]
            self._notify()

    def _own_lines(self) -> list[LocalLine]:
        return [line for line in self.lines.values() if isinstance(line, LocalLine)]

    # As one of the node's clients.

    def has_input(self) -> bool:
        return any(line.is_due for line in self._own_lines())

    def traffic(self) -> list[Counters]:
        return [line.counters for line in self._own_lines()]

    def add_socket_counts(self, counts: SocketCounts) -> None:
        pass

    def view(self) -> ConnectionView:
        details: dict[str, Any] = dict.fromkeys(("host", "port", "peer_host", "peer_port"))
        details |= {
            "client_properties": {"connection_name": self.actor.label},
            "connected_at": self._connected_at,
            "protocol": PROTOCOL,
            "ssl": False,
            "state": "running" if self.blocked_by is None else "blocking",
            "user_provided_name": self.actor.label,
        }
        channels = [line.view() for line in self._own_lines()]
        user = self.actor.user or "none"
        return ConnectionView(self.name, user, self.vhost, 0, 0, channels, details)

    def disconnect(self, error: BrokerError) -> None:
        self.fail(error.reply_text, error.code)

    def abort(self) -> None:
        self.fail("the connection was dropped")

    def alarms_changed(self) -> None:
        self.set_blocked(" & ".join(self.node.alarms.values()) or None)
