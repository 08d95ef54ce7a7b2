"""What the connections of every protocol but Redis's do alike."""

import logging
from typing import Final

from leveret.core.auth.identity import Identity
from leveret.core.base.errors import BrokerError, ConnectionForced, InternalError
from leveret.core.log.journal import Journal
from leveret.net.connection import Connection
from leveret.net.heartbeat import Heartbeat
from leveret.protocols.site import Site

log: Final = logging.getLogger("leveret.connection")


def level_for(error: Exception) -> int:
    """For the log. It is no fault of a client's that the broker sends it away."""
    return logging.INFO if isinstance(error, ConnectionForced) else logging.WARNING


class MessagingConnection(Connection):
    def __init__(self, site: Site) -> None:
        super().__init__(site.node, site.flusher)
        self.site = site
        self.watches_stalls = True
        self.is_blocked = False  # An alarm is holding up one of its publishes.
        self._beats: Heartbeat | None = None

    def serve(self, data: bytes) -> None:
        """Like `take`."""
        raise NotImplementedError

    def take(self, data: bytes) -> None:
        load = self.load_on_store()
        self.serve(data)
        if self.load_on_store() > load:
            self.has_added = True

    def is_web(self) -> bool:
        return bool(self.transport.get_extra_info("websocket"))

    def must_wait_to_publish(self, journal: Journal) -> bool:
        """An alarm stops the reading only at a publish, so that consumers go on."""
        self.is_blocked = len(self.node.alarms) > 0
        return self.is_blocked or self.must_wait_for_store(journal)

    def leaves_for(self, vhost: str, identity: Identity) -> bool:
        """Whether another node serves that vhost. If so, the socket is a relay's from now on."""
        if self.is_served_here is None or self.is_served_here(vhost, identity):
            return False
        self.step_aside()
        return True

    def start_beating(self, seconds: float, beat: bytes) -> None:
        """Where each direction has its own interval. Give `start_heartbeats` an empty beat."""
        self._beats = Heartbeat.sending(self.loop, self.outbox, seconds, beat)

    def release(self) -> None:
        if self._beats is not None:
            self._beats.stop()
        super().release()

    def as_broker_error(self, error: Exception) -> BrokerError:
        """Any other is a fault of ours, whose details are only for the log."""
        if isinstance(error, BrokerError):
            return error
        log.error("%s: internal error", self.name, exc_info=error)
        return InternalError(f"{type(error).__name__}; see the broker's log")
