"""Lists the messages that the broker discarded, and puts them back."""

import asyncio
from collections import Counter
from functools import partial

from leveret.core.auth.verdicts import ask_together
from leveret.core.base.text import counted
from leveret.core.events.resources import messages_handled
from leveret.core.history.dropped import Casualty
from leveret.core.history.events import PUT_BACK, Place
from leveret.core.log.ticket import Ticket
from leveret.core.queues.deadletter import revived
from leveret.core.queues.queue import Queue
from leveret.core.session import Session
from leveret.operations.entities import Json
from leveret.operations.jobs import SLICE
from leveret.operations.selection import Selection
from leveret.operations.slices import sliced
from leveret.operations.vacancies import Vacancies
from leveret.operations.visible import may_see
from leveret.operations.waiting import stored

Origin = tuple[Place, str | None]  # In an exchange, the routing key also decides who may look.


async def chosen(session: Session, selection: Selection, queue: str | None) -> list[Casualty]:
    """Oldest first, and only from places that the user may read."""
    history = session.vhost.history
    if session.is_judged_outside:
        await _visible_origins(session)  # So that the back end is asked about all at once.
    return [
        each
        async for each in sliced(history.dropped.kept(history.scope))
        if queue in (None, each.place[1])
        and may_see(session, each.place, each.message.address.key)
        and selection.takes_held(each, each.reason)
    ]


async def count_visible(session: Session) -> int:
    return sum((await _visible_origins(session)).values())


async def _visible_origins(session: Session) -> dict[Origin, int]:
    history, origins = session.vhost.history, Counter[Origin]()
    for casualties in history.dropped.by_place(history.scope):
        place = casualties[0].place
        if place[0] == "exchange":
            origins.update((place, each.message.address.key) for each in casualties)
        else:
            origins[place, None] = len(casualties)
    if session.is_judged_outside:
        ask_together(partial(may_see, session, *each) for each in origins)
    return {each: origins[each] async for each in sliced(origins) if may_see(session, *each)}


async def put_back(
    session: Session, casualties: list[Casualty], destination: str | None, dry_run: bool
) -> Json:
    """Into the queue that each died in, unless there is a destination."""
    vhost, room, history = session.vhost, Vacancies(), session.vhost.history
    session.require("write", "exchange", "")
    target = None if destination is None else vhost.queue(destination)
    ticket: Ticket | None = None
    count = 0
    for start in range(0, len(casualties), SLICE):
        ways: list[tuple[Casualty, Queue]] = []
        for casualty in casualties[start : start + SLICE]:
            home = _home_of(session, casualty, target)
            if isinstance(home, str):
                room.skip(home)
            elif room.claim(home, casualty.body_size):
                ways.append((casualty, home))
        count += len(ways)
        if not dry_run:
            vhost.commons.clock.now()  # For their time of arrival.
            history.dropped.remove(history.scope, [casualty for casualty, _ in ways])
            for casualty, home in ways:
                message = revived(casualty.message)
                message.body_id = b""  # The store may have let go of that body.
                history.note(PUT_BACK, home.place, message.properties.ids, "", session.actor)
                ticket = home.put(message) or ticket
            room.note_all_put()
        await asyncio.sleep(0)
    if count and not dry_run:
        deed = f"put back {counted(count, 'dropped message')}"
        messages_handled(vhost.events, vhost.name, deed, session.actor)
    await stored([ticket])
    return {"put_back": count, **room.report(), "dry_run": dry_run}


def _home_of(session: Session, casualty: Casualty, target: Queue | None) -> Queue | str:
    """Or else why it has none."""
    kind, name = casualty.place
    if not casualty.is_kept or session.vhost.closing:
        return "it is no longer kept"
    if not casualty.is_whole():
        return "only the start of its body was kept"
    if target is not None:
        return target
    if kind == "exchange":
        return "it was never in a queue, so it needs a destination"
    return session.vhost.queues.get(name) or f"queue '{name}', in which it died, no longer exists"
