"""The one place that picks a type of queue."""

from leveret.core.base.table import Table
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.context import Context
from leveret.core.queues.queue import Queue
from leveret.core.queues.quorum import QuorumQueue
from leveret.core.queues.stream import StreamQueue


def build_queue(
    context: Context, name: str, durable: bool, auto_delete: bool, arguments: Table
) -> Queue:
    queue_type = arguments.text("x-queue-type")
    queue: Queue
    if queue_type == "quorum":
        queue = QuorumQueue(context, name, arguments)
    elif queue_type == "stream":
        queue = StreamQueue(context, name, arguments)
    else:
        queue = ClassicQueue(context, name, durable, auto_delete, arguments)
    queue.configure()
    return queue
