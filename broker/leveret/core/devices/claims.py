"""Who may take over an MQTT session. Another user may have left it, or be using it."""

from collections.abc import Callable
from functools import partial

from leveret.core.devices.device import Device, queue_name
from leveret.core.devices.registry import devices_of
from leveret.core.queues.queue import Queue
from leveret.core.session import Session


class SessionClaim:
    """Its checks raise AccessRefused, and change nothing."""

    def __init__(self, session: Session, client_id: str, exchange: str) -> None:
        devices = devices_of(session.vhost)
        self.device = device = devices.by_id.get(client_id)
        self._session = session
        self._exchange = exchange
        self._own = devices.queues_of(client_id)
        self._shared = [] if device is None else devices.shared_by(device)
        for queue in self._own:
            if queue.owner is not None and (device is None or device.occupant is None):
                session.find_queue(queue.name)  # It raises: the queue is another protocol's.

    def is_resumable(self) -> bool:
        """Not another user's, if no queue's rights guard it.

        A stranger could cancel its will, or leave packet ids that would swallow its messages.
        """
        is_foreign = self.device is not None and self.device.is_foreign_to(self._session.user)
        return not is_foreign or bool(self._own or self._shared)

    def require_ending(self) -> None:
        session, device = self._session, self.device
        for queue in self._own:
            session.require("configure", "queue", queue.name)
        for queue in self._shared:  # It may go with the session. A reader could empty it anyway.
            if not session.may("read", "queue", queue.name):
                session.require("configure", "queue", queue.name)
        if device is not None and device.is_foreign_to(session.user):
            self._require_owed(device)
            if not (self._own or self._shared or session.may("write", "exchange", self._exchange)):
                session.require("configure", "queue", queue_name(device.client_id, 1))

    def require_resuming(self) -> None:
        if self.device is not None:
            self._require_owed(self.device)
        queues = self._own + self._shared
        self._session.require_all([check for queue in queues for check in self._to_read(queue)])

    def _require_owed(self, device: Device) -> None:
        """Its messages of QoS 2 have left their queue, which may be gone."""
        if device.sending:
            self._session.require("read", "exchange", self._exchange)

    def _to_read(self, queue: Queue) -> list[Callable[[], None]]:
        session = self._session
        checks: list[Callable[[], None]] = [partial(session.require, "read", "queue", queue.name)]
        for binding in queue.live_incoming() if session.has_topic_permissions() else []:
            source = session.vhost.exchange(binding.source)
            checks.append(partial(session.require_topic, "read", source, binding.key))
        return checks
