"""Puts a message's events, and where it is, into words and JSON."""

from datetime import UTC, datetime

from leveret.core.base import exits
from leveret.core.base.actor import Actor
from leveret.core.base.properties import split_ids
from leveret.core.history import events
from leveret.core.history.events import Event, Place, Step, name_of
from leveret.operations.entities import Json

_SENTENCES = {
    events.PUBLISHED: "published to {place} with the key {key!r}{detail} by {who}",
    events.ROLLED_BACK: "rolled back with its transaction",
    events.ROUTED: "routed to {place}{detail}",
    events.UNROUTABLE: "routed to no queue:{detail}",
    events.QUEUED: "queued in {place}{offset}",
    events.DELIVERED: "delivered from {place} to {who}",
    events.ACKED: "acked in {place} by {who}{aside}",
    events.REQUEUED: "requeued in {place}{by}{aside}",
    events.DEAD_LETTERED: "dead-lettered{detail}",
    events.HELD_BACK: "held back in {place}{detail}",
    events.RELEASED: "released by {place}",
    events.HANDED_OVER: "handed over{detail}{to}",
    events.DROPPED: "dropped from {place}:{detail}",
    events.PUT_BACK: "put back by {who}",
    events.REMOVED: "deleted from {place} by {who}",
    exits.REFUSED: "refused by {place}:{detail}",
    exits.CONSUMED: "delivered from {place}, with no ack needed, to {who}",
    exits.REJECTED: "rejected in {place} by {who}",
    exits.EXPIRED: "expired in {place}",
    exits.MAXLEN: "pushed out of {place} by its length limit",
    exits.DELIVERY_LIMIT: "passed the delivery limit of {place}",
    exits.MOVED: "moved from {place}{detail} by {who}",
    exits.PURGED: "purged from {place}{by}",
    exits.DELETED: "deleted together with {place}{by}",
    exits.RETENTION: "removed from {place} by its retention",
}


def show_time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds / 1000, UTC).isoformat(timespec="milliseconds")


def show_place(place: Place) -> Json:
    return {"exchange" if place[0] == "exchange" else "queue": place[1]}


def who(actor: Actor | None, consumer: str) -> str:
    return f"consumer {consumer!r} of {actor}" if consumer else str(actor)


def show_actor(actor: Actor | None, consumer: str) -> Json:
    if actor is None:
        return {}
    given = {
        "user": actor.user,
        "connection": actor.connection,
        "connection_name": actor.label,
        "consumer_tag": consumer,
    }
    return {name: value for name, value in given.items() if value}


def show_event(event: Event, vhost_name: str) -> Json:
    step = event.step
    row = {"time": show_time(event.time), "vhost": vhost_name, "event": step.kind}
    return {
        **row,
        "ids": split_ids(event.ids),
        **show_place(step.place),
        **({"routing_key": event.notes[1]} if step.kind == events.PUBLISHED else {}),
        **show_actor(step.actor, step.consumer),
        "text": _sentence(step, event.notes),
    }


def _sentence(step: Step, notes: list[str]) -> str:
    # The delivery that it settles has named the consumer's connection.
    is_brief = step.consumer and step.kind in (events.ACKED, events.REQUEUED, exits.REJECTED)
    doer = f"consumer {step.consumer!r}" if is_brief else who(step.actor, step.consumer)
    return _SENTENCES[step.kind].format(
        place=name_of(step.place),
        who=doer,
        by=f" by {doer}" if step.actor else "",
        to=f" to {doer}" if step.actor else "",
        detail=f" {step.detail}" if step.detail else "",
        aside=f": {step.detail}" if step.detail else "",
        key=notes[-1] if notes else "",
        offset=f" at offset {notes[0]}" if notes else "",
    )
