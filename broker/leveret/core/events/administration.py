"""Changes to users, permissions, vhosts, policies and parameters."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from typing import Any

from leveret.core.auth.users import Permission, TopicPermission, User
from leveret.core.base.actor import Actor
from leveret.core.base.patterns import TooSlow
from leveret.core.base.text import to_bytes
from leveret.core.base.uris import without_secrets
from leveret.core.events import terms
from leveret.core.events.hub import Events
from leveret.core.events.resources import identify
from leveret.core.queues.policies import Policy
from leveret.core.queues.queue import Queue

# Users.


def user_put(events: Events, old: User | None, user: User, actor: Actor) -> None:
    name, who = {"name": user.name}, f"user {user.name!r}"
    if old is None:
        events.audit(actor, f"created {who}")
        events.tell("user.created", actor, name)
    elif old.password_hash != user.password_hash:
        verb = "changed" if user.password_hash else "cleared"
        events.audit(actor, f"{verb} the password of {who}")
        events.tell(f"user.password.{verb}", actor, name)
    if user.tags != (old.tags if old else []):
        events.audit(actor, f"set the tags of {who} to {user.tags}")
        events.tell("user.tags.set", actor, {**name, "tags": user.tags})
    before = old.limits if old else {}
    if user.limits != before:
        events.audit(actor, f"set the limits of {who} to {user.limits}")
        fields = {"name": "limits", "username": user.name}
        if before.keys() - user.limits.keys():
            events.tell("user.limits.cleared", actor, fields)
        else:
            events.tell("user.limits.set", actor, {**user.limits, **fields})


def user_deleted(events: Events, name: str, actor: Actor) -> None:
    events.audit(actor, f"deleted user {name!r}")
    events.tell("user.deleted", actor, {"name": name})


def granted(events: Events, vhost: str, given: Permission | TopicPermission, actor: Actor) -> None:
    kind = "permission" if isinstance(given, Permission) else "topic permission"
    fields = asdict(given)
    patterns = ", ".join(f"{key} {value!r}" for key, value in fields.items() if key != "user")
    events.audit(actor, f"set the {kind}s of user {given.user!r} in vhost {vhost!r}: {patterns}")
    events.tell(f"{kind.replace(' ', '.')}.created", actor, fields | {"vhost": vhost})


def revoked(events: Events, kind: str, vhost: str, user: str, actor: Actor) -> None:
    """`kind` is "permission" or "topic permission"."""
    events.audit(actor, f"cleared {kind}s of user {user!r} in vhost {vhost!r}")
    events.tell(f"{kind.replace(' ', '.')}.deleted", actor, {"user": user, "vhost": vhost})


# Vhosts. `record` is the one that is stored.


def vhost_saved(
    events: Events, how: str, name: str, record: Mapping[str, Any], tracing: bool, actor: Actor
) -> None:
    """`how` is "created" or "updated"."""
    settings = {key: record[key] for key in ("description", "tags", "default_queue_type")}
    settings["protected_from_deletion"] = record["protected"]
    events.audit(actor, f"{how} vhost {name!r}: {settings}")
    metadata = (
        f"#{{description => {terms.binary(to_bytes(record['description']))},"
        f"tags => [{','.join(record['tags'])}],"
        f"default_queue_type => {terms.binary(to_bytes(record['default_queue_type']))}}}"
    )
    fields = settings | {"name": name, "tracing": tracing, "metadata": metadata}
    fields["cluster_state"] = {events.node_name(): "running"}
    if how == "updated":
        fields["deletion_protection"] = record["protected"]
    events.tell(f"vhost.{how}", actor, fields)


def vhost_limited(events: Events, vhost: str, limits: dict[str, int], actor: Actor) -> None:
    events.audit(actor, f"set the limits of vhost {vhost!r} to {limits}")
    named = {"name": "limits", "vhost": vhost}
    _tell_parameter(events, {**named, "component": "vhost-limits"}, limits or None, actor)
    events.tell(f"vhost.limits.{'set' if limits else 'cleared'}", actor, {**limits, **named})


# Policies and parameters.


def _policy_fields(policy: Policy) -> dict[str, object]:
    return {
        "pattern": policy.pattern,
        "definition": policy.definition,
        "priority": policy.priority,
        "apply-to": policy.apply_to,
    }


def policy_changed(events: Events, vhost: str, policy: Policy, is_set: bool, actor: Actor) -> None:
    named, fields = {"name": policy.name, "vhost": vhost}, _policy_fields(policy)
    what = f"{'operator ' * policy.operator}policy {policy.name!r} in vhost {vhost!r}"
    events.audit(actor, f"set {what}: {fields}" if is_set else f"cleared {what}")
    if policy.operator:
        parameter = named | {"component": "operator_policy"}
        _tell_parameter(events, parameter, fields if is_set else None, actor)
    if is_set:
        events.tell("policy.set", actor, {**fields, **named})
    else:
        events.tell(f"{'operator.' * policy.operator}policy.cleared", actor, named)


def queues_affected(
    events: Events, queues: list[Queue], policy: Policy, is_set: bool, actor: Actor
) -> Iterator[None]:
    """Tells of each queue that the policy has won or let go, in steps."""
    with suppress(TooSlow):
        for queue in queues:
            if not queue.deleted and _prevails(policy, queue):
                fields = identify(queue) | (_policy_fields(policy) if is_set else {})
                events.tell(f"queue.policy.{'updated' if is_set else 'cleared'}", actor, fields)
            yield None


def _prevails(policy: Policy, queue: Queue) -> bool:
    if policy.unsupported_by(queue.type) or not policy.covers(queue.name, queue.type):
        return False
    rival = queue.context.policies.applied(queue.name, queue.type, operator=policy.operator)
    return rival is None or (rival.priority, rival.name) <= (policy.priority, policy.name)


def parameter_changed(events: Events, name: str, value: object, actor: Actor) -> None:
    """The value may be secret, and stays out of the log."""
    events.audit(actor, f"{'cleared' if value is None else 'set'} global parameter {name!r}")
    _tell_parameter(events, {"name": name, "component": "global"}, value, actor)


def link_defined(
    events: Events, vhost: str, component: str, name: str, value: object, actor: Actor
) -> None:
    verb = "cleared" if value is None else "set"
    events.audit(actor, f"{verb} {component} {name!r} in vhost {vhost!r}")
    named = {"name": name, "vhost": vhost, "component": component}
    _tell_parameter(events, named, without_secrets(value), actor)


def _tell_parameter(events: Events, named: dict[str, str], value: object, actor: Actor) -> None:
    if value is None:
        events.tell("parameter.cleared", actor, named)
    else:
        events.tell("parameter.set", actor, {**named, "value": value})
