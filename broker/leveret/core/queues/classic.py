"""The ordinary queue."""

from leveret.core.base.errors import AccessRefused
from leveret.core.base.exits import MAXLEN
from leveret.core.base.message import Entry, Message
from leveret.core.base.table import Table
from leveret.core.queues.backlog import Backlog
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.context import Context
from leveret.core.queues.lineup import Lineup
from leveret.core.queues.work import WorkQueue


class ClassicQueue(WorkQueue):
    def __init__(
        self, context: Context, name: str, durable: bool, auto_delete: bool, arguments: Table
    ) -> None:
        super().__init__(context, name, durable, auto_delete, arguments)
        max_priority = arguments.integer("x-max-priority") or 0
        self.backlog = Backlog(context, self.key if durable else "", max_priority, self.task.soon)
        self.lineup = Lineup(self.consumers, self.single_active)

    def refuses(self, size: int, count_before: int = 0, bytes_before: int = 0) -> bool:
        if self.settings.overflow == "drop-head":
            return False
        return not self.fits(count_before + 1, bytes_before + size)

    def turn_away(self, message: Message) -> bool:
        settings = self.settings
        if settings.overflow != "reject-publish-dlx" or settings.dead_letter_exchange is None:
            return False
        self.dead_letter(message, MAXLEN)
        return True

    def reject(self, entries: list[Entry], requeue: bool) -> None:
        backlog = self.backlog
        if backlog.max_priority and not requeue:  # The order in which RabbitMQ dead-letters them.
            entries = sorted(entries, key=lambda entry: -backlog.priority_of(entry.message))
        super().reject(entries, requeue)

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        first = next(iter(self.consumers), None)
        taken = first is not None and (consumer.exclusive or first.exclusive)
        if taken or (consumer.exclusive and self.single_active):
            raise AccessRefused(f"{self.label} in exclusive use")
