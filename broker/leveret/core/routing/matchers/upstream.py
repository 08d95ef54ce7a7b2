"""The exchange that a federation link declares on its upstream, and the rule that ends loops."""

from typing import Final

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Message
from leveret.core.base.properties import Properties
from leveret.core.base.table import Table
from leveret.core.routing.destination import Destination
from leveret.core.routing.matchers.fanout import FanoutMatcher

RECEIVED_FROM: Final = "x-received-from"
MAX_HOPS: Final = "x-max-hops"
_RECEIVED_FROM: Final = b"x-received-from"


class UpstreamMatcher(FanoutMatcher):
    """A fanout for the messages that may go on to one downstream vhost."""

    def __init__(self, arguments: Table) -> None:
        super().__init__()
        if MAX_HOPS not in arguments:
            raise PreconditionFailed(f"Argument {MAX_HOPS} missing")
        if arguments.type_name(MAX_HOPS) != "long":
            raise PreconditionFailed(f"Argument {MAX_HOPS} must be of type long")
        self._max_hops = arguments.integer(MAX_HOPS) or 0
        self._cluster = arguments.text("x-downstream-name")
        self._vhost = arguments.text("x-downstream-vhost")

    def match(self, key: str, message: Message) -> list[Destination]:
        return [] if self.objection(message.properties) else super().match(key, message)

    def objection(self, properties: Properties) -> str:
        """Why such a message must go no further, if it must not."""
        hops = properties.headers().get(RECEIVED_FROM) if has_hopped(properties) else None
        if not isinstance(hops, list):
            return ""
        if has_visited(hops, self._cluster, self._vhost):
            return f"it has been in vhost {self._vhost!r} of {self._cluster!r} already"
        return f"max-hops is {self._max_hops}" if len(hops) >= self._max_hops else ""


def has_hopped(properties: Properties) -> bool:
    """A cheap test, which is wrong only in saying yes."""
    return _RECEIVED_FROM in properties.raw


def has_visited(hops: list[object], cluster: str | None, vhost: str | None) -> bool:
    """A hop of queue federation names neither."""
    if cluster is None or vhost is None:
        return False
    return any(
        isinstance(hop, dict) and hop.get("cluster-name") == cluster and hop.get("vhost") == vhost
        for hop in hops
    )
