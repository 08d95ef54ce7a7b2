"""Queues and exchanges."""

from leveret.core.base.message import NEVER
from leveret.core.queues.policies import Policies
from leveret.core.queues.queue import Queue
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import Vhost
from leveret.management.call import Call
from leveret.management.views import erlang, figures, totals
from leveret.operations import descriptions
from leveret.operations.entities import Json
from leveret.operations.wording import show_time


def show_queue(call: Call, queue: Queue, held: figures.Held) -> Json:
    depth = totals.depth([queue])
    key = ("queue", queue.context.vhost_name, queue.name)
    shown: Json = descriptions.show_queue(queue) | {
        "type": queue.type,
        "exclusive": queue.owner is not None,
        "node": call.node.name,
        "state": "running",
        "online": None if queue.type == "classic" else [call.node.name],
    }
    if call.hides_stats:
        return shown | _policies(queue) | dict(depth)
    active = [consumer for consumer in queue.consumers if consumer.active]
    capacity = figures.capacity(queue)
    shown |= {
        **erlang.PROCESS,
        **call.rates.details(key, depth),
        **{name: read(queue) for name, read in figures.HOLDINGS.items()},
        **_policies(queue),
        "message_stats": call.rates.details(key, totals.queue_traffic(queue)),
        "consumers": len(queue.consumers),
        "consumer_capacity": capacity,
        "consumer_utilisation": capacity,
        "exclusive_consumer_tag": next((each.tag for each in active if each.exclusive), None),
        "single_active_consumer_tag": active[0].tag if active and queue.single_active else None,
        "head_message_timestamp": figures.head_timestamp(queue, held),
        "internal": False,
        "internal_owner": False,
    }
    rates = shown["message_stats"]
    if not (rates["publish_details"]["rate"] or rates["deliver_get_details"]["rate"]):
        shown["idle_since"] = show_time(max(queue.last_used, call.rates.last_change(key)))
    if queue.type == "classic":
        return shown | {"storage_version": 2}
    shown |= {"leader": call.node.name, "members": [call.node.name]}
    if queue.type == "stream":
        return shown | {"segments": figures.segments(queue)}
    limit = queue.settings.delivery_limit
    return shown | {
        "delivery_limit": "unlimited" if limit == NEVER else limit,
        "messages_dlx": queue.dead,
        "message_bytes_dlx": queue.dead_bytes,
    }


def _policies(queue: Queue) -> Json:
    policies = queue.context.policies
    return {
        "policy": _policy_name(policies, queue.name, queue.type, operator=False),
        "operator_policy": _policy_name(policies, queue.name, queue.type, operator=True),
        "effective_policy_definition": policies.effective(queue.name, queue.type),
    }


def _policy_name(
    policies: Policies, name: str, queue_type: str | None, *, operator: bool
) -> str | None:
    policy = policies.applied(name, queue_type, operator=operator)
    return policy.name if policy else None


def show_exchange(call: Call, vhost: Vhost, exchange: Exchange) -> Json:
    key = ("exchange", vhost.name, exchange.name)
    shown = descriptions.show_exchange(vhost, exchange)
    shown["message_stats"] = call.rates.details(key, totals.exchange_traffic(exchange))
    if exchange.name and (
        policy := _policy_name(vhost.policies, exchange.name, None, operator=False)
    ):
        shown["policy"] = policy
    if exchange.delayed:
        shown["messages_delayed"] = exchange.delayed.count
    return shown
