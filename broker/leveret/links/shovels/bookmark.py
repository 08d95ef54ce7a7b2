"""How far a shovel has come, where its source's acks do not say: in a stream, or in a count."""

from leveret.core.base.message import Message
from leveret.core.base.properties import Properties
from leveret.core.base.table import Table
from leveret.core.log.batch import Record
from leveret.core.vhost import Vhost
from leveret.links.pump import Pump
from leveret.links.shovels.plan import COMPONENT, ShovelPlan
from leveret.operations.intake import OFFSET_HEADER

_NEW_STREAM = "the stream has been made again, and will be read from its start"


class Bookmark:
    def __init__(self, vhost: Vhost | None, name: str, plan: ShovelPlan) -> None:
        """That of a static shovel, which has no vhost, is not stored."""
        self.offset: int | None = None  # Of the first message that has not been passed on.
        self.moved = 0  # Only if it stops after a count.
        self._vhost = vhost
        self._name = name
        self._counts = isinstance(plan.delete_after, int)
        self._moved_before = 0
        self._is_stream_new = False
        source = plan.source
        self._task = repr((
            [uri.shown + uri.hostname for uri in source.uris], source.address or source.queue,
            source.exchange, plan.delete_after, plan.consumer_arguments.fingerprint(),
        ))  # fmt: skip

    def open(self) -> None:
        """Before each pump. One that was stored for another source does not count."""
        stored = self._vhost.parameters.bookmarks if self._vhost else {}
        record: Record = stored.get((COMPONENT, self._name), {})
        if record.get("task") == self._task:
            self.offset, self.moved = record["offset"], record["moved"]
        self._moved_before, self._is_stream_new = self.moved, False

    def resume(self, pump: Pump) -> None:
        """In a stream. If the first message is from before the offset, that is a new one."""
        flow, rewrite, offset = pump.flow, pump.flow.rewrite, self.offset or 0
        assert rewrite is not None
        flow.arguments = Table.decode(flow.arguments.encode())
        flow.arguments.set(OFFSET_HEADER, offset)

        def check_first(message: Message, redelivered: bool) -> Message | None:
            flow.rewrite = rewrite
            if (_offset_in(message.properties) or 0) < offset:
                self._is_stream_new = True
                pump.interrupted(pump.source.end.error(_NEW_STREAM))
            return rewrite(message, redelivered)

        flow.rewrite = check_first

    def follow(self, pump: Pump) -> None:
        before = self.offset, self.moved
        if self._is_stream_new:
            self.offset = 0
        elif (latest := _offset_in(pump.latest)) is not None:
            pending = pump.oldest_pending()
            self.offset = latest + 1 if pending is None else _offset_in(pending)
        if self._counts:
            self.moved = self._moved_before + pump.forwarded
        if (self.offset, self.moved) != before and self._vhost and not self._vhost.closing:
            record = {"task": self._task, "offset": self.offset, "moved": self.moved}
            self._vhost.parameters.mark(COMPONENT, self._name, record)


def _offset_in(properties: Properties) -> int | None:
    may_have_one = OFFSET_HEADER.encode() in properties.raw
    return properties.headers().integer(OFFSET_HEADER) if may_have_one else None
