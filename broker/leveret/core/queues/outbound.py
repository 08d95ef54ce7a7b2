"""The dead letters that a queue keeps until every one of their targets has taken them."""

from itertools import chain
from typing import Final

from leveret.core.base.exits import CYCLE, MOVED
from leveret.core.base.message import NEVER, Entry, Message
from leveret.core.base.scheduler import Task
from leveret.core.history.dropped import Casualty
from leveret.core.history.events import HELD_BACK, RELEASED
from leveret.core.log.batch import StoredLog
from leveret.core.log.lane import Lane
from leveret.core.log.log import Log
from leveret.core.log.reader import Steps
from leveret.core.queues.deadletter import DeadLetter, deaths_of
from leveret.core.queues.work import WorkQueue
from leveret.core.routing.destination import Destination

LANE: Final = -1
# This many may be stuck before they hold up those behind them. RabbitMQ's number is 32.
WINDOW: Final = 100
_UNTIL_TAKEN: Final = "until every target of the dead-letter exchange has taken it"


class Attempt:
    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.letter = DeadLetter(entry.message, deaths_of(entry.message))
        self.served: list[Destination] = []  # A restart forgets these, hence "at least once".


class Outbound:
    def __init__(self, queue: WorkQueue, stored: StoredLog | None = None) -> None:
        context = queue.context
        self.log = Log(context.journal, context.journal.messages, queue.key, LANE)
        if stored is not None:
            self.log.recover(stored)
        self._queue = queue
        self._router = context.router
        self._task = Task(context.scheduler, self._retry)
        self._lane = Lane(self.log, context.budget, self._task.soon)
        self._stuck: list[Attempt] = []
        # Once a target has refused one, no later one may pass it there.
        self._refusers: set[Destination] = set()
        queue.dead, queue.dead_bytes = self.log.durable_count, self.log.durable_bytes
        if queue.dead:
            self._task.soon()

    def add(self, message: Message) -> None:
        queue, entry = self._queue, self._lane.admit(message, NEVER, True)
        entry.arrived = queue.context.clock.now()
        self._lane.push(entry)
        self._count(message, 1)
        queue.history.note(HELD_BACK, queue.place, entry.ids, _UNTIL_TAKEN)
        self._send_soon()

    def _count(self, message: Message, sign: int) -> None:
        self._queue.dead += sign
        self._queue.dead_bytes += sign * len(message.body)

    def preview(self) -> Steps:
        return chain([each.entry for each in self._stuck], self._lane.preview(self._lane.count))

    def clear(self) -> None:
        for attempt in self._stuck:
            self._lane.settle(attempt.entry)
        self._lane.clear()
        self._stuck, self._refusers = [], set()
        self._queue.dead = self._queue.dead_bytes = 0

    def _send_soon(self) -> None:
        self._router.run(self._send_new)

    def _retry(self) -> None:
        self._router.run(self._send_all)

    def _send_all(self) -> None:
        self._refusers = set()
        self._stuck = [attempt for attempt in self._stuck if not self._send(attempt)]
        self._send_new()

    def _send_new(self) -> None:
        for _ in range(self._task.scheduler.share):
            if len(self._stuck) >= WINDOW or self._lane.count == 0 or self._lane.peek() is None:
                return
            attempt = Attempt(self._lane.pop())
            if not self._send(attempt):
                self._stuck.append(attempt)
        self._task.soon()

    def _send(self, attempt: Attempt) -> bool:
        """Returns whether it has left."""
        queue, entry = self._queue, attempt.entry
        message, found = attempt.letter.route(self._router, queue.settings)
        targets = [each for each in found if not attempt.letter.would_cycle(each)]
        owed = [each for each in targets if each not in attempt.served]
        # While a retry is due, those that are stuck go first.
        if not self._task.is_waiting or attempt in self._stuck or not self._stuck:
            owed = [target for target in owed if not self._offer(attempt, message, target)]
        if owed or not targets:
            self._router.when_changed(self._task)
            return False
        for each in found:
            if each not in targets:
                casualty = Casualty(queue.place, entry.message, deaths_of(message)[0]["reason"])
                self._router.drop(casualty, message, each, CYCLE)
        self._count(message, -1)
        self._lane.settle(entry)
        self.log.tie(entry)
        queue.context.meters.confirmed_dead_letters += 1
        queue.note_left(entry, MOVED)
        queue.history.note(RELEASED, queue.place, entry.ids)
        queue.offer_room()
        return True

    def _offer(self, attempt: Attempt, message: Message, target: Destination) -> bool:
        if target in self._refusers or (target.limited and target.refuses(len(message.body))):
            self._refusers.add(target)
            target.when_room(self._task)
            return False
        attempt.served.append(target)
        self._count(message, -1)  # Or a queue that is its own target would count it twice.
        target.put(message)
        self._count(message, 1)
        return True
