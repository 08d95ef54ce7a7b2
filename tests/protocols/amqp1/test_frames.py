"""The frame codec, against the test client's own."""

import contextlib

from hypothesis import given
from hypothesis import strategies as st

from conformance.amqp1 import conversations
from conformance.amqp1.client import MASK, Item, frame, item_of
from leveret.core.amqp1.kinds import Malformed
from leveret.core.amqp1.values import decode, encode
from leveret.protocols.amqp1 import frames, performatives
from leveret.protocols.amqp1.scanning import ABSENT, Scanner

numbers = st.sampled_from([0, 1, 255, 256, MASK]) | st.integers(0, MASK)
flags = st.none() | st.booleans()


def scanned(data):
    scanner = Scanner()
    scanner.read(data, 8, len(data))
    return scanner


def written(data):
    assert int.from_bytes(data[:4]) == len(data)
    return item_of(decode(data, 8)[0])


@given(numbers, st.none() | numbers, st.binary(max_size=300), flags, flags, flags, st.binary())
def test_transfer_is_read(handle, number, tag, settled, more, aborted, payload):
    fields = {"delivery_id": number, "delivery_tag": tag, "settled": settled, "more": more}
    data = frame("transfer", payload, handle=handle, aborted=aborted, **fields)
    read = scanned(data)
    assert (read.handle, read.delivery_tag(), data[read.end :]) == (handle, tag, payload)
    assert read.delivery_id == (ABSENT if number is None else number)
    assert (read.settled == 1, read.more, read.aborted) == (
        bool(settled),
        bool(more),
        bool(aborted),
    )


@given(st.booleans(), numbers, numbers, st.text(max_size=400) | st.none())
def test_disposition_is_written_and_read(role, first, last, why):
    error = Item("error", condition="c", description=why)
    state = Item("accepted") if why is None else Item("rejected", error=error)
    data = frames.disposition(3, role, first, last, encode(state.described()))
    told, read = written(data), scanned(data)
    assert (told.role, told.first, told.last, told.settled) == (role, first, last, True)
    assert (read.is_receiver, read.first, read.last) == (role, first, last)
    assert (read.is_accepted, read.state()) == (why is None, state.described())


@given(st.tuples(*[numbers] * 6))
def test_flow_is_written_and_read(values):
    data = frames.flow(0, *values[:3], frames.link_state(*values[3:]), 3)
    told, read = written(data), scanned(data)
    assert (*told.fields.values(),) == (*values[:3], MASK, *values[3:])
    assert (read.next_incoming_id, read.incoming_window) == values[:2]
    assert (read.handle, read.delivery_count, read.link_credit) == values[3:]


@given(numbers, numbers, st.booleans(), st.booleans())
def test_transfer_is_written(handle, number, settled, more):
    told = written(frames.TransferHeads(0, handle, settled).head(number, 1, more) + b"x")
    assert (told.handle, told.delivery_id, told.settled, told.more) == (
        handle,
        number,
        settled,
        more,
    )


SAMPLES = sorted({each[8:] for sample in conversations.samples() for each in sample})


def test_every_performative_survives_a_round_trip():
    for body in SAMPLES:
        parsed, payload = performatives.parse(body)
        assert performatives.parse(performatives.framed(0, parsed, payload)[8:]) == (
            parsed,
            payload,
        )


@given(st.sampled_from(SAMPLES), st.integers(0, 60), st.binary(max_size=3), st.booleans())
def test_damage_raises_nothing_but_malformed(body, at, damage, is_cut):
    body = b"\0" + body[1:at] + damage + (b"" if is_cut else body[at + len(damage) :])
    with contextlib.suppress(Malformed):
        performatives.parse(body)
    with contextlib.suppress(Malformed):
        Scanner().read(body, 0, len(body))
