"""Compares what the history tells, and the dropped messages that are kept, with the ledger."""

from collections import Counter

from conformance.simulator.ledger import HELD, READY, WAITING
from conformance.simulator.plan import DELAYS, number_of, require
from leveret.core.base.exits import DEATHS, DELIVERY_LIMIT, REJECTED
from leveret.core.history.story import Story

STORIES = 8


def check(ledger, luck):
    if any(queue.has_condemned() for queue in ledger.vhost.queues.values()):
        return  # Their death has been told, and has yet to happen.
    for number in luck.sample(ledger.traceable, min(STORIES, len(ledger.traceable))):
        story = Story(str(number), [ledger.vhost.history])
        for _ in story.read():
            pass
        if not story.is_cut:
            _check_trail(ledger, number, story)
            _check_whereabouts(ledger, number, story)
            ledger.tally["traced"] += 1
    _check_dropped(ledger)


def _check_trail(ledger, number, story):
    steps = [(each.step.kind, each.step.place[1]) for each in story.events]
    told = [step for step in steps if step[0] in ("queued", *DEATHS)]
    # A rejection is told at once, and the queue may be deleted before it takes effect.
    for family in {name[0] for _, name in told + ledger.trails[number]}:
        ours, true = (
            [s for s in each if s[1][0] == family] for each in (told, ledger.trails[number])
        )
        is_overtaken = ours[:-1] == true and ours[-1:] and ours[-1][0] in (REJECTED, DELIVERY_LIMIT)
        is_whole = ours == true or (is_overtaken and ledger.permits[ours[-1][1], None, "deleted"])
        require(is_whole, f"the history of message {number} is {ours}, and not {true}")


def _check_whereabouts(ledger, number, story):
    told = Counter()
    for (_, (_, name)), by_ids in story.copies.items():
        for copies in by_ids.values():
            told[name, READY] += copies.waiting if name == DELAYS else copies.ready
            told[name, WAITING] += 0 if name == DELAYS else copies.waiting
            told[name, HELD] += len(copies.deliveries)
    true = Counter(
        (name, copies[number].state) for name, copies in ledger.places.items() if number in copies
    )
    require(+told == true, f"the history has message {number} in {+told}, and not in {true}")


def _check_dropped(ledger):
    history = ledger.vhost.history
    kept = Counter(
        (each.place[1][0], number_of(each.message.body))
        for each in history.dropped.kept(history.scope)
    )
    require(not ledger.discarded - kept, f"{ledger.discarded - kept} were dropped, and not kept")
    # The ledger has no copy of one that was refused at the door.
    strays = [key for key in kept - ledger.discarded if key in ledger.copies]
    require(not strays, f"{strays} are kept as dropped, though they were not")
