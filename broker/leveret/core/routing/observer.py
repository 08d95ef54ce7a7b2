"""Whoever wants to be told what becomes of messages."""

from mypy_extensions import mypyc_attr

from leveret.core.base.message import Entry, Message
from leveret.core.routing.destination import Destination


@mypyc_attr(allow_interpreted_subclasses=True)
class Observer:
    """It must change nothing but a message's `note`. Reasons are those in `base/exits.py`."""

    def refuses(self, message: Message) -> bool:
        """Whether to nack a publish in confirm mode, as a test may ask."""
        return False

    def published(self, vhost: str, message: Message, routed: bool) -> None:
        pass

    def routed(self, message: Message, destinations: list[Destination]) -> None:
        """Where the one just published is about to be put. A full queue may yet refuse it."""

    def entered(self, place: Destination, entry: Entry) -> None:
        pass

    def taken(self, place: Destination, entry: Entry) -> None:
        """It is no longer ready, since someone holds it."""

    def returned(self, place: Destination, entry: Entry, was_delivered: bool) -> None:
        pass

    def left(self, place: Destination, entry: Entry, reason: str) -> None:
        pass

    def emptied(self, place: Destination, count: int, reason: str) -> None:
        """Many have left at once, without being read."""

    def dropped(self, message: Message, target: Destination | None, reason: str) -> None:
        """One that the broker was passing on has not arrived."""
