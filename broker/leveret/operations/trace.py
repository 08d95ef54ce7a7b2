"""Says what became of a message, and where it is now."""

from collections import Counter

from leveret.core.base.errors import AccessRefused
from leveret.core.base.properties import split_ids
from leveret.core.history.events import PUBLISHED, Event, name_of
from leveret.core.history.story import MAX_EVENTS, READY, UNACKED, WAITING, Story
from leveret.core.session import Session
from leveret.operations import dropped
from leveret.operations.entities import Json
from leveret.operations.search import SEARCH_SECONDS, UNROUTABLE, Search, Spot
from leveret.operations.selection import Selection, wanted_id
from leveret.operations.slices import sliced
from leveret.operations.wording import show_actor, show_event, show_place, show_time, who

DROPPED = "dropped"
_WHERE = {
    READY: "ready in {place}",
    UNACKED: "unacked in {place}, held by {who}",
    WAITING: "held back in {place}",
    DROPPED: "among the dropped messages of {place}",
    UNROUTABLE: "among the unroutable messages of {place}",
}


async def trace(sessions: list[Session], text: str) -> Json:
    """There is a session for each vhost to look in."""
    wanted = wanted_id(text)
    by_scope = {session.vhost.history.scope: session for session in sessions}
    histories = [session.vhost.history for session in sessions]
    story = Story(wanted, histories)
    async for _ in sliced(story.read(), 4):
        pass
    notes = [f"Only its latest {MAX_EVENTS} events are shown."] * story.is_cut
    if histories and not histories[0].ring.limit:
        notes.append("The history is turned off, by history.size = 0.")
    spots = _spots_after(story, by_scope)
    # It may be older than the history.
    if story.is_cut or not any(event.step.kind == PUBLISHED for event in story.events):
        search = Search(wanted)
        await search.run(sessions)
        spots = search.found + Counter(
            {spot: count for spot, count in spots.items() if spot[:3] not in search.covered}
        )
        if search.missed:
            notes.append(
                f"In {SEARCH_SECONDS} s, {search.missed} messages could not be searched. "
                "A peek with this id searches a whole queue."
            )
    for session in sessions:
        for each in await dropped.chosen(session, Selection(wanted), None):
            spots[Spot(session, each.place, DROPPED, each.message.properties.ids)] += 1
    return {
        "id": wanted,
        "since": show_time(max(each.since() for each in histories)) if histories else None,
        "events": _visible(story.events, by_scope),
        "now": [_show_spot(*each) for each in spots.items() if dropped.may_see(*each[0][:2])],
        "notes": notes,
    }


def join(traces: list[Json]) -> Json:
    """Those of several nodes."""
    return {
        "id": traces[0]["id"],
        "since": max((each["since"] for each in traces if each["since"]), default=None),
        "events": sorted(
            (event for each in traces for event in each["events"]), key=lambda row: row["time"]
        ),
        "now": [spot for each in traces for spot in each["now"]],
        "notes": list(dict.fromkeys(note for each in traces for note in each["notes"])),
    }


def _spots_after(story: Story, by_scope: dict[int, Session]) -> Counter[Spot]:
    spots: Counter[Spot] = Counter()
    for (scope, place), by_ids in story.copies.items():
        session = by_scope[scope]
        for ids, copies in by_ids.items():
            spots[Spot(session, place, READY, ids)] = copies.ready
            spots[Spot(session, place, WAITING, ids)] = copies.waiting
            for step in copies.deliveries:
                spots[Spot(session, place, UNACKED, ids, step.actor, step.consumer)] += 1
    return +spots


def _show_spot(spot: Spot, count: int) -> Json:
    text = _WHERE[spot.state].format(place=name_of(spot.place), who=who(spot.actor, spot.consumer))
    return {
        "vhost": spot.session.vhost.name,
        "state": spot.state,
        "ids": split_ids(spot.ids),
        **show_place(spot.place),
        **show_actor(spot.actor, spot.consumer),
        "count": count,
        "text": text if count == 1 else f"{text} ({count} copies)",
    }


def _visible(events: list[Event], by_scope: dict[int, Session]) -> list[Json]:
    hidden = {
        (event.step.scope, event.step.place, event.ids)
        for event in events
        if event.step.kind == PUBLISHED
        and not _may_read_topic(by_scope[event.step.scope], *event.notes)
    }
    return [
        show_event(event, by_scope[event.step.scope].vhost.name)
        for event in events
        if dropped.may_see(by_scope[event.step.scope], event.step.place)
        and (event.step.scope, event.step.place, event.ids) not in hidden
    ]


def _may_read_topic(session: Session, exchange_name: str, key: str) -> bool:
    try:
        if exchange := session.vhost.exchanges.get(exchange_name):
            session.require_topic("read", exchange, key)
    except AccessRefused:
        return False
    return True
