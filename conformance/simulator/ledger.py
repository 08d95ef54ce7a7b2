"""Where every copy of every message must be. It hears each move, and asks if the rules allow it."""

import functools
import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from conformance.simulator import plan
from conformance.simulator.plan import DELAYS, STREAM, number_of, require
from leveret.core.base import exits
from leveret.core.routing.observer import Observer

READY, HELD, WAITING, FLYING, GONE = "ready", "held", "waiting", "flying", "gone"
NEVER_RETURNED = math.inf


@dataclass(eq=False)
class Copy:
    number: int
    size: int
    place: str = ""
    state: str = FLYING
    lane: int = 0
    due: float = math.inf
    is_durable: bool = False
    is_safe: bool = True  # It has been durable in every place so far.
    may_come_back: bool = True
    rank: float = NEVER_RETURNED
    deliveries: float = 0
    # The queues that it has died in since it was last rejected or moved. None if not known.
    died_in: list | None = field(default_factory=list)
    homes: list = field(default_factory=list)  # Where a crash may leave it.
    leaving: list = field(default_factory=list)  # Places that it has been put beyond.

    def __str__(self):
        return f"message {self.number} ({self.state} in {self.place})"


def heard(method):
    """The broker catches what its observer raises, so a complaint is kept for the simulation."""

    @functools.wraps(method)
    def listen(self, *arguments):
        if self.vhost is not None and not self.complaints:
            try:
                method(self, *arguments)
            except Exception as complaint:
                self.complaints.append(complaint)

    return listen


def name_of(place):
    return DELAYS if place.kind == "delay" else place.name


class Ledger(Observer):
    def __init__(self):
        self.vhost = None
        self.complaints = []
        self.tally = Counter()
        self.policies = {}
        self.clear()

    def clear(self):
        self.copies = {}  # By family and number.
        self.places = defaultdict(dict)  # Each in the order of arrival.
        self.confirmed = set()
        self.expected = {}  # For each message, the places that it was routed to.
        self.permits = Counter()  # What clients have asked for: place, number and reason.
        self.unseen = set()  # Consumed without an ack, and yet to reach a client.
        self.shovelled = {}  # By place and number, the promise that the shovel's ack makes.
        self.movers = Counter()
        self.chosen = {}  # By place and number, the reason for which an operator takes it out.
        self.traceable = []  # The numbers of those that have been given an id.
        self.trails = defaultdict(list)  # By number: each arrival in a queue, and each death.
        self.deaths = Counter()  # By reason.
        self.discarded = Counter()  # By family and number, unless they have been put back.
        self.moved_to_list = None
        self.ended = []
        self._unfinished, self._just_arrived = {}, set()
        self._arguments = {}
        self._turn, self._published_in = 0, {}  # By number, the turn of the loop.
        self._numbers = {}  # Of entries that have been taken, since they may be hollowed out.

    def copy_of(self, name, number):
        return self.copies.get((name[0], number))

    def rules(self, name):
        queue = self.vhost.queues[name]
        if queue not in self._arguments:
            self._arguments[queue] = queue.arguments.to_dict()
        return plan.rules_of(self._arguments[queue], self.policies.get(name, {}))

    def is_full(self, name, share, extra_bytes=0):
        rules = self.rules(name)
        counted = [each for each in self.places[name].values() if each.state != HELD]
        return (
            len(counted) >= rules.max_length * share
            or sum(each.size for each in counted) + extra_bytes > rules.max_bytes * share
        )

    def may_refuse(self, name, size):
        rules = self.rules(name)
        # A quorum queue goes on refusing until it is well below its limit.
        is_full = self.is_full(name, 0.8 if rules.is_quorum else 1, size)
        return is_full and rules.overflow != "drop-head"

    def check_between_events(self):
        for copy in self._unfinished:
            require(copy.state != FLYING, f"{copy} has left, and arrived nowhere")
            require(not copy.leaving, f"{copy} is also still in {copy.leaving}")
        self._unfinished.clear()
        self._just_arrived.clear()
        self._turn += 1

    # What the broker reports.

    @heard
    def published(self, vhost, message, routed):
        address, exchanges = message.address, self.vhost.exchanges
        if address.exchange == plan.FANOUT:
            names = [each.destination.name for each in exchanges[plan.FANOUT].bindings.values()]
        elif address.exchange == DELAYS:
            names = [DELAYS]
        else:
            names = [address.key] if address.key in self.vhost.queues else []
        self.expected[number_of(message.body)] = names
        self._published_in[number_of(message.body)] = self._turn

    @heard
    def entered(self, place, entry):
        name, message = name_of(place), entry.message
        number = number_of(message.body)
        copy = self.copy_of(name, number)
        if copy is None:
            require(number in self.expected, f"message {number} was never published")
            copy = self.copies[name[0], number] = Copy(number, len(message.body))
            # One that a full queue has turned away comes as a dead letter.
            copy.died_in = None if message.dead_lettered else []
            # Or later, if an operator puts it back. Nothing was promised of that.
            copy.is_safe = self._published_in.get(number, self._turn) == self._turn
        else:
            self._check_arrival(copy, name)
        copy.place, copy.state, copy.rank, copy.deliveries = name, READY, NEVER_RETURNED, 0
        copy.homes.append(name)
        copy.is_durable = place.durable
        if name in plan.WORK_QUEUES:
            rules, properties = self.rules(name), message.properties.to_dict()
            copy.lane = rules.lane_of(properties.get("priority", 0))
            copy.due = self._now() + min(rules.ttl, float(properties.get("expiration", "inf")))
            copy.is_durable &= rules.is_quorum or properties.get("delivery_mode") == 2
        elif name == DELAYS:
            copy.due = self._now() + message.properties.headers().get("x-delay")
        copy.is_safe &= copy.is_durable
        self.trails[number] += [] if name == DELAYS else [("queued", name)]
        self.places[name][number] = copy
        self._just_arrived.add(copy)

    def _check_arrival(self, copy, name):
        if copy.state in (GONE, HELD):
            is_full = self.is_full(name, 1, copy.size)
            require(not is_full, f"an operator has put {copy} into {name}, which is full")
        if copy.state == GONE:
            require(self.discarded[name[0], copy.number], f"{copy} has come back to {name}")
            self.discarded[name[0], copy.number] -= 1
            self.tally["put back"] += 1
            copy.state, copy.died_in, copy.is_safe, copy.may_come_back = FLYING, [], False, True
        elif copy.state == HELD:
            is_asked = self.chosen.get((copy.place, copy.number)) == exits.MOVED
            require(is_asked, f"nobody asked to move {copy}")
            copy.died_in = []
        else:
            require(copy.state in (FLYING, WAITING), f"{copy} has come to {name} as well")
        if copy.state != FLYING:
            del self.places[copy.place][copy.number]
            copy.leaving.append(copy.place)
            self._unfinished[copy] = None

    @heard
    def taken(self, place, entry):
        copy = self._find(place, entry, READY)
        self._numbers[entry] = copy.number
        require(copy.due >= self._now(), f"{copy} went out after it had expired")
        if (copy.place, copy.number) in self.chosen:
            copy.state = HELD
            return
        self._check_turn(copy)
        # A queue that is about to wake up could as well have sent it a moment earlier.
        if not (entry.redelivered or copy in self._just_arrived or place.task.is_waiting):
            closing = [each for each in self.vhost.holders if each.closing]
            is_owed = any(each.queue is place for holder in closing for each in holder.deliveries())
            require(not is_owed, f"{copy} went out before what a closing channel holds came back")
        copy.state = HELD

    def _check_turn(self, copy):
        ready = [each for each in self.places[copy.place].values() if each.state == READY]
        if self.rules(copy.place).is_quorum:
            returned = min(ready, key=lambda each: each.rank)
            if returned.rank != NEVER_RETURNED:
                require(copy.rank == returned.rank, f"{copy} overtook the returned {returned}")
                return
            first = next(each for each in ready if each.lane == copy.lane)
        else:
            first = max(ready, key=lambda each: each.lane)
        require(copy is first, f"{copy} overtook {first}")

    @heard
    def returned(self, place, entry, was_delivered):
        copy = self._find(place, entry, HELD)
        self.shovelled.pop((copy.place, copy.number), None)
        self.tally["returned"] += 1
        copy.state, copy.rank = READY, self.tally["returned"] if was_delivered else 0
        copy.deliveries += was_delivered

    @heard
    def left(self, place, entry, reason):
        name = name_of(place)
        self.tally[reason] += 1
        copy = self.copy_of(name, self._number_of(entry))
        if reason == exits.MOVED and name in copy.leaving:
            copy.leaving.remove(name)
        elif name == DELAYS:
            require(copy.due <= self._now(), f"{copy} was released early")
            self._launch(copy)
        elif reason == exits.MOVED:
            require(self.movers[name, "to a list"], f"{copy} was moved, but put nowhere")
            self.moved_to_list = copy
            self._end(copy)
        elif reason == exits.PURGED:
            require(self.chosen.get((name, copy.number)) == reason, f"nobody chose {copy}")
            self.tally["deleted by choice"] += 1
            self._end(copy)
        elif reason == exits.CONSUMED and (name, copy.number) in self.shovelled:
            self.shovelled.pop((name, self._find(place, entry, HELD).number))()
            self.tally["shovelled"] += 1
            self._end(copy)
        elif reason == exits.CONSUMED:
            if not self._use_permit(self._find(place, entry, HELD), reason):
                self.unseen.add((name, copy.number))
            self._end(copy)
        else:
            self._die(place, entry, reason)

    def _die(self, place, entry, reason):
        is_head = reason in (exits.EXPIRED, exits.MAXLEN)
        copy, rules = self._find(place, entry, READY if is_head else HELD), self.rules(place.name)
        if is_head and not (reason == exits.EXPIRED and rules.expires_on_time):
            self._check_turn(copy)
        is_allowed = {
            exits.EXPIRED: lambda: copy.due <= self._now(),
            exits.MAXLEN: lambda: rules.overflow == "drop-head" and self.is_full(place.name, 1),
            exits.REJECTED: lambda: self._use_permit(copy, reason),
            exits.DELIVERY_LIMIT: lambda: copy.deliveries >= rules.delivery_limit,
        }[reason]
        require(is_allowed(), f"{copy} may not leave as {reason}")
        self.shovelled.pop((place.name, copy.number), None)
        self.trails[copy.number].append((reason, place.name))
        self.deaths[reason] += 1
        if reason == exits.REJECTED:
            copy.died_in = []
        elif copy.died_in is not None:
            copy.died_in.append(place.name)
        if rules.target is None:
            self._discard(copy)
        elif rules.at_least_once:
            copy.state = WAITING
        else:
            self._launch(copy)

    @heard
    def dropped(self, message, target, reason):
        self.tally[reason] += 1
        name = target.name if target else message.address.key
        copy = self.copy_of(name, number_of(message.body))
        if copy is None:
            return  # A full queue has turned it away, and its publisher is told.
        require(copy.state == FLYING, f"{copy} was dropped as {reason}")
        is_allowed = {
            exits.NO_ROUTE: lambda: copy.place == DELAYS or name not in self.vhost.queues,
            exits.CYCLE: lambda: copy.died_in is None or name in copy.died_in,
            exits.REFUSED: lambda: self.may_refuse(name, copy.size),
        }[reason]
        require(is_allowed(), f"{copy} may not be dropped as {reason} on its way to {name}")
        if reason == exits.REFUSED and self._passes_on_what_it_refuses(name):
            copy.died_in = None if copy.died_in is None else [*copy.died_in, name]
        else:
            self._discard(copy)

    def _passes_on_what_it_refuses(self, name):
        return self.rules(name).overflow == "reject-publish-dlx" and self.rules(name).target

    @heard
    def emptied(self, place, count, reason):
        name = name_of(place)
        self.tally[reason] += count
        copies = list(self.places[name].values())
        if reason == exits.RETENTION:
            require(name == STREAM and "x-max-length-bytes" in place.arguments, "no retention")
            copies = copies[:count]
        else:
            require(self.permits[name, None, reason], f"nobody asked that {name} be {reason}")
            copies = [each for each in copies if reason == exits.DELETED or each.state == READY]
        require(len(copies) == count, f"{name} lost {count} as {reason}, and not {len(copies)}")
        for copy in copies:
            self._end(copy)

    def _number_of(self, entry):
        self.tally["hollow"] += entry.is_hollow
        return self._numbers[entry] if entry.is_hollow else number_of(entry.message.body)

    def _find(self, place, entry, state):
        number = self._number_of(entry)
        copy = self.places[place.name].get(number)
        require(copy and copy.state == state, f"message {number} is not {state} in {place.name}")
        return copy

    def _use_permit(self, copy, reason):
        key = copy.place, copy.number, reason
        is_permitted = self.permits[key] > 0
        self.permits[key] -= is_permitted
        return is_permitted

    def _launch(self, copy):
        del self.places[copy.place][copy.number]
        copy.state = FLYING
        self._unfinished[copy] = None

    def _discard(self, copy):
        self.discarded[copy.place[0], copy.number] += 1
        self._end(copy)

    def _end(self, copy):
        self.places[copy.place].pop(copy.number, None)
        copy.state = GONE
        self.ended.append(copy)

    def _now(self):
        return self.vhost.commons.clock.now()
