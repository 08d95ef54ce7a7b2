"""Users, vhosts, permissions, policies and parameters, to and from RabbitMQ's JSON."""

import base64
import binascii
from dataclasses import asdict, replace
from typing import Any

from leveret.core.auth.users import (
    ALGORITHMS,
    Permission,
    TopicPermission,
    User,
    hash_password,
)
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.patterns import checked_pattern
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.core.queues.arguments import QUEUE_TYPES
from leveret.core.queues.policies import Policy
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Binding
from leveret.core.routing.exchange import Exchange
from leveret.core.vhost import Vhost
from leveret.operations.fields import Fields, checked_name

Json = dict[str, Any]

HASHING_PREFIX = "rabbit_password_hashing_"
USER_LIMITS = ("max-connections", "max-channels")
VHOST_LIMITS = ("max-connections", "max-queues")


def put_user(node: Node, name: str, fields: Fields) -> Ticket:
    """What `fields` leaves out stays as it was."""
    user = node.users.get(name) or User(_nonempty(name, "a user's name"), "")
    algorithm = fields.text("hashing_algorithm", node.tuning.password_algorithm)
    algorithm = algorithm.lower().removeprefix(HASHING_PREFIX)
    if algorithm not in ALGORITHMS:
        raise PreconditionFailed(f"'hashing_algorithm' must be one of {', '.join(ALGORITHMS)}")
    if "password" in fields and "password_hash" in fields:
        raise PreconditionFailed("give 'password' or 'password_hash', not both")
    if "password" in fields:
        password = fields.text("password")
        hashed = hash_password(password, algorithm) if password else ""
        user = replace(user, password_hash=hashed, algorithm=algorithm)
    elif "password_hash" in fields:
        user = replace(
            user, password_hash=_base64(fields.text("password_hash")), algorithm=algorithm
        )
    limits = with_limits(user.limits, fields.mapping("limits"), USER_LIMITS)
    return node.put_user(replace(user, tags=fields.words("tags", user.tags), limits=limits))


def _base64(text: str) -> str:
    try:
        return base64.b64encode(base64.b64decode(text.strip(), validate=True)).decode()
    except (binascii.Error, ValueError):
        raise PreconditionFailed("'password_hash' is not base64") from None


def _nonempty(name: str, what: str) -> str:
    if not name:
        raise PreconditionFailed(f"{what} must not be empty")
    return checked_name(name, what)


def with_limits(limits: dict[str, int], changes: Json, known: tuple[str, ...]) -> dict[str, int]:
    for name in changes:
        if name not in known:
            raise PreconditionFailed(f"unknown limit '{name}': expected one of {', '.join(known)}")
    return limits | {name: Fields(changes).integer(name) for name in changes}


def put_vhost(node: Node, name: str, fields: Fields) -> Ticket:
    fields = Fields(fields.mapping("metadata") | fields.values)
    old = node.vhosts.get(name)
    queue_type = old.default_queue_type if old else node.tuning.default_queue_type
    if fields.text("default_queue_type", "undefined") not in ("undefined", ""):
        queue_type = fields.choice("default_queue_type", QUEUE_TYPES)
    description = fields.text("description", old.description if old else "")
    tags = fields.words("tags", old.tags if old else [])
    if fields.flag("tracing"):
        raise PreconditionFailed("Leveret has no firehose tracing")
    vhost = node.ensure_vhost(_nonempty(name, "a vhost's name"))
    vhost.description, vhost.tags, vhost.default_queue_type = description, tags, queue_type
    return vhost.save()


def set_vhost_limits(vhost: Vhost, changes: Json) -> Ticket:
    vhost.limits = with_limits(vhost.limits, changes, VHOST_LIMITS)
    return vhost.save()


def _pattern(fields: Fields, key: str) -> str:
    return checked_pattern(fields.text(key))


def grant(vhost: Vhost, user: str, fields: Fields) -> Ticket:
    patterns = [_pattern(fields, key) for key in ("configure", "write", "read")]
    return vhost.access.grant(Permission(user, *patterns))


def grant_topic(vhost: Vhost, user: str, fields: Fields) -> Ticket:
    patterns = [_pattern(fields, key) for key in ("write", "read")]
    return vhost.access.grant_topic(TopicPermission(user, fields.name("exchange"), *patterns))


def put_policy(
    vhost: Vhost, name: str, fields: Fields, *, operator: bool
) -> tuple[Ticket, list[str]]:
    """Also returns warnings. The caller then calls `vhost.apply_policies`."""
    policy = Policy(
        _nonempty(name, "a policy's name"),
        fields.text("pattern"),
        fields.table("definition").to_dict(),
        fields.integer("priority", 0),
        fields.text("apply-to", "queues" if operator else "all"),
        operator,
    )
    policy.check()
    return vhost.policies.put(policy), policy.warnings()


def put_parameter(
    vhost: Vhost, component: str, name: str, value: object
) -> tuple[Ticket, list[str]]:
    """Also returns warnings."""
    if component in ("operator_policy", "policy"):
        return put_policy(vhost, name, Fields(value), operator=component == "operator_policy")
    if component != "vhost-limits":
        raise PreconditionFailed(
            f"parameter '{name}' is for the component '{component}', which Leveret does not have"
        )
    return set_vhost_limits(vhost, Fields(value).values), []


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
    metadata = shared | {"default_queue_type": vhost.default_queue_type}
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
    return [
        {"vhost": vhost.name, "component": component, "name": name, "value": value}
        for component, name, value in rows
    ]


def show_global_parameters(node: Node) -> list[Json]:
    values = {"cluster_name": node.cluster_name(), "cluster_tags": []} | node.parameters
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
