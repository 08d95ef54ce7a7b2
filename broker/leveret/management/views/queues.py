"""Queues and exchanges."""

from leveret.core.base.message import NEVER, OVERHEAD
from leveret.core.queues.classic import ClassicQueue
from leveret.core.queues.queue import Queue
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import Vhost
from leveret.management.call import Call
from leveret.management.views import erlang, totals
from leveret.management.views.messages import show_time
from leveret.operations import entities
from leveret.operations.entities import Json


def show_queue(call: Call, queue: Queue) -> Json:
    vhost, depth = queue.vhost, totals.depth([queue])
    key = ("queue", vhost.name, queue.name)
    shown: Json = entities.show_queue(queue) | {
        "type": queue.type,
        "exclusive": queue.owner is not None,
        "node": call.node.name,
        "state": "running",
        "online": None if queue.type == "classic" else [call.node.name],
        "policy": _policy_name(vhost, queue.name, queue.type, operator=False),
    }
    if call.query.flag("disable_stats"):
        return shown | dict(depth)
    active = [consumer for consumer in queue.consumers if consumer.active]
    # An instant's reading: consumers keep up unless messages are waiting for them.
    capacity = float(bool(active) and (not queue.ready or queue.type == "stream"))
    shown |= {
        **erlang.PROCESS,
        **call.rates.details(key, depth),
        **_memory(queue),
        "message_stats": call.rates.details(key, totals.queue_traffic(queue)),
        "consumers": len(queue.consumers),
        "consumer_capacity": capacity,
        "consumer_utilisation": capacity,
        "exclusive_consumer_tag": next((each.tag for each in active if each.exclusive), None),
        "single_active_consumer_tag": active[0].tag if active and queue.single_active else None,
        "operator_policy": _policy_name(vhost, queue.name, queue.type, operator=True),
        "effective_policy_definition": vhost.policies.effective(queue.name, queue.type),
        "head_message_timestamp": _head_timestamp(queue),
        "internal": False,
        "internal_owner": False,
    }
    rates = shown["message_stats"]
    if not (rates["publish_details"]["rate"] or rates["deliver_get_details"]["rate"]):
        shown["idle_since"] = show_time(max(queue.last_used, call.rates.last_change(key)))
    if queue.type == "classic":
        return shown | {"storage_version": 2}
    limit = queue.settings.delivery_limit
    return shown | {
        "leader": call.node.name,
        "members": [call.node.name],
        **(
            {"delivery_limit": "unlimited" if limit == NEVER else limit}
            if queue.type == "quorum"
            else {}
        ),
    }


def _memory(queue: Queue) -> Json:
    count, size = totals.depth([queue])["messages"], queue.ready_bytes + queue.unacked_bytes
    lanes = queue.lanes if isinstance(queue, ClassicQueue) else []
    paged = sum(lane.paged().count for lane in lanes) if lanes else count
    paged_bytes = sum(lane.paged().body_bytes for lane in lanes) if lanes else size
    return {
        "memory": size - paged_bytes + (count - paged) * OVERHEAD,
        "message_bytes": size,
        "message_bytes_ready": queue.ready_bytes,
        "message_bytes_unacknowledged": queue.unacked_bytes,
        "message_bytes_paged_out": paged_bytes,
        "message_bytes_ram": size - paged_bytes,
        "message_bytes_persistent": sum(lane.log.durable_bytes for lane in lanes)
        if lanes
        else size,
        "messages_paged_out": paged,
        "messages_ram": count - paged,
        "messages_ready_ram": queue.ready - paged,
        "messages_unacknowledged_ram": count - queue.ready,
        "messages_persistent": sum(lane.log.durable_count for lane in lanes) if lanes else count,
    }


def _head_timestamp(queue: Queue) -> object:
    lanes = queue.lanes if isinstance(queue, ClassicQueue) and queue.ready else []
    heads = (entry for lane in lanes for entry in lane.resident(1))
    return next((entry.message.properties.to_dict().get("timestamp") for entry in heads), None)


def _policy_name(vhost: Vhost, name: str, queue_type: str | None, *, operator: bool) -> str | None:
    policy = vhost.policies.applied(name, queue_type, operator=operator)
    return policy.name if policy else None


def show_exchange(call: Call, vhost: Vhost, exchange: Exchange) -> Json:
    key = ("exchange", vhost.name, exchange.name)
    shown = entities.show_exchange(vhost, exchange)
    shown["message_stats"] = call.rates.details(key, totals.exchange_traffic(exchange))
    if exchange.name and (policy := _policy_name(vhost, exchange.name, None, operator=False)):
        shown["policy"] = policy
    if exchange.delayed:
        shown["messages_delayed"] = exchange.delayed.count
    return shown
