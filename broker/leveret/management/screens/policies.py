"""What a change of policies would do, whichever policy wins afterwards."""

from collections import defaultdict
from collections.abc import Iterator

from leveret.core.base.table import Table
from leveret.core.queues.policies import FEDERATION_KEYS, Policies, Policy
from leveret.core.queues.queue import Queue
from leveret.core.queues.settings import QueueSettings
from leveret.core.vhost import Vhost
from leveret.management.call import Call, Routes
from leveret.management.screens.names import some_of
from leveret.operations.entities import read_policy
from leveret.operations.slices import sliced

EFFECTS = (
    "queues", "exchanges", "unable", "outranked", "displaced", "successors",
    "trimmed", "expiring", "no_dead_letters", "unfederated",
)  # fmt: skip

routes = Routes(level="policymaker")


@routes.on("POST", "/page/policies/{vhost}/effects")
async def effects(call: Call) -> object:
    """Without a `definition`, those of removing the one of that name."""
    vhost, name, operator = call.vhost(), call.body.name("name"), call.body.flag("operator")
    before, after = vhost.policies, Policies(vhost.journal.topology)
    after.by_name = {key: each for key, each in before.by_name.items() if key != (operator, name)}
    policy = before.by_name.get((operator, name))
    if "definition" in call.body:
        policy = after.by_name[operator, name] = read_policy(name, call.body, operator=operator)
    found: dict[str, set[str]] = defaultdict(set)
    async for place, queue in sliced(_places(vhost)):
        queue_type = queue.type if queue else None
        old, new = (each.applied(place, queue_type, operator=operator) for each in (before, after))
        if policy and policy.covers(place, queue_type):
            found[_standing(policy, queue, new, "definition" in call.body)].add(place)
        if old and new and old.name != new.name:
            kind, other = ("displaced", old) if new.name == name else ("successors", new)
            found[kind].add(other.name)
        if old is not new:
            tables = before.effective(place, queue_type), after.effective(place, queue_type)
            for loss in _losses(queue, *tables):
                found[loss].add(place)
    held = sum(queue.total() for each in found["trimmed"] if (queue := vhost.queues.get(each)))
    return {effect: some_of(list(found[effect])) for effect in EFFECTS} | {"messages": held}


def _places(vhost: Vhost) -> list[tuple[str, Queue | None]]:
    exchanges = [(each.name, None) for each in vhost.listed_exchanges() if each.name]
    return [*vhost.queues.items(), *exchanges]


def _standing(policy: Policy, queue: Queue | None, winner: Policy | None, is_set: bool) -> str:
    if queue and policy.unsupported_by(queue.type):
        return "unable"
    if is_set and winner is not policy:
        return "outranked"
    return "queues" if queue else "exchanges"


def _losses(queue: Queue | None, before: Table, after: Table) -> Iterator[str]:
    if queue is None:
        if any(key in before and before.get(key) != after.get(key) for key in FEDERATION_KEYS):
            yield "unfederated"
        return
    old, new = (QueueSettings(queue.type, queue.arguments, each, 0) for each in (before, after))
    is_over = queue.ready > new.max_length or queue.ready_bytes > new.max_bytes
    is_stricter = (
        new.message_ttl < old.message_ttl
        or new.max_age < old.max_age
        or (queue.type == "quorum" and new.delivery_limit < old.delivery_limit)
    )
    if (is_over and new.overflow == "drop-head") or (is_stricter and queue.total()):
        yield "trimmed"
    if new.expires < old.expires:
        yield "expiring"
    if old.dead_letter_exchange is not None and new.dead_letter_exchange is None:
        yield "no_dead_letters"
