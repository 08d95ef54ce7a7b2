"""Peeks at, exports, moves, replays or deletes the chosen messages of a backlog."""

from leveret.core.base.errors import PreconditionFailed
from leveret.core.base.message import Entry
from leveret.core.queues.queue import Queue
from leveret.management.call import Call, Routes
from leveret.management.choosing import SHOWING, count_of, page_of, parameters
from leveret.management.views.messages import show_arrival, show_exported, show_handle, show_peeked
from leveret.operations import peek
from leveret.operations.entities import Json
from leveret.operations.fields import Fields
from leveret.operations.jobs import PAUSED, Job
from leveret.operations.removals import Deletion, Move
from leveret.operations.selection import EVERYTHING, KEYS, Selection
from leveret.operations.visible import may_see
from leveret.operations.wording import show_actor, show_time, who

PAUSING = ("seconds", "cursor")
REMOVING = (*KEYS, "count", "dry_run", *PAUSING)

routes = Routes()


def _subject(call: Call) -> tuple[str, ...]:
    return call.ask.route, *call.path.values()


def _resumed(call: Call, fields: Fields) -> Job | None:
    if "cursor" not in fields:
        return None
    cursor = fields.only(*PAUSING).text("cursor")
    return call.host.paused_jobs.resume(call.actor.user, _subject(call), cursor)


async def _run(call: Call, fields: Fields, job: Job) -> Json:
    await job.run(fields.number("seconds") if "seconds" in fields else None)
    if job.stopped != PAUSED:
        return job.report()
    return job.report() | {
        "cursor": call.host.paused_jobs.keep(call.actor.user, _subject(call), job)
    }


async def _run_peek(call: Call, fields: Fields, job: Job) -> object:
    """A plain list, unless the caller is ready for pauses."""
    if "seconds" in fields or "cursor" in fields:
        return await _run(call, fields, job)
    await job.run()
    return job.report()["messages"]


def _page_bytes(fields: Fields) -> int:
    return peek.PAGE_BYTES if "seconds" in fields else peek.MAX_BYTES


def _readable_queue(call: Call) -> Queue:
    queue = call.queue()
    call.session().require("read", "queue", queue.name)
    return queue


@routes.on("GET", "/queues/{vhost}/{queue}/peek")
async def peek_at_queue(call: Call) -> object:
    def show(entry: Entry, position: int) -> Json:
        return {
            "position": position,
            **show_peeked(queue.outgoing(entry), fields, entry.size),
            **show_arrival(entry),
            **show_handle(call, entry),
            "redelivered": entry.redelivered,
            "holder": _show_holder(source),
        }

    queue, fields = _readable_queue(call), parameters(call, *KEYS, *SHOWING, "state", *PAUSING)
    if (job := _resumed(call, fields)) is None:
        selection, (offset, count) = Selection.read(fields), page_of(fields)
        state = fields.choice("state", peek.STATES, "ready")
        source = peek.source_of(call.vhost(), queue, state, peek.needed(selection, offset, count))
        job = peek.Look(call.vhost(), source, selection, show, offset, count, _page_bytes(fields))
    return await _run_peek(call, fields, job)


def _show_holder(source: peek.Source) -> Json | None:
    if source.held is None:
        return None
    actor, delivery = source.held
    tag = delivery.consumer.tag if delivery.consumer else ""
    return show_actor(actor, tag) | {"since": show_time(delivery.time), "text": who(actor, tag)}


@routes.on("GET", "/exchanges/{vhost}/{exchange}/delayed")
async def peek_at_delayed(call: Call) -> object:
    def show(entry: Entry, position: int) -> Json | None:
        if not may_see(session, exchange.place, entry.message.address.key):
            return None
        shown = show_peeked(entry.message, fields, entry.size)
        return {"position": position, **shown, "due": show_time(entry.due)} | show_handle(
            call, entry
        )

    exchange, fields = call.exchange(), parameters(call, *KEYS, *SHOWING, *PAUSING)
    session = call.session()
    session.require("read", "exchange", exchange.name)
    if exchange.delayed is None:
        raise PreconditionFailed(f"{exchange.label} does not delay messages")
    if (job := _resumed(call, fields)) is None:
        selection, (offset, count) = Selection.read(fields), page_of(fields)
        source = await peek.delayed_source(exchange.delayed, peek.needed(selection, offset, count))
        job = peek.Look(call.vhost(), source, selection, show, offset, count, _page_bytes(fields))
    return await _run_peek(call, fields, job)


@routes.on("POST", "/queues/{vhost}/{queue}/export")
async def export(call: Call) -> object:
    def show(entry: Entry, position: int) -> Json | None:
        return None if dry_run else show_exported(entry)

    queue, fields = _readable_queue(call), parameters(call, *REMOVING, "state")
    if (job := _resumed(call, fields)) is None:
        selection, count, dry_run = _removal(fields)
        source = peek.source_of(call.vhost(), queue, fields.choice("state", peek.STATES, "ready"))
        job = peek.Look(call.vhost(), source, selection, show, 0, count, peek.PAGE_BYTES)
    return await _run(call, fields, job)


def _removal(fields: Fields) -> tuple[Selection, int | None, bool]:
    return Selection.read(fields), count_of(fields), fields.flag("dry_run")


async def _move(call: Call, fields: Fields, *, is_replay: bool) -> object:
    name, session = _readable_queue(call).name, call.session()
    session.require("write", "exchange", "")
    job = _resumed(call, fields) or Move(
        session, name, None if is_replay else fields.name("destination"), *_removal(fields)
    )
    return await _run(call, fields, job)


@routes.on("POST", "/queues/{vhost}/{queue}/move")
async def move(call: Call) -> object:
    return await _move(call, parameters(call, "destination", *REMOVING), is_replay=False)


@routes.on("POST", "/queues/{vhost}/{queue}/replay")
async def replay(call: Call) -> object:
    return await _move(call, parameters(call, *REMOVING), is_replay=True)


@routes.on("POST", "/queues/{vhost}/{queue}/delete")
async def delete(call: Call) -> object:
    name, fields = _readable_queue(call).name, parameters(call, *REMOVING)
    if (job := _resumed(call, fields)) is None:
        selection, count, dry_run = _removal(fields)
        if selection == EVERYTHING and count is None:
            raise PreconditionFailed("choose the messages to delete, or else purge the queue")
        job = Deletion(call.session(), name, selection, count, dry_run)
    return await _run(call, fields, job)
