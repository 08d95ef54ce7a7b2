"""Changes to queues, exchanges, bindings and Redis's keys."""

import logging

from leveret.core.base.actor import API, BROKER, CONTROL_SOCKET, Actor
from leveret.core.base.message import NEVER
from leveret.core.base.pids import pid
from leveret.core.base.text import counted, to_text
from leveret.core.events import terms
from leveret.core.events.hub import Events
from leveret.core.events.logbook import note
from leveret.core.keys.database import Database, Key
from leveret.core.queues.queue import Queue
from leveret.core.routing.destination import Binding
from leveret.core.routing.exchange import Exchange


def identify(queue: Queue) -> dict[str, object]:
    kind = f"rabbit_{queue.type}_queue"
    return {"name": queue.name, "vhost": queue.context.vhost_name, "type": kind}


def queue_created(events: Events, queue: Queue, actor: Actor) -> None:
    if not events.is_heard():
        return
    fields = identify(queue) | {
        "durable": queue.durable,
        "auto_delete": queue.auto_delete,
        "arguments": terms.entries(queue.arguments),
    }
    if queue.type != "stream":
        fields["exclusive"] = queue.owner is not None
    if queue.type == "classic":
        node = events.node_name()
        owner = "" if queue.owner is None else pid(node, actor.connection)
        fields |= {"leader": node, "members": [node], "owner_pid": owner}
    events.tell("queue.created", actor, fields)


def queue_purged(events: Events, queue: Queue, count: int, actor: Actor) -> None:
    deed = f"purged {_named(queue)} of {counted(count, 'message')}"
    events.audit(actor, deed, events.logbook.removals)


def messages_handled(events: Events, vhost: str, deed: str, actor: Actor) -> None:
    """For a move or a deletion of chosen ones, or a return of dropped ones."""
    note(events.logbook.removals, logging.INFO, actor, f" {deed} in vhost {vhost!r}", None)


def queue_deleted(events: Events, queue: Queue, actor: Actor) -> None:
    """Call while it still has its messages and bindings."""
    if not _is_routine(queue, actor):
        verb = "deleted the expired" if actor is BROKER else "deleted"
        deed = f"{verb} {_named(queue)}, with {counted(queue.total(), 'message')}"
        events.audit(actor, deed, events.logbook.removals)
    if events.is_heard():
        for binding in queue.live_incoming():
            binding_changed(events, "deleted", queue.context.vhost_name, binding, BROKER)
        events.tell("queue.deleted", actor, identify(queue))


def _is_routine(queue: Queue, actor: Actor) -> bool:
    """The end of a queue that was made to end, unless an operator brings it about."""
    if actor.connection in (API, CONTROL_SOCKET.connection):
        return False
    is_temporary = queue.owner is not None or queue.auto_delete or queue.name.startswith("amq.gen-")
    return is_temporary or (queue.settings.expires != NEVER and not queue.total())


def _named(queue: Queue) -> str:
    return f"queue {queue.name!r} in vhost {queue.context.vhost_name!r}"


def exchange_created(
    events: Events, vhost: str, exchange: Exchange, policy: str, actor: Actor
) -> None:
    fields = {
        "name": exchange.name,
        "vhost": vhost,
        "type": exchange.type,
        "durable": exchange.durable,
        "auto_delete": exchange.auto_delete,
        "internal": exchange.internal,
        "arguments": terms.entries(exchange.arguments),
        "policy": policy,
    }
    events.tell("exchange.created", actor, fields)


def exchange_deleted(events: Events, vhost: str, exchange: Exchange, actor: Actor) -> None:
    """Call while it still has its bindings."""
    if actor is not BROKER:
        deed = f"deleted exchange {exchange.name!r} in vhost {vhost!r}"
        events.audit(actor, deed, events.logbook.removals)
    if events.is_heard():
        for binding in dict.fromkeys(exchange.live_bindings() + exchange.live_incoming()):
            binding_changed(events, "deleted", vhost, binding, actor)
        events.tell("exchange.deleted", actor, {"name": exchange.name, "vhost": vhost})


def binding_changed(events: Events, how: str, vhost: str, binding: Binding, actor: Actor) -> None:
    if events.is_heard():
        fields = {
            "vhost": vhost,
            "source_name": binding.source,
            "source_kind": "exchange",
            "destination_name": binding.destination.name,
            "destination_kind": binding.destination.kind,
            "routing_key": binding.key,
            "arguments": terms.entries(binding.arguments),
        }
        events.tell(f"binding.{how}", actor, fields)


def key_deleted(events: Events, vhost: str, key: Key, actor: Actor) -> None:
    """One that holds no messages or was to expire goes without a word."""
    if key.kind in ("list", "stream") and key.length and key.expires == NEVER:
        named = f"{key.kind} {to_text(key.name)!r} in vhost {vhost!r}"
        deed = f"deleted the Redis {named}, with {counted(key.length, 'item')}"
        events.audit(actor, deed, events.logbook.keys)


def keys_flushed(events: Events, vhost: str, databases: list[Database], actor: Actor) -> None:
    count = counted(sum(len(each.keys) for each in databases), "Redis key")
    events.audit(actor, f"flushed {count} in vhost {vhost!r}", events.logbook.removals)
