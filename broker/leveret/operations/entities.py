"""Makes users, vhosts, permissions, policies and parameters from RabbitMQ's JSON."""

import base64
import binascii
from dataclasses import replace
from typing import Any

from leveret.core.auth.identity import Identity
from leveret.core.auth.users import (
    ALGORITHMS,
    Permission,
    TopicPermission,
    User,
    hash_password,
)
from leveret.core.base.actor import BROKER, Actor
from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.patterns import TooSlow, checked_pattern, matches
from leveret.core.base.table import Table
from leveret.core.base.text import to_bytes
from leveret.core.base.tuning import Tuning, VhostDefault
from leveret.core.events import administration
from leveret.core.log.ticket import Ticket
from leveret.core.node import Node
from leveret.core.parameters import COMPONENTS
from leveret.core.queues.arguments import QUEUE_TYPES
from leveret.core.queues.policies import Policy
from leveret.core.vhost import Vhost
from leveret.operations.fields import Fields, checked_name

Json = dict[str, Any]

HASHING_PREFIX = "rabbit_password_hashing_"
USER_LIMITS = ("max-connections", "max-channels")
VHOST_LIMITS = ("max-connections", "max-queues")


def put_user(
    node: Node, name: str, fields: Fields, keeps_password: bool = False, actor: Actor = BROKER
) -> list[Ticket]:
    """As on RabbitMQ, giving no password removes it. Whatever else is left out stays as it was."""
    is_new = name not in node.users
    user = node.users.get(name) or User(_nonempty(name, "a user's name"), "")
    algorithm = fields.text("hashing_algorithm", node.tuning.password_algorithm)
    algorithm = algorithm.lower().removeprefix(HASHING_PREFIX)
    if algorithm not in ALGORITHMS:
        raise PreconditionFailed(f"'hashing_algorithm' must be one of {', '.join(ALGORITHMS)}")
    if "password" in fields and "password_hash" in fields:
        raise PreconditionFailed("give 'password' or 'password_hash', not both")
    if password := fields.text("password", ""):
        _check_password(password, node.tuning)
        if not (user.algorithm == algorithm and user.has_password(password)):
            hashed = hash_password(password, algorithm)
            user = replace(user, password_hash=hashed, algorithm=algorithm)
    elif "password" in fields or "password_hash" in fields or not keeps_password:
        hashed = _base64(fields.text("password_hash", ""))
        user = replace(user, password_hash=hashed, algorithm=algorithm)
    tags = user.tags
    if "administrator" in fields:  # Before there were tags.
        tags = ["administrator"] if fields.flag("administrator") else []
    limits = with_limits(user.limits, fields.mapping("limits"), USER_LIMITS)
    user = replace(user, tags=fields.words("tags", tags), limits=limits)
    grants = [
        (_existing_vhost(node, vhost), _permission(name, Fields(patterns)))
        for vhost, patterns in (fields.mapping("permissions") if is_new else {}).items()
    ]
    return [node.put_user(user, actor), *(permit(vhost, each, actor) for vhost, each in grants)]


def _check_password(password: str, tuning: Tuning) -> None:
    if len(to_bytes(password)) < tuning.password_min_bytes:
        raise PreconditionFailed(f"minimum required password length is {tuning.password_min_bytes}")
    try:
        is_fine = not tuning.password_pattern or matches(tuning.password_pattern, password)
    except TooSlow:  # Its text would quote the password.
        is_fine = False
    if not is_fine:
        raise PreconditionFailed("the password does not match the validator regular expression")


def _existing_vhost(node: Node, name: str) -> Vhost:
    if name not in node.vhosts:
        raise PreconditionFailed(f"vhost '{name}' does not exist on this node")
    return node.vhosts[name]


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


def put_vhost(node: Node, name: str, fields: Fields, actor: Actor = BROKER) -> list[Ticket]:
    metadata = Fields(fields.mapping("metadata"))
    fields = Fields(
        metadata.values | {key: fields.get(key) for key in fields.values if key in fields}
    )
    old = node.vhosts.get(name)
    queue_type = read_queue_type(fields, "default_queue_type") or (
        old.default_queue_type if old else node.tuning.default_queue_type
    )
    description = fields.text("description", old.description if old else "")
    tags = fields.words("tags", old.tags if old else [])
    is_protected = metadata.flag("protected_from_deletion", bool(old and old.is_protected))
    is_tracing = fields.flag("tracing", bool(old and old.firehose.is_on))
    if old is None and len(node.vhosts) >= (limit := node.tuning.max_vhosts):
        raise PreconditionFailed(f"cannot create vhost '{name}': vhost limit of {limit} is reached")
    vhost = node.ensure_vhost(_nonempty(name, "a vhost's name"))
    before = vhost.record()
    vhost.description, vhost.tags, vhost.default_queue_type = description, tags, queue_type
    vhost.is_protected = is_protected
    if old is None or vhost.record() != before:
        vhost.announce(actor, is_new=old is None)
    vhost.set_tracing(is_tracing, actor)
    return [*(() if old else _give_defaults(node, vhost, actor)), vhost.save()]


def _give_defaults(node: Node, vhost: Vhost, actor: Actor) -> list[Ticket]:
    def fitting(defaults: list[VhostDefault]) -> list[tuple[str, Fields]]:
        return [
            (d.name, Fields(d.fields)) for d in defaults if matches(d.vhost_pattern, vhost.name)
        ]

    tickets = []
    for _, limits in fitting(node.tuning.default_limits)[:1]:
        set_vhost_limits(vhost, limits.values, actor)
    for name, policy in fitting(node.tuning.default_policies):
        put_policy(vhost, name, policy, operator=True, actor=actor)
    for name, user in fitting(node.tuning.default_users):
        if name not in node.users:
            tickets += put_user(node, name, user, actor=actor)
        grant(vhost, name, user, actor)
    return tickets


def read_queue_type(fields: Fields, key: str) -> str | None:
    """Exports spell it in several ways, and have several ways to give none."""
    given = fields.text(key, "").strip().lower().removeprefix("rabbit_").removesuffix("_queue")
    return None if given in ("", "undefined") else Fields({key: given}).choice(key, QUEUE_TYPES)


def queue_arguments(fields: Fields) -> Table:
    arguments = fields.table("arguments")
    if arguments.text("x-queue-type") == "undefined":
        arguments.discard("x-queue-type")
    if "x-queue-type" not in arguments and (queue_type := read_queue_type(fields, "type")):
        arguments.set("x-queue-type", queue_type)
    return arguments


def set_vhost_limits(vhost: Vhost, changes: Json, actor: Actor = BROKER) -> Ticket:
    return vhost.set_limits(with_limits(vhost.limits, changes, VHOST_LIMITS), actor)


def _pattern(fields: Fields, key: str) -> str:
    return checked_pattern(fields.text(key))


def _permission(user: str, fields: Fields) -> Permission:
    return Permission(user, *(_pattern(fields, key) for key in ("configure", "write", "read")))


def permit(vhost: Vhost, permission: Permission, actor: Actor) -> Ticket:
    administration.granted(vhost.events, vhost.name, permission, actor)
    return vhost.access.grant(permission)


def grant(vhost: Vhost, user: str, fields: Fields, actor: Actor = BROKER) -> Ticket:
    return permit(vhost, _permission(user, fields), actor)


def grant_topic(vhost: Vhost, user: str, fields: Fields, actor: Actor = BROKER) -> Ticket:
    patterns = [_pattern(fields, key) for key in ("write", "read")]
    permission = TopicPermission(user, fields.name("exchange"), *patterns)
    administration.granted(vhost.events, vhost.name, permission, actor)
    return vhost.access.grant_topic(permission)


def revoke(vhost: Vhost, user: str, actor: Actor) -> Ticket | None:
    administration.revoked(vhost.events, "permission", vhost.name, user, actor)
    return vhost.access.revoke(user)


def revoke_topics(vhost: Vhost, user: str, exchange: str | None, actor: Actor) -> Ticket | None:
    if ticket := vhost.access.revoke_topics(user, exchange):
        administration.revoked(vhost.events, "topic permission", vhost.name, user, actor)
    return ticket


def read_policy(name: str, fields: Fields, *, operator: bool) -> Policy:
    policy = Policy(
        _nonempty(name, "a policy's name"),
        fields.text("pattern"),
        fields.table("definition").to_dict(),
        fields.integer("priority", 0),
        fields.text("apply-to", "all"),
        operator,
    )
    try:
        policy.check()
    except PreconditionFailed as error:  # Tools look for these first words.
        raise PreconditionFailed(f"Validation failed: {error}") from None
    return policy


def put_policy(
    vhost: Vhost, name: str, fields: Fields, *, operator: bool, actor: Actor = BROKER
) -> tuple[Ticket, list[str]]:
    """Also returns warnings. The caller then calls `vhost.apply_policies`."""
    policy = read_policy(name, fields, operator=operator)
    return vhost.change_policy(policy, actor, is_set=True), policy.warnings()


def put_parameter(
    vhost: Vhost,
    component: str,
    name: str,
    value: object,
    actor: Actor = BROKER,
    user: Identity | None = None,
) -> tuple[Ticket, list[str]]:
    """Also returns warnings. A link may reach only the vhosts of the `user` who defines it."""
    if component in COMPONENTS and (interpreter := vhost.commons.interpreter):
        what = f"{component} {_nonempty(name, 'a name')!r}"
        try:
            Fields({"value": {"value": value}}).table("value")  # An event must be able to hold it.
            warnings = interpreter.check(vhost.name, component, value, user)
        except PreconditionFailed as error:
            raise type(error)(f"Validation failed: {what}: {error}") from None
        ticket = vhost.parameters.put(component, name, value, actor)
        return ticket, [f"{what}: {warning}" for warning in warnings]
    if component in ("operator_policy", "policy"):
        return put_policy(
            vhost, name, Fields(value), operator=component == "operator_policy", actor=actor
        )
    if component != "vhost-limits":
        raise PreconditionFailed(
            f"Validation failed: parameter '{name}' is for the component '{component}', "
            "which Leveret does not have"
        )
    return vhost.set_limits(with_limits({}, Fields(value).values, VHOST_LIMITS), actor), []
