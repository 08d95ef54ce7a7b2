"""The picture has every way that a message can take, draws it clear, and says what it hides."""

import random

import pytest
from playwright.sync_api import expect

# The arrows that run through a box or another's label, and the labels and boxes that overlap.
CLASHES = """() => {
  const rects = [...document.querySelectorAll(".canvas rect")];
  const boxes = rects.map((rect) => rect.getBBox());
  const has = (box, { x, y }) =>
    x > box.x + 1 && x < box.x + box.width - 1 && y > box.y + 1 && y < box.y + box.height - 1;
  const meet = (a, b) =>
    a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;
  const crosses = (path) => {
    const others = boxes.filter((_, index) => !path.parentNode.contains(rects[index]));
    for (let at = 0; at < path.getTotalLength(); at += 10) {
      const point = path.getPointAtLength(at);
      if (others.some((box) => has(box, point))) return true;
    }
  };
  return [
    ...[...document.querySelectorAll(".arrow path")].filter(crosses),
    ...rects.filter((_, i) => boxes.some((other, j) => j < i && meet(boxes[i], other))),
  ].map((element) => element.closest("a, .arrow").textContent);
}"""


def bind(source, destination, key="", kind="queue", **arguments):
    ends = {"source": source, "destination": destination, "destination_type": kind}
    return ends | {"routing_key": key, "arguments": arguments}


def arrows(ui):
    return sorted(ui.main.locator(".arrow > title").all_text_contents())


def test_chains_loops_headers_and_alternates_are_drawn_and_a_box_can_be_focused(ui, api):
    types = {"in": "topic", "next": "headers", "retry": "fanout", "rest": "fanout", "idle": "topic"}
    api.post(
        "definitions/%2F",
        exchanges=[{"name": name, "type": kind} for name, kind in types.items()],
        queues=[
            {"name": "work", "arguments": {"x-dead-letter-exchange": "retry"}},
            {"name": "wait", "arguments": {"x-dead-letter-exchange": "in"}},
            {"name": "log", "arguments": {"x-queue-type": "stream"}},
            {"name": "stray", "arguments": {"x-dead-letter-exchange": "gone"}},
        ],
        bindings=[
            bind("in", "work", "a.*"), bind("in", "work", "b.#"),
            bind("in", "next", "#", "exchange"),
            bind("next", "work", tenant="acme"), bind("retry", "wait"), bind("retry", "log"),
        ],
        policies=[{"name": "p", "pattern": "^next$", "definition": {"alternate-exchange": "rest"}}],
    )  # fmt: skip
    ui.enter("topology/%2F")
    expect(ui.main.locator(".arrow")).to_have_count(9)
    assert arrows(ui) == [
        "in → next\n#", "in → work\na.*\nb.#", "next → rest\nalternate",
        'next → work\ntenant: "acme"', "retry → log", "retry → wait", "stray → gone\ndead letters",
        "wait → in\ndead letters", "work → retry\ndead letters",
    ]  # fmt: skip
    expect(ui.main.locator(".missing .title")).to_have_text(["gone"])
    expect(ui.main.locator(".loners a")).to_have_text(["idle"])
    assert ui.page.evaluate(CLASHES) == []
    picture = ui.main.locator(".canvas svg")
    before = float(picture.get_attribute("width"))
    ui.press("Zoom in")
    expect(picture).not_to_have_attribute("width", str(before))
    ui.follow("queue wait")
    expect(ui.main.locator(".arrow")).to_have_count(2)
    ui.sees("Hidden: 3 queues, 4 exchanges, 5 bindings")


@pytest.mark.parametrize("seed", range(2))
def test_in_a_tangle_no_arrow_runs_behind_anything(ui, api, seed):
    chance = random.Random(seed)
    exchanges = [f"x{n}" + "long" * chance.randrange(8) for n in range(7)]
    queues = [f"q{n}" + "long" * chance.randrange(8) for n in range(9)]
    targets = [(name, "exchange") for name in exchanges] + [(name, "queue") for name in queues]
    api.post(
        "definitions/%2F",
        exchanges=[{"name": name, "type": "topic"} for name in exchanges],
        queues=[
            {"name": name, "arguments": {"x-dead-letter-exchange": chance.choice(exchanges)}}
            for name in queues
        ],
        bindings=[
            bind(chance.choice(exchanges), name, "key." * chance.randrange(5), kind)
            for name, kind in chance.choices(targets, k=22)
        ],
    )
    ui.enter("topology/%2F")
    ui.sees("Zoom in")
    assert len(arrows(ui)) > 20
    assert ui.page.evaluate(CLASHES) == []


def test_among_2000_queues_the_rest_are_counted_and_each_can_be_found(ui, api):
    names = [f"q-{number:04}" for number in range(2000)]
    api.post(
        "definitions/%2F",
        queues=[{"name": name} for name in names],
        bindings=[bind("amq.direct", name, f"to-{name}") for name in names],
    )
    ui.enter("topology/%2F")
    ui.sees("Hidden: 1,921 queues, 1,921 bindings", "+1,921")
    ui.main.get_by_label("Filter by name").fill("q-1999")
    expect(ui.main.locator(".arrow")).to_have_count(1)
    assert arrows(ui) == ["amq.direct → q-1999\nto-q-1999"]
