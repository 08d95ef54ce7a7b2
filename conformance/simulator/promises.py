"""What a reply promises, and whether the disk has kept those promises after a restart."""

import math

from conformance.simulator.ledger import GONE, READY, WAITING, Copy
from conformance.simulator.plan import require
from leveret.core.base.message import NEVER
from leveret.core.queues.outbound import LANE

FAMILIES = "abs"


def confirm(ledger, disk, number, *, routed_at_once=True):
    """In a transaction, a message is routed when it is published, and put only at the commit."""
    ledger.confirmed.add(number)
    ledger.tally["confirmed"] += 1
    require(number in ledger.expected, f"message {number} was confirmed, but never taken in")
    for name in ledger.expected[number] if routed_at_once else ():
        copy = ledger.copy_of(name, number)
        require(copy and name in copy.homes, f"message {number} never reached {name}")
    for family in FAMILIES:
        copy = ledger.copy_of(family, number)
        if copy and copy.is_safe and copy.state != GONE:
            require(number in disk.ever_stored, f"{copy} was confirmed before it was stored")


def confirm_removal(copies):
    """One that had just been moved may still come back to where it was before."""
    for copy in copies:
        copy.may_come_back = len(copy.homes) > 1


def reconcile(ledger, disk, *, is_exact):
    """Afterwards the ledger holds what the disk does. `is_exact` if nothing was left unstored."""
    found = {}
    for name, lane, number, entry in disk.messages():
        key = name[0], number
        require(key not in found, f"message {number} is stored twice")
        old = ledger.copies.get(key)
        require(old and name in old.homes, f"message {number} is in {name}, where it never was")
        require(old.may_come_back, f"{old} is back, though its removal was confirmed")
        found[key] = copy = Copy(number, len(entry.message.body), name, homes=[name])
        copy.state, copy.lane = WAITING if lane == LANE else READY, lane
        copy.due = math.inf if entry.due == NEVER else entry.due
        copy.is_durable, copy.deliveries = True, math.inf
        copy.died_in = old.died_in if is_exact else None
        if is_exact:
            is_same = (old.place, old.state == WAITING) == (name, lane == LANE)
            require(is_same and old.state != GONE, f"{old} is stored as {copy}")
    for key, old in ledger.copies.items():
        is_owed = old.is_durable if is_exact else old.is_safe and old.number in ledger.confirmed
        require(key in found or old.state == GONE or not is_owed, f"{old} was lost in a restart")
    ledger.clear()
    ledger.copies = found
    for copy in found.values():
        ledger.places[copy.place][copy.number] = copy
        ledger.confirmed.add(copy.number)
