"""A quorum queue as a client sees one. Its safety comes from the store, not from a quorum."""

from typing import Final

from leveret.core.base.empty import EMPTY
from leveret.core.base.errors import ResourceLocked, Unsupported
from leveret.core.base.exits import DELIVERY_LIMIT, PURGED
from leveret.core.base.message import Entry, Message
from leveret.core.base.meters import AT_LEAST_ONCE
from leveret.core.base.table import Table
from leveret.core.log.log import Log
from leveret.core.log.reader import Steps
from leveret.core.log.records import Records
from leveret.core.queues.amendments import Amendment, Amendments
from leveret.core.queues.consumer import Consumer
from leveret.core.queues.context import Context
from leveret.core.queues.deadletter import note_dead_lettered, with_death
from leveret.core.queues.fair import FairBacklog
from leveret.core.queues.lineup import RankedLineup
from leveret.core.queues.outbound import LANE, Outbound
from leveret.core.queues.work import WorkQueue

RESUME_PERCENT: Final = 80


class QuorumQueue(WorkQueue):
    def __init__(self, context: Context, name: str, arguments: Table) -> None:
        super().__init__(context, name, True, False, arguments)
        self.keeps_transient = True
        self.backlog = FairBacklog(context, self.key, self.task.soon)
        self.lineup = RankedLineup(self.consumers, self.single_active)
        self._refusing = False
        self._outbound: Outbound | None = None
        self._fetched: set[Entry] = set()
        self._leaving: dict[Consumer, None] = EMPTY  # Cancelled, with messages unacked.
        self._amendments = Amendments()
        # One that needs no ack has left before it is sent, and is forgotten but for this.
        self._parting: tuple[Entry, Amendment] | None = None

    def recover(self, records: Records) -> None:
        super().recover(records)
        for stored in records.logs_of(self.key):
            if stored.state.lane == LANE:
                self._outbound = Outbound(self, stored)
        for lane in self.backlog.lanes:
            self._amendments.recover(records, lane.log)

    def logs(self) -> list[Log]:
        return super().logs() + ([] if self._outbound is None else [self._outbound.log])

    def check_deletable(self, if_unused: bool, if_empty: bool) -> None:
        if if_unused or if_empty:
            flag = "if-unused" if if_unused else "if-empty"
            raise Unsupported(
                f"cannot delete {self.label}. queue.delete operations with {flag} flag set "
                "are not supported by quorum queues"
            )

    def destroy(self) -> None:
        super().destroy()
        self._amendments.clear(True)
        if self._outbound is not None:
            self._outbound.clear()

    def purge(self) -> int:
        self._amendments.clear(False)
        return super().purge()

    def clear(self) -> None:
        """A purge spares the dead letters that wait, as on RabbitMQ."""
        super().clear()
        if self._outbound is not None:
            self.note_emptied(self.dead, PURGED)
            self._outbound.clear()

    # Messages.

    def refuses(self, size: int, count_before: int = 0, bytes_before: int = 0) -> bool:
        """As on RabbitMQ: once it is over a limit, and until it is well below."""
        settings = self.settings
        percent = RESUME_PERCENT if self._refusing else 100
        is_rejecting = settings.overflow == "reject-publish"
        self._refusing = is_rejecting and (
            self.ready + self.dead > settings.max_length * percent // 100
            or self.ready_bytes + self.dead_bytes > settings.max_bytes * percent // 100
        )
        return self._refusing or (is_rejecting and not self.fits(count_before, bytes_before))

    def tend(self) -> None:
        self.dispatch()  # What a consumer can take at once does not count towards the limit.
        super().tend()

    def get(self, no_ack: bool) -> Entry | None:
        if self.single_active:
            raise ResourceLocked(
                f"cannot obtain access to locked {self.label}. basic.get operations "
                "are not supported by quorum queues with single active consumer"
            )
        entry = super().get(no_ack)
        if entry is not None and not no_ack:
            self._fetched.add(entry)
        return entry

    def outgoing(self, entry: Entry) -> Message:
        if entry.returns == 0:
            return entry.message
        amendment = self._amendment(entry)
        message = entry.message if amendment is None else amendment.apply(entry.message)
        return message.with_header("x-delivery-count", entry.returns)

    def _log_of(self, entry: Entry) -> Log:
        return self.backlog.lane_for(entry.message).log

    def _amendment(self, entry: Entry) -> Amendment | None:
        if self._parting is not None and self._parting[0] is entry:
            return self._parting[1]
        return self._amendments.find(self._log_of(entry), entry.seq)

    def amend(self, entry: Entry, has_failed: bool, annotations: bytes) -> None:
        if self.deleted or (has_failed and not annotations):
            return
        if not self._amendments.add(self._log_of(entry), entry.seq, has_failed, annotations):
            self.context.notices.warn(self.name, "a consumer's annotations are too large to keep")

    def failures(self, entry: Entry) -> int:
        amendment = self._amendment(entry)
        return max(0, entry.returns - (0 if amendment is None else amendment.excused))

    def check_out(self, entry: Entry, no_ack: bool) -> None:
        if entry.returns and (amendment := self._amendment(entry)) is not None:
            amendment.is_out = True
            if no_ack:
                self._parting = entry, amendment
        super().check_out(entry, no_ack)

    def note_left(self, entry: Entry, reason: str) -> None:
        if not self._amendments.is_empty():
            self._amendments.forget(self._log_of(entry), entry.seq)
        super().note_left(entry, reason)

    def bury(self, entry: Entry, reason: str) -> None:
        if not entry.is_hollow and (amendment := self._amendment(entry)) is not None:
            entry.message = amendment.apply(entry.message)
        super().bury(entry, reason)

    def _note_back(self, entry: Entry) -> None:
        if (amendment := self._amendment(entry)) is not None:
            amendment.is_out = False

    def ack(self, entry: Entry, reason: str) -> None:
        if self._fetched:
            self._fetched.discard(entry)
        super().ack(entry, reason)

    def reject(self, entries: list[Entry], requeue: bool) -> None:
        self._fetched.difference_update(entries)
        super().reject(entries, requeue)

    def give_back(self, entries: list[Entry]) -> None:
        self._fetched.difference_update(entries)
        for entry in entries:
            self._note_back(entry)
        super().give_back(entries)

    def requeue(self, entry: Entry) -> None:
        entry.returns += 1
        if entry.returns > self.settings.delivery_limit:
            self.condemn(entry, DELIVERY_LIMIT)
            return
        if entry.logged:
            self._log_of(entry).record_return(entry)
        self._note_back(entry)
        super().requeue(entry)

    def dead_letter(self, message: Message, reason: str) -> bool:
        if not self.settings.at_least_once:
            return super().dead_letter(message, reason)
        self.context.meters.count_dead_letter(reason, self.type, AT_LEAST_ONCE)
        note_dead_lettered(self, message)
        if self._outbound is None:
            self._outbound = Outbound(self)
        self._outbound.add(with_death(message, self.name, reason, self.context.clock.now()).message)
        return True

    def preview_waiting(self) -> Steps:
        return iter(()) if self._outbound is None else self._outbound.preview()

    # Consumers.

    def check_consumer(self, consumer: Consumer, shared_prefetch: bool) -> None:
        super().check_consumer(consumer, shared_prefetch)
        if shared_prefetch:
            raise Unsupported(f"{self.label} does not support global qos")

    def remove_consumer(self, consumer: Consumer) -> None:
        if consumer.unacked:
            self._leaving = self._leaving or {}
            self._leaving[consumer] = None
        super().remove_consumer(consumer)

    def rejoin(self, consumer: Consumer) -> None:
        if consumer.unacked == 0 and consumer in self._leaving:
            del self._leaving[consumer]
        super().rejoin(consumer)

    def consumer_count(self) -> int:
        """Whoever holds an unacked message counts, even after a cancel or through basic.get."""
        holders = len(self._fetched) + len(self._leaving)
        return holders + (
            min(1, len(self.consumers)) if self.single_active else len(self.consumers)
        )
