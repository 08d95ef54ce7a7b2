"""Users, vhosts, policies and topology, as RabbitMQ's JSON has them."""

from dataclasses import asdict

from leveret.core.auth.users import User
from leveret.core.node import Node
from leveret.core.queues.policies import Policy
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Binding
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import Vhost
from leveret.operations.entities import HASHING_PREFIX, Json


def show_user(user: User) -> Json:
    return {
        "name": user.name,
        "password_hash": user.password_hash,
        "hashing_algorithm": HASHING_PREFIX + user.algorithm,
        "tags": user.tags,
        "limits": user.limits,
    }


def show_vhost(vhost: Vhost) -> Json:
    shared = {"description": vhost.description, "tags": vhost.tags}
    metadata: Json = shared | {"default_queue_type": vhost.default_queue_type}
    if vhost.is_protected:
        metadata["protected_from_deletion"] = True
    return {"name": vhost.name, **shared, "metadata": metadata}


def show_permissions(vhost: Vhost) -> list[Json]:
    return [
        {"vhost": vhost.name, **asdict(each)}
        for _, each in sorted(vhost.access.permissions.items())
    ]


def show_topic_permissions(vhost: Vhost) -> list[Json]:
    return [
        {"vhost": vhost.name, **asdict(each)} for each in vhost.access.topic_permissions.values()
    ]


def _policy_value(policy: Policy) -> Json:
    return {
        "pattern": policy.pattern,
        "apply-to": policy.apply_to,
        "definition": policy.definition,
        "priority": policy.priority,
    }


def show_policies(vhost: Vhost, *, operator: bool) -> list[Json]:
    return [
        {"vhost": vhost.name, "name": policy.name, **_policy_value(policy)}
        for policy in vhost.policies.by_name.values()
        if policy.operator == operator
    ]


def show_parameters(vhost: Vhost) -> list[Json]:
    rows: list[tuple[str, str, Json]] = [
        ("operator_policy", policy.name, _policy_value(policy))
        for policy in vhost.policies.by_name.values()
        if policy.operator
    ]
    if vhost.limits:
        rows.append(("vhost-limits", "limits", vhost.limits))
    rows += [(*key, value) for key, value in vhost.parameters.values.items()]
    return [
        {"vhost": vhost.name, "component": component, "name": name, "value": value}
        for component, name, value in rows
    ]


def show_global_parameters(node: Node) -> list[Json]:
    values = {"cluster_name": node.cluster_name()} | node.parameters
    return [{"name": name, "value": value} for name, value in values.items()]


def show_queue(queue: Queue) -> Json:
    return {
        "name": queue.name,
        "vhost": queue.context.vhost_name,
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": queue.arguments.to_dict(),
    }


def show_exchange(vhost: Vhost, exchange: Exchange) -> Json:
    return {
        "name": exchange.name,
        "vhost": vhost.name,
        "type": exchange.type,
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": exchange.arguments.to_dict(),
    }


def show_binding(vhost: Vhost, binding: Binding) -> Json:
    return {
        "source": binding.source,
        "vhost": vhost.name,
        "destination": binding.destination.name,
        "destination_type": binding.destination.kind,
        "routing_key": binding.key,
        "arguments": binding.arguments.to_dict(),
    }
