"""Targets whose input is a message, or a filter of messages."""

from leveret.core.amqp1.kinds import Array, Described, Malformed, Symbol, ULong
from leveret.core.amqp1.reading import SectionReader
from leveret.core.amqp1.rendering import Renderer, annotated
from leveret.core.amqp1.values import decode, encode
from leveret.core.base.clock import Clock
from leveret.core.base.message import NOWHERE, Message
from leveret.core.base.properties import Properties, build_properties
from leveret.core.base.table import Table
from leveret.core.filters.selection import read_filter_set
from leveret.core.queues.deadletter import with_death
from leveret.core.stamps import stamp


def conversion(data):
    """A message of AMQP 1.0, or else properties of 0-9-1. Once taken, it must be deliverable."""
    is_amqp1 = data.startswith(b"\0")
    refusals = Malformed if is_amqp1 else (IndexError, ValueError)
    try:
        if is_amqp1:
            taken = Message(NOWHERE, *SectionReader().read(data, 0, len(data)))
        else:
            taken = Message(NOWHERE, Properties(data[1:]), b"\x00Sw@")
    except refusals:
        return
    taken.properties.claims()
    older = annotated(stamp(taken, {"timestamp": True}, 1, "node"), {"x-opt-why": [1]})
    for queue in "aba":
        older = with_death(older, queue, "rejected", 1).message
    for each in (taken, older):
        each.properties.converted()
        encoded = b"".join(Renderer().render(each, False))
        back, body = SectionReader().read(encoded, 0, len(encoded))
        assert body == taken.body
        back.converted()


def conversion_seeds():
    headers = {"CC": ["q"], "x-n": {"a": [1.5, None, b"x"]}, "id": 5, "x-death": [{"count": 1}]}
    properties = build_properties({"headers": headers, "expiration": "5", "reply_to": "r"})
    yield b"9" + properties.raw
    dead = with_death(Message(NOWHERE, properties, b"body"), "q", "expired", 1).message
    yield b"".join(Renderer().render(dead, False))
    notes = {Symbol("x-a"): Array([Described(Symbol("d"), [1])]), ULong(1): Array([True])}
    for sections in ({0x72: notes, 0x77: "text", 0x78: {}}, {0x73: [ULong(1), b"me"], 0x76: [1]}):
        yield b"".join(encode(Described(ULong(code), value)) for code, value in sections.items())
    yield encode(Described(Symbol("amqp:data:binary"), b"twice")) * 2


def filters(data):
    """An encoded set of filters, or else the text of one in SQL. Either is used or left out."""
    try:
        filter_set = decode(data)[0]
    except Malformed:
        filter_set = None
    if not isinstance(filter_set, dict):
        filter_set = {Symbol("sql-filter"): Described(ULong(0x120), data.decode(errors="replace"))}
    selection = read_filter_set(filter_set, Clock(lambda: 0.0, 10**12))
    assert len(selection.in_effect) + len(selection.refusals) >= min(len(filter_set), 1)
    encode(selection.in_effect)
    Table.decode(selection.arguments.encode())
    if selection.accepts is not None:
        headers = {"a": 2**62, "b": 1e308, "c": "text é\n", "d": b"\xff", "e": True, "f": None}
        properties = build_properties({"headers": headers, "message_id": "id", "timestamp": 5})
        assert selection.accepts(Message(NOWHERE, properties, b"")) in (True, False)


def filters_seeds():
    yield b"NOT (a * -b / 0.5E3 % 7 >= UTC() OR [c] NOT LIKE '%e_t!%%' ESCAPE '!') AND e != TRUE"
    yield b'p.message_id IN ("id", 0x69, a.d) AND h.priority + 1 < 9 AND f IS NOT NULL'
    yield encode({
        Symbol("p"): Described(ULong(0x173), {Symbol("message-id"): "&p:i"}),
        Symbol("a"): Described(ULong(0x174), {"c": "&s:t", "f": None, "a": 1.5}),
        Symbol("rabbitmq:stream-offset-spec"): "first",
        Symbol("v"): Described(Symbol("rabbitmq:stream-filter"), ["v"]),
    })  # fmt: skip
