"""The receiving end of direct reply-to: replies skip queues, and are lost if nobody reads."""

from typing import Final

from leveret.core.base.exits import MAXLEN
from leveret.core.base.message import Message
from leveret.core.base.meters import DISABLED, VOLATILE
from leveret.core.base.properties import REPLY_TO
from leveret.core.base.text import unique_name
from leveret.core.history.events import DROPPED, HANDED_OVER
from leveret.core.log.ticket import Ticket
from leveret.core.queues.unacked import Holder
from leveret.core.routing.destination import Destination
from leveret.core.vhost import Vhost

PREFIX: Final = f"{REPLY_TO}."


class ReplyAddress(Destination):
    def __init__(self, vhost: Vhost, holder: Holder, name: str = "") -> None:
        super().__init__("queue", name or unique_name(PREFIX), "", False)
        self.place = ("exchange", "")
        self._vhost = vhost
        self._holder = holder

    def hand_over(self, message: Message) -> bool:
        """Returns whether the client has room for it."""
        raise NotImplementedError

    def open(self) -> None:
        self._vhost.router.named[self.name] = self

    def close(self) -> None:
        self.deleted = True
        self._vhost.router.named.pop(self.name, None)

    def put(self, message: Message) -> Ticket | None:
        holder, meters = self._holder, self._vhost.commons.meters
        kind, detail = DROPPED, "it was a direct reply to a client that does not read"
        if not self.deleted and self.hand_over(message):
            kind, detail = HANDED_OVER, "as a direct reply"
            for counters in meters.concerned(holder.counters, self.counters, VOLATILE):
                counters.deliver_no_ack += 1
        elif not self.deleted:
            meters.count_dead_letter(MAXLEN, VOLATILE, DISABLED)
        self._vhost.history.note(kind, self.place, message.properties.ids, detail, holder.actor)
        return None
