"""Says what became of a message, and where it is now."""

from collections import Counter

from leveret.core.base.properties import split_ids
from leveret.core.history.events import PUBLISHED, Event, name_of
from leveret.core.history.story import MAX_EVENTS, READY, UNACKED, WAITING, Story
from leveret.core.session import Session
from leveret.operations import dropped
from leveret.operations.entities import Json
from leveret.operations.search import UNROUTABLE, Search, Spot
from leveret.operations.selection import Selection, wanted_id
from leveret.operations.slices import sliced
from leveret.operations.visible import may_see
from leveret.operations.wording import show_actor, show_event, show_place, show_time, who

SEARCH_SECONDS = 2
GLANCE_SECONDS = 0.3  # If the history has its publish.
SWEEPS_SHOWN = 3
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
    is_told = not story.is_cut and any(each.step.kind == PUBLISHED for each in story.events)
    search = Search(wanted)
    await search.run(sessions, GLANCE_SECONDS if is_told else SEARCH_SECONDS)
    told = _spots_after(story, by_scope).items()
    spots = search.found | Counter({spot: n for spot, n in told if spot[:3] not in search.covered})
    if search.missed:
        notes.append(
            f"{'An older copy' if is_told else 'It'} may be among {search.missed} messages that "
            "there was no time to search. A peek with this id searches a whole queue."
        )
    if not (is_told or spots or story.events):
        notes += await _recent_sweeps(story, by_scope)
    shown = _visible(story.events, by_scope)
    if shown and story.is_uncommitted():
        notes.append("Its transaction has not been committed yet.")
    for session in sessions:
        for each in await dropped.chosen(session, Selection(wanted), None):
            spots[Spot(session, each.place, DROPPED, each.message.properties.ids)] += 1
    return {
        "id": wanted,
        "since": show_time(max(each.since() for each in histories)) if histories else None,
        "events": shown,
        "now": [_show_spot(*each) for each in spots.items() if may_see(*each[0][:2])],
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


async def _recent_sweeps(story: Story, by_scope: dict[int, Session]) -> list[str]:
    """A purge or a deletion does not read its messages, so it cannot name those from before."""
    rows: list[Json] = []
    async for sweeps in sliced(story.all_sweeps(), 4):
        rows += _visible(sweeps[::-1], by_scope)
        if len(rows) >= SWEEPS_SHOWN:
            break
    return [
        f"If it is older than the history, it may have been {row['text']}, at {row['time']}."
        for row in rows[:SWEEPS_SHOWN]
    ]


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
        and not may_see(by_scope[event.step.scope], event.step.place, event.notes[1])
    }
    return [
        show_event(event, by_scope[event.step.scope].vhost.name)
        for event in events
        if may_see(by_scope[event.step.scope], event.step.place)
        and (event.step.scope, event.step.place, event.ids) not in hidden
    ]
