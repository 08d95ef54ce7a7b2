"""What every type of queue has: a declaration, consumers, and a life that can end by itself."""

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING

from leveret.core.base.clock import Timer
from leveret.core.base.counters import Counters
from leveret.core.base.errors import AccessRefused, PreconditionFailed
from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.base.table import Table
from leveret.core.log.batch import StoredLog
from leveret.core.log.journal import definition_key
from leveret.core.queues.arguments import check_consumer_arguments
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.settings import QueueSettings
from leveret.core.routing.destination import Destination

if TYPE_CHECKING:
    from leveret.core.vhost import Vhost


class Queue(Destination):
    def __init__(
        self, vhost: "Vhost", name: str, durable: bool, auto_delete: bool, arguments: Table
    ) -> None:
        super().__init__("queue", name, vhost.name, durable)
        self.vhost = vhost
        self.type = arguments.text("x-queue-type") or "classic"
        self.key = definition_key("queue", name)
        self.auto_delete = auto_delete
        self.arguments = arguments
        self.owner: object = None
        self.settings = QueueSettings(arguments, Table(), NEVER)
        # A plain dict steps over every deleted key to find its first.
        self.consumers: OrderedDict[Consumer, None] = OrderedDict()
        self.waiters: list[Callable[[], None]] = []
        self.single_active = arguments.get("x-single-active-consumer") is True
        self.ready = 0
        self.ready_bytes = 0
        self.unacked = 0
        self.unacked_bytes = 0
        self.counters = Counters()
        self.last_used = vhost.clock.now()
        self._unused_timer = Timer(vhost.clock, self._expire_if_unused)

    def recover(self, logs: list[StoredLog]) -> None:
        raise NotImplementedError

    def get(self, no_ack: bool) -> Entry | None:
        """The next message. If there is none and yet some are ready, use `when_available`."""
        raise NotImplementedError

    def when_available(self, callback: Callable[[], None]) -> None:
        """Call back once, when there may be a message to get or the queue is gone."""
        if callback not in self.waiters:
            self.waiters.append(callback)

    def call_waiters(self) -> None:
        waiters, self.waiters = self.waiters, []
        for waiter in waiters:
            waiter()

    def ack(self, entry: Entry) -> None:
        raise NotImplementedError

    def reject(self, entries: list[Entry], requeue: bool) -> None:
        raise NotImplementedError

    def rejoin(self, consumer: Consumer) -> None:
        """Like `resume`, but nothing is delivered yet."""

    def resume(self, consumer: Consumer) -> None:
        """Give a consumer that has credit again what it can take."""
        raise NotImplementedError

    def purge(self) -> int:
        raise NotImplementedError

    def clear(self) -> None:
        """Remove every ready message, even from a type of queue that refuses a purge."""
        self.purge()

    def forget_transient(self) -> None:
        self.touch()

    def close(self) -> None:
        """Prepare for a clean stop."""

    def has_room_for(self, message: Message) -> bool:
        return not self.deleted

    def consumer_count(self) -> int:
        """As queue.declare reports it."""
        return len(self.consumers)

    def outgoing(self, entry: Entry) -> Message:
        """The message as its consumer is to see it."""
        return entry.message

    def configure(self, policy: Table) -> None:
        self.settings = QueueSettings(self.arguments, policy, self.vhost.tuning.consumer_timeout)
        self.touch()

    def touch(self) -> None:
        """Count as a use, which puts off `x-expires`."""
        self.last_used = self.vhost.clock.now()
        self._unused_timer.fire_by(self.last_used + self.settings.expires)

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        check_consumer_arguments(consumer.arguments, self.type, self.label)
        first = next(iter(self.consumers), None)
        taken = first is not None and (consumer.exclusive or first.exclusive)
        if self.type == "classic" and (taken or (consumer.exclusive and self.single_active)):
            raise AccessRefused(f"{self.label} in exclusive use")

    def add_consumer(self, consumer: Consumer) -> None:
        """Nothing is delivered until `resume`, so that the client can be answered first."""
        self.consumers[consumer] = None

    def remove_consumer(self, consumer: Consumer) -> None:
        consumer.active = False
        del self.consumers[consumer]
        if not self.consumers:
            self.touch()
            if self.auto_delete and not self.vhost.closing:
                self.vhost.delete_queue(self)

    def cancel_consumers(self) -> None:
        consumers, self.consumers = self.consumers, OrderedDict()
        for consumer in consumers:
            consumer.active = False
            consumer.cancelled()

    def check_deletable(self, if_unused: bool, if_empty: bool) -> None:
        if if_empty and self.ready:
            raise PreconditionFailed(f"{self.label} not empty")
        if if_unused and self.consumers:
            raise PreconditionFailed(f"{self.label} in use")

    def destroy(self) -> None:
        self.deleted = True
        self._unused_timer.cancel()
        self.cancel_consumers()

    def _expire_if_unused(self) -> None:
        if self.consumers:
            return
        due = self.last_used + self.settings.expires
        if due <= self.vhost.clock.now():
            self.vhost.delete_queue(self)
        else:
            self._unused_timer.fire_by(due)
