"""What the rest of the broker may know of a connection, whatever its protocol."""

from dataclasses import dataclass
from typing import Any, Protocol

from leveret.core.base.counters import Counters
from leveret.core.base.errors import BrokerError
from leveret.core.base.message import Entry
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.queue import Queue
from leveret.core.session import Session


@dataclass
class ChannelView:
    number: int
    counters: Counters
    consumers: list[tuple[Queue, Consumer]]
    details: dict[str, Any]  # Under the names of the management API.


@dataclass
class ConnectionView:
    name: str
    user: str
    vhost: str
    bytes_received: int
    bytes_sent: int
    channels: list[ChannelView]
    details: dict[str, Any]


class Client(Protocol):
    session: Session | None
    yielded: bool  # It has requests left over, and will go on after the others' turn.

    @property
    def transport(self) -> Any: ...
    def is_reading(self) -> bool: ...
    def name(self) -> str: ...
    def traffic(self) -> list[Counters]: ...
    def view(self) -> ConnectionView: ...
    def unacked(self) -> list[tuple[Queue, Entry]]: ...
    def redeliver(self, queue: Queue | None) -> int: ...
    def disconnect(self, error: BrokerError) -> None: ...
    def drop_held_replies(self) -> None: ...
    def abort(self) -> None: ...
    def alarms_changed(self) -> None: ...
    def access_changed(self) -> None: ...
