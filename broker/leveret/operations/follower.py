"""Follows each published message through the node, and keeps its fates up to date.

A message carries its journey as a note, which its dead letters inherit. The store keeps no notes,
so a message that is at rest is also known by its place there.
"""

from collections import deque
from collections.abc import Callable, Hashable

from leveret.core.base import exits
from leveret.core.base.message import Entry, Message
from leveret.core.node import Node
from leveret.core.queues.deadletter import deaths_of
from leveret.core.queues.queue import Queue
from leveret.core.queues.work import WorkQueue
from leveret.core.routing.destination import Destination, describe
from leveret.core.routing.observer import Observer
from leveret.operations.fates import Journey, Outcome, Register, Stay

MAX_JOURNEYS = 10_000
MAX_FATES = 200_000
RESTART = "restart"
_DEATHS = (exits.REJECTED, exits.EXPIRED, exits.MAXLEN, exits.DELIVERY_LIMIT)


class Follower(Observer):
    def __init__(self, node: Callable[[], Node]) -> None:
        self._node = node
        self._journeys: deque[Journey] = deque()
        self._count = 0
        self._present = Register()
        self._delays: dict[Destination, tuple[str, str]] = {}
        self._arriving: Message | None = None
        self._expected: dict[Destination, Stay] = {}

    def forget_journeys(self) -> None:
        while self._journeys:
            self._forget_oldest()

    def begin_journey(self, message: Message, routed: bool) -> Journey:
        journey = message.note = Journey()
        if routed:
            self._journeys.append(journey)
        else:
            journey.stays.append(Stay(journey, "", "unroutable", ""))
        return journey

    def recovered(self) -> None:
        """The node has been restarted, with what was durable."""
        self._learn_delays()
        for stay in self._present.everywhere():
            if not stay.is_durable:
                self._end(stay, "dropped", RESTART)
            elif stay.state == "delivered":
                stay.state, stay.held = "waiting", 0

    # What the node tells.

    def routed(self, message: Message, destinations: list[Destination]) -> None:
        self._arriving, self._expected = message, {}
        if not (journey := _journey_of(message)):
            return
        for place in destinations:
            if isinstance(place, Queue) or place.kind == "delay":
                # Unless it enters, which is told next.
                stay = self._add(journey, self._name(place), "dropped", exits.REFUSED)
                self._expected[place] = stay
                if isinstance(place, Queue) and place.settings.overflow == "reject-publish-dlx":
                    journey.deaths[place.name] = stay
            else:
                receiver = "Redis subscribers" if place.kind == "subscribers" else "a direct reply"
                self._add(journey, "", "sent").to.append(receiver)
        self._trim()

    def entered(self, place: Destination, entry: Entry) -> None:
        message, name = entry.message, self._name(place)
        if not (journey := _journey_of(message) or self._journey_of_letter(place, message)):
            return
        stay = self._expected.pop(place, None) if message is self._arriving else None
        if stay is None:
            stay, journey.moved_to = self._add(journey, name, "waiting"), [name]
            if isinstance(place, Queue):
                _pass_on(journey, message, [name])
        stay.state, stay.reason, stay.is_durable = _resting_state(place), "", entry.durable
        self._present.file(stay, self._home(place), _key(place, entry))
        self._trim()

    def taken(self, place: Destination, entry: Entry) -> None:
        if stay := self._find(place, entry):
            stay.state, stay.held, stay.journey.moved_to = "delivered", id(entry), []
            stay.deliveries += 1

    def returned(self, place: Destination, entry: Entry, was_delivered: bool) -> None:
        if stay := self._find(place, entry):
            stay.state, stay.held = "waiting", 0
            stay.deliveries -= not was_delivered

    def left(self, place: Destination, entry: Entry, reason: str) -> None:
        if reason == exits.MOVED and self._is_own_letter(place, entry):
            if letter := self._present.first(place.label, _letter_key(entry.message)):
                self._present.unfile(letter)
        elif stay := self._find(place, entry):
            self._leave(stay, place, entry, reason)

    def emptied(self, place: Destination, count: int, reason: str) -> None:
        home = self._home(place)
        if reason == exits.RETENTION:
            doomed = self._before_start(place)
        else:
            spared = () if reason == exits.DELETED else ("delivered", "dead-lettered")
            doomed = [stay for stay in self._present.stays_in(home) if stay.state not in spared]
        for stay in doomed:
            self._end(stay, "dropped", reason)
        if reason == exits.DELETED:
            self._delays.pop(place, None)

    def dropped(self, message: Message, target: Destination | None, reason: str) -> None:
        if not (journey := _journey_of(message)):
            return
        if target is None:
            _pass_on(journey, message, [])
            self._add(journey, "", "unroutable")
        else:
            _pass_on(journey, message, [target.name])
            stay = self._add(journey, target.name, "dropped", reason)
            if reason == exits.REFUSED:
                journey.deaths[target.name] = stay
        self._trim()

    # Leaving.

    def _leave(self, stay: Stay, place: Destination, entry: Entry, reason: str) -> None:
        if not isinstance(place, Queue):
            self._end(stay, "released")
        elif reason == exits.CONSUMED:
            self._end(stay, "acked")
        elif reason == exits.MOVED:
            stay.to = stay.journey.moved_to
            stay.deliveries -= stay.held != 0  # The mover is no consumer.
            self._end(stay, "moved")
        elif reason in _DEATHS and place.settings.dead_letter_exchange is not None:
            self._end(stay, "dead-lettered", reason)
            stay.journey.deaths[place.name] = stay
            if place.settings.at_least_once:
                self._present.file(stay, place.label, _letter_key(entry.message))
        elif reason == exits.EXPIRED:
            self._end(stay, "expired")
        else:
            self._end(stay, "dropped", reason)

    def _end(self, stay: Stay, state: Outcome, reason: str = "") -> None:
        stay.state, stay.reason, stay.held = state, reason, 0
        self._present.unfile(stay)

    def _before_start(self, place: Destination) -> list[Stay]:
        entries = place.timeline() if isinstance(place, Queue) else None
        start = entries.start() if entries else 0
        return self._present.stays_in(place.label, lambda at: isinstance(at, int) and at < start)

    # A queue that dead-letters at least once keeps its letters, under numbers of their own.

    def _is_own_letter(self, place: Destination, entry: Entry) -> bool:
        if _died_in(entry.message) != place.name:
            return False
        namesake = self._present.first(place.label, _key(place, entry))
        return namesake is None or namesake.held != id(entry)

    def _journey_of_letter(self, place: Destination, message: Message) -> Journey | None:
        if message.note is not None or not isinstance(place, Queue):
            return None
        home = describe("queue", _died_in(message) or "", place.context.vhost_name)
        letter = self._present.first(home, _letter_key(message)) if home in self._present else None
        if letter is None:
            return None
        message.note = letter.journey
        return letter.journey

    # Finding a stay.

    def _find(self, place: Destination, entry: Entry) -> Stay | None:
        stay = self._present.first(self._home(place), _key(place, entry))
        if stay and not entry.is_hollow:
            entry.message.note = stay.journey  # It may have been read from the store.
        return stay

    def _name(self, place: Destination) -> str:
        return self._delayer(place)[0] if place.kind == "delay" else place.name

    def _home(self, place: Destination) -> str:
        return self._delayer(place)[1] if place.kind == "delay" else place.label

    def _delayer(self, place: Destination) -> tuple[str, str]:
        """The name and label of the exchange that a place of delay belongs to."""
        if place not in self._delays and not place.deleted:
            self._learn_delays()
        return self._delays.get(place, ("", ""))

    def _learn_delays(self) -> None:
        self._delays = {
            exchange.delayed: (exchange.name, exchange.label)
            for vhost in self._node().vhosts.values()
            for exchange in vhost.exchanges.values()
            if exchange.delayed
        }

    # Keeping within bounds.

    def _add(self, journey: Journey, queue: str, state: Outcome, reason: str = "") -> Stay:
        self._count += 1
        journey.stays.append(Stay(journey, queue, state, reason))
        return journey.stays[-1]

    def _trim(self) -> None:
        while len(self._journeys) > MAX_JOURNEYS or self._count > MAX_FATES:
            self._forget_oldest()

    def _forget_oldest(self) -> None:
        journey = self._journeys.popleft()
        for stay in journey.stays:
            self._present.unfile(stay)
        self._count -= len(journey.stays)
        journey.stays, journey.deaths, journey.is_forgotten = [], {}, True


def _journey_of(message: Message) -> Journey | None:
    note = message.note
    return note if isinstance(note, Journey) and not note.is_forgotten else None


def _died_in(message: Message) -> str | None:
    """The queue whose dead letter it is, unless an operator has moved it since."""
    deaths = deaths_of(message)
    return deaths[0]["queue"] if len(deaths) > message.old_deaths else None


def _pass_on(journey: Journey, message: Message, targets: list[str]) -> None:
    if source := journey.deaths.get(_died_in(message) or ""):
        source.to += targets
        if source.state == "dropped" and source.reason == exits.REFUSED:
            source.state, source.reason = "dead-lettered", exits.MAXLEN


def _resting_state(place: Destination) -> Outcome:
    if isinstance(place, WorkQueue):
        return "waiting"
    return "stored" if isinstance(place, Queue) else "delayed"


def _key(place: Destination, entry: Entry) -> Hashable:
    if isinstance(place, WorkQueue):
        return place.backlog.priority_of(entry.message), entry.seq
    if isinstance(place, Queue):
        return entry.seq
    # Delayed messages are numbered anew when they are sorted.
    return entry.due, hash(entry.message.body)


def _letter_key(message: Message) -> Hashable:
    return "letter", hash(message.body)
