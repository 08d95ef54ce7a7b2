"""Whatever is added to the ring is read back, for as long as it is kept."""

from hypothesis import given, settings
from hypothesis import strategies as st

from leveret.core.base.message import build_address
from leveret.core.base.text import short_string
from leveret.core.history.events import PUBLISHED, QUEUED
from leveret.core.history.ring import BLOCK_BYTES, Ring

NAMES = st.text("a\x00é", max_size=5) | st.just("x" * 255)
IDS = st.lists(NAMES.filter(bool), min_size=1, max_size=5)
EVENTS = st.tuples(IDS, st.none() | st.tuples(NAMES, NAMES), st.integers(0, 2), st.booleans())


@settings(max_examples=30)
@given(st.lists(EVENTS, min_size=1, max_size=8), st.integers(1, 6))
def test_ring_gives_back_the_latest_events(pattern, blocks):
    ring, added, now = Ring(blocks * BLOCK_BYTES), [], 1_800_000_000_000
    pattern = [(b"".join(map(short_string, ids)), *rest) for ids, *rest in pattern]
    for number in range(3000):
        ids, address, delay, is_unique = pattern[number % len(pattern)]
        now, detail = now + delay, str(number * is_unique)
        step = ring.step(1, PUBLISHED if address else QUEUED, ("queue", "q"), detail, None, "")
        ring.add(step, ids, now, address and build_address(*address).encoded)
        added.append((number, now, detail, ids, list(address or ())))

    events = [event for block in ring.blocks() for event in block.events(lambda *_: True)]
    kept = [(e.number, e.time, e.step.detail, e.ids, e.notes) for e in events]
    assert kept == added[len(added) - len(kept) :]
    assert all(time <= ring.forgotten_until for _, time, *_ in added[: len(added) - len(kept)])
    assert ring.size <= ring.limit
