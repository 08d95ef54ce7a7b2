"""The two links on which a client receives messages: from a queue, and as direct replies."""

from typing import Any

from leveret.core.amqp1.kinds import Described
from leveret.core.amqp1.rendering import Renderer
from leveret.core.amqp1.sections import Sections
from leveret.core.auth.verdicts import Undecided
from leveret.core.base.errors import AccessRefused
from leveret.core.base.message import Entry, Message
from leveret.core.base.table import Table
from leveret.core.events import traffic
from leveret.core.queues.queue import Queue
from leveret.core.queues.unacked import Subscription
from leveret.core.replies import PREFIX, ReplyAddress
from leveret.protocols.amqp1 import addresses, faults
from leveret.protocols.amqp1.faults import LinkFault, SessionFault
from leveret.protocols.amqp1.link import AFTERTHOUGHT_SECONDS, OutgoingLink
from leveret.protocols.amqp1.performatives import SETTLED, AttachFrame
from leveret.protocols.amqp1.windows import Windows


class LinkConsumer(Subscription):
    def __init__(self, link: OutgoingLink, queue: Queue, arguments: Table) -> None:
        windows = link.windows
        # A message that may prove too large for the link is held until it has been sent.
        no_ack = link.is_settled and not link.max_message_size
        super().__init__(windows.holder, queue, str(link.handle), no_ack, False, arguments)
        self.prefetch = 0
        self.is_credited = True
        self._link = link
        self._renderer = Renderer()
        self._failures = 0

    def has_room(self) -> bool:
        return self._link.has_room()

    def deliver(self, entry: Entry) -> None:
        self._failures = self.queue.failures(entry) if entry.redelivered else 0
        properties = entry.message.properties
        if entry.durable and isinstance(properties, Sections) and properties.is_request:
            self._await_store()
        super().deliver(entry)

    def _await_store(self) -> None:
        """RabbitMQ's Go client loses a reply that comes before its request is accepted, which
        cannot happen with a quorum queue there."""
        journal = self.queue.context.journal
        if self.queue.type == "quorum" and not journal.failing:
            self._link.windows.outlet.wait_for(journal.messages.latest())

    def send(self, tag: int, redelivered: bool, message: Message) -> None:
        head, body, tail = self._renderer.render(message, redelivered, self._failures)
        link = self._link
        link.transfer(tag, head, body, tail)
        if link.is_settled and not (self.no_ack or link.windows.is_ended):
            self.holder.let_go_of(tag)

    def announce_cancel(self) -> None:
        self._link.credit = 0
        self._link.windows.fail_soon(self._link.handle, None)

    def ended(self) -> None:
        self.tell("deleted")

    def tell(self, how: str) -> None:
        windows = self._link.windows
        session = windows.session
        traffic.consumer_changed(session.vhost.events, how, session.actor, windows.number, self)


class ConsumingLink(OutgoingLink):
    def __init__(
        self,
        windows: Windows,
        attach: AttachFrame,
        address: str | None,
        queue: Queue,
        arguments: Table,
    ) -> None:
        super().__init__(windows, attach, address, attach.snd_settle_mode == SETTLED)
        self.consumer = LinkConsumer(self, queue, arguments)
        self.filters: dict[Any, Any] = {}
        self._is_early = queue.type == "stream"  # Its first messages do not come with the attach.

    def start(self) -> None:
        self.consumer.tell("created")
        self.windows.outlet.wait_for(self.consumer.queue.delivery_ticket())
        if self._is_early:
            self.windows.connection.loop.call_later(AFTERTHOUGHT_SECONDS, self._begin)

    def _begin(self) -> None:
        self._is_early = False
        if not self.is_closed:
            self.go_on()

    def has_room(self) -> bool:
        return not self._is_early and super().has_room()

    def available(self) -> int:
        consumer = self.consumer
        return consumer.queue.available_to(consumer) if consumer.active else 0

    def go_on(self) -> None:
        if self.credit:
            self.consumer.queue.resume(self.consumer)
        super().go_on()

    def why_broken(self) -> SessionFault:
        queue = self.consumer.queue
        if queue.deleted:
            return LinkFault(faults.RESOURCE_DELETED, f"{queue.label} was deleted")
        try:
            self.windows.session.require("read", "queue", queue.name)
        except AccessRefused as error:
            return SessionFault(faults.UNAUTHORIZED_ACCESS, str(error))
        except Undecided:  # Then no refusal was the cause.
            pass
        return LinkFault(faults.ILLEGAL_STATE, f"{queue.label} cannot be read")

    def close(self) -> None:
        self.credit = 0
        holder = self.windows.holder
        if not holder.closing:
            holder.dismiss(self.consumer, "its link was detached")
        super().close()

    def describe(self) -> dict[str, Any]:
        filters = [
            {"name": name, "descriptor": each.descriptor, "value": _plain(each.value)}
            for name, each in self.filters.items()
            if isinstance(each, Described)
        ]
        return super().describe() | {"queue_name": self.consumer.queue.name, "filter": filters}


def _plain(value: object) -> object:
    if isinstance(value, dict):
        return [{"key": str(key), "value": _plain(each)} for key, each in value.items()]
    if isinstance(value, list):
        return [_plain(each) for each in value]
    return value if value is None or isinstance(value, str | int) else str(value)


class LinkReplies(ReplyAddress):
    def __init__(self, link: OutgoingLink) -> None:
        session = link.windows.session
        super().__init__(session.vhost, link.windows.holder, session.unused_name(PREFIX))
        self._link = link
        self._renderer = Renderer()

    def hand_over(self, message: Message) -> bool:
        link = self._link
        if link.credit <= len(link.posted) or link.is_flooded():
            return False
        reply = b"".join(self._renderer.render(message, False))
        try:
            link.reserve_for(reply)
        except SessionFault:
            return False
        link.post(reply)
        return True


class ReplyLink(OutgoingLink):
    """From what RabbitMQ calls a volatile queue."""

    def __init__(self, windows: Windows, attach: AttachFrame) -> None:
        super().__init__(windows, attach, None, True)
        self.replies = LinkReplies(self)
        self.address = addresses.of_queue(self.replies.name)

    def start(self) -> None:
        self.windows.session.use_name(self.replies.name)
        self.replies.open()

    def close(self) -> None:
        self.replies.close()
        super().close()

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"queue_name": self.replies.name}
