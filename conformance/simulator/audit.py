"""Compares the ledger with what the broker counts and shows, and with what clients hold."""

from collections import Counter

from conformance.simulator.hunger import can_take
from conformance.simulator.ledger import HELD, READY, WAITING
from conformance.simulator.plan import DELAYS, STREAM, WORK_QUEUES, number_of, require
from leveret.core.base.exits import MAXLEN
from leveret.core.queues.unacked import REQUEUE
from leveret.operations import peek


def check_counters(ledger):
    """At any moment."""
    vhost = ledger.vhost
    for name in (*WORK_QUEUES, STREAM):
        totals = {READY: [0, 0], HELD: [0, 0], WAITING: [0, 0]}
        for copy in ledger.places[name].values():
            totals[copy.state][0] += 1
            totals[copy.state][1] += copy.size
        queue = vhost.queues.get(name)
        if queue is None:
            require(not ledger.places[name], f"{name} is gone, with no word of its messages")
        elif name == STREAM:
            require(queue.ready == totals[READY][0], f"{name} counts {queue.ready}, not {totals}")
        else:
            counted = {
                READY: [queue.ready, queue.ready_bytes],
                HELD: [queue.unacked, queue.unacked_bytes],
                WAITING: [queue.dead, queue.dead_bytes],
            }
            require(counted == totals, f"{name} counts {counted}, and not {totals}")
    count = vhost.exchanges[DELAYS].delayed.count if DELAYS in vhost.exchanges else 0
    require(count == len(ledger.places[DELAYS]), f"{count} are counted as delayed")
    _check_deaths(ledger)


def _check_deaths(ledger):
    counted = Counter()
    for (reason, _, _), count in ledger.vhost.commons.meters.dead_letters.items():
        counted[reason] += count
    # The ledger does not hear of those that a full queue dead-letters at its door.
    counted[MAXLEN] = min(counted[MAXLEN], ledger.deaths[MAXLEN])
    require(counted == ledger.deaths, f"the metrics have {counted}, and not {ledger.deaths}")


async def check_at_rest(world):
    ledger, vhost = world.ledger, world.machine.vhost
    channels = [channel for client in world.clients for channel in client.channels.values()]
    for channel in channels:
        require(not channel.awaited, f"{channel} has had no answer to {channel.awaited}")
        require(not channel.unconfirmed, f"{channel} has had no confirm of {channel.unconfirmed}")
    require(not (world.operator.tasks or world.redis.pending), "a request has had no answer")
    require(not ledger.unseen, f"{ledger.unseen} were consumed, but reached nobody")
    held = {each[:2] for channel in channels for each in channel.unacked.values()}
    held |= {each for channel in channels for each, _ in channel.settled.values()}
    held |= ledger.shovelled.keys()
    for name, queue in list(vhost.queues.items()):
        copies = list(ledger.places[name].values())
        for copy in copies:
            require(copy.state != HELD or (name, copy.number) in held, f"no client has {copy}")
        shown = await _shown(vhost, queue, "ready")
        ready = [copy.number for copy in copies if copy.state == READY]
        require(sorted(shown) == sorted(ready), f"{name} shows {shown}, and not {ready}")
        for number in await _shown(vhost, queue, "unacked") if name != STREAM else []:
            require((name, number) in held, f"{name} shows a stray message")
        if name != STREAM:
            _check_nothing_is_stuck(ledger, queue, copies, shown)
    now = world.machine.clock.now()
    require(all(copy.due > now for copy in ledger.places[DELAYS].values()), "a delay is overdue")
    if DELAYS in vhost.exchanges:
        source = await peek.delayed_source(vhost.exchanges[DELAYS].delayed)
        due = [each.due for each in await peek.whole(vhost, source)]
        require(due == sorted(copy.due for copy in ledger.places[DELAYS].values()), "wrong delays")
    require(world.redis.contents() == world.redis.model, "Redis's keys differ from their model")


async def _shown(vhost, queue, state):
    entries = await peek.whole(vhost, peek.source_of(vhost, queue, state))
    return [number_of(each.message.body) for each in entries]


def _check_nothing_is_stuck(ledger, queue, copies, shown):
    name, rules = queue.name, ledger.rules(queue.name)
    if shown:
        head = ledger.places[name][shown[0]]
        require(head.due > queue.context.clock.now(), f"{head} should have expired")
        late = [c for c in copies if c.state == READY and c.due <= queue.context.clock.now()]
        require(not (late and rules.expires_on_time), f"{late[:1]} should have expired on time")
        is_wanted = any(each.active and can_take(each) for each in queue.consumers)
        require(not is_wanted, f"{head} waits, though a consumer has room")
    waiting = [copy for copy in copies if copy.state == WAITING]
    if waiting and rules.target in ledger.vhost.queues:
        is_cycle = any(each.died_in is None or rules.target in each.died_in for each in waiting)
        is_refused = ledger.may_refuse(rules.target, max(each.size for each in waiting))
        require(is_cycle or is_refused, f"{waiting[0]} could go to {rules.target}")


async def check_peek_against_delivery(world, name):
    queue = world.machine.vhost.queues.get(name)
    if queue is not None and not (queue.consumers or queue.single_active):
        shown = await _shown(world.machine.vhost, queue, "ready")
        got = await world.operator.take(name, len(shown), REQUEUE)
        if set(got) == set(shown):  # Or else some have expired on the way.
            require(got == shown, f"{name} showed {shown}, and delivered {got}")
