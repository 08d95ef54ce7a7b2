"""Fuzzes a parser with atheris: `python -m conformance.fuzz TARGET [libFuzzer's flags]`.

Each input is a whole conversation with a broker in memory, or a whole file. Anything but a proper
refusal is a finding. Run it on plain Python, since atheris cannot see into compiled modules.
"""

import asyncio
import contextlib
import json
import logging
import re
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["leveret"]):
    from leveret.config import advanced
    from leveret.config.conf import parse_conf
    from leveret.config.keys import apply_settings
    from leveret.config.model import Config
    from leveret.core.amqp1.kinds import Array, Described, Malformed, Symbol, ULong
    from leveret.core.amqp1.reading import SectionReader
    from leveret.core.amqp1.rendering import Renderer, annotated
    from leveret.core.amqp1.values import decode, encode
    from leveret.core.auth.users import Permission, User, hash_password
    from leveret.core.base.clock import Clock
    from leveret.core.base.errors import BrokerError
    from leveret.core.base.message import NOWHERE, Message
    from leveret.core.base.properties import Properties, build_properties
    from leveret.core.base.table import Table
    from leveret.core.base.tuning import Tuning
    from leveret.core.filters.selection import read_filter_set
    from leveret.core.log.bundles import messages_in
    from leveret.core.node import Node
    from leveret.core.queues.deadletter import with_death
    from leveret.core.stamps import stamp
    from leveret.login.logins import Logins
    from leveret.net.outbox import Flusher
    from leveret.net.proxy import facts_from
    from leveret.net.proxy_header import BadProxyHeader, read_header
    from leveret.operations.exports import export_node
    from leveret.operations.fields import Fields
    from leveret.operations.imports import import_definitions
    from leveret.protocols.amqp.accept import accept as accept_amqp
    from leveret.protocols.amqp1.accept import accept as accept_amqp1
    from leveret.protocols.mqtt.accept import accept as accept_mqtt
    from leveret.protocols.resp.accept import accept as accept_resp
    from leveret.protocols.site import Site
    from leveret.protocols.stomp import handshake as stomp_handshake
    from leveret.protocols.stomp.accept import accept as accept_stomp
    from leveret.protocols.stream.accept import accept as accept_stream
    from leveret.store.memory import MemoryBackend
    from leveret.store.storage import Storage
    from leveret.store.store import Store

from conformance.amqp.wire import METHODS, PROTOCOL_HEADER, encode_frame
from conformance.amqp1 import conversations
from conformance.bulk import Amqp, command, declare, message, method
from conformance.logins.proxied import ENDED_TLS, binary
from conformance.logins.proxy import HEADERS
from conformance.mqtt import conversations as mqtt_samples
from conformance.stomp import conversations as stomp_samples
from conformance.stream import conversations as stream_samples

HERE = Path(__file__).parent
SECONDS = 600
# Frames are mended, or next to no mutation would get past their lengths. This stands between them.
GAP = b"\xce\xce"
LOOP = asyncio.new_event_loop()


class Wire(asyncio.Transport):
    """Takes whatever the broker writes."""

    def __init__(self):
        super().__init__({"peername": ("127.0.0.1", 1), "sockname": ("127.0.0.1", 2)})

    def _ignore(self, *arguments):
        return False

    write = writelines = close = abort = is_closing = set_write_buffer_limits = _ignore
    pause_reading = resume_reading = can_write_eof = _ignore


class RaiseInternalErrors(logging.Handler):
    def emit(self, record):
        if record.exc_info:
            raise SystemError from record.exc_info[1]


def _node(storage):
    node = Node(Clock(lambda: 0.0, 10**12), Tuning(), storage.journal)
    node.put_user(User("guest", hash_password("guest", "sha256")))
    node.ensure_vhost("/").access.grant(Permission("guest", ".*", ".*", ".*"))
    return node


def _with_node(action):
    async def run():
        storage = Storage(Store(MemoryBackend()), lambda: None)
        try:
            await action(_node(storage))
        finally:
            await storage.close()

    LOOP.run_until_complete(run())


def _converse(accept, *pieces):
    async def talk(node):
        connection = accept(Site(Config(), node, Flusher(LOOP, []), Logins(node, Config())))
        connection.connection_made(Wire())
        for piece in pieces:
            connection.data_received(piece)
            await asyncio.sleep(0)
        node.clock.jump_to(node.clock.now() + 10**7)
        node.clock.run_due()
        connection.connection_lost(None)
        for queue in node.queues():
            for segment in queue.entries.segments if queue.type == "stream" else ():
                for entry in segment.resident:
                    offsets = [each.seq for each in messages_in(entry)]
                    assert all(entry.seq <= offset < segment.end for offset in offsets)

    _with_node(talk)


def amqp(data):
    """The first byte chooses between raw bytes and mended frames, before or after the login."""
    mode, data = data[:1], data[1:]
    if mode in b"fF":
        frames = [each for each in data.split(GAP) if len(each) >= 2]
        data = b"".join(encode_frame(each[0], each[1], each[2:]) for each in frames)
    greeting = PROTOCOL_HEADER + Amqp.greeting * (mode in b"fr")
    _converse(accept_amqp, greeting, data[: len(data) // 3], data[len(data) // 3 :])


def _unframed(data):
    while data:
        end = 7 + int.from_bytes(data[3:7], "big")
        yield data[:1] + data[2:3] + data[7:end]
        data = data[end + 1 :]


def amqp_seeds():
    headers = {"CC": ["q"], "n": {"a": [1, None, b"x"]}, "x-delay": 5}
    published = message("q", headers=headers, expiration="5", priority=5, reply_to="r")
    yield b"r" + published
    yield b"F" + GAP.join(_unframed(Amqp.greeting))
    for arguments in (
        {"message_ttl": 5, "dead_letter_exchange": "amq.topic", "max_priority": 9, "expires": 9},
        {"queue_type": "quorum", "max_length": 1, "delivery_limit": 1},
        {"queue_type": "stream", "max_age": "1s"},
    ):
        opening = declare("q", **arguments) + method("basic.qos", prefetch_count=2) + published
        opening += method("basic.consume", queue="q", arguments={"x-priority": 1}) + published
        usual = {"queue": "q", "exchange": "e", "type": "topic", "routing_key": "#"}
        usual |= {"source": "amq.topic", "destination": "e", "delivery_tag": 1, "requeue": True}
        for name, described in METHODS.items():
            last = method(name, **{key: usual[key] for key in described.types if key in usual})
            made = method("exchange.declare", exchange="e", type="headers")
            yield b"f" + GAP.join(_unframed(made + opening + last + published))


def amqp1(data):
    """The first byte chooses as for `amqp`. A mended frame begins with its channel."""
    mode, data = data[:1], data[1:]
    if mode in b"fF":
        data = b"".join(conversations.mended(each) for each in data.split(GAP) if each)
    greeting = conversations.GREETING if mode in b"fr" else conversations.SASL_HEADER
    _converse(accept_amqp1, greeting, data[: len(data) // 3], data[len(data) // 3 :])


def amqp1_seeds():
    yield b"R" + conversations.GREETING[8:]
    for frames in conversations.samples():
        yield b"r" + b"".join(frames)
        yield b"f" + GAP.join(each[7:] for each in frames)


def stream(data):
    """The first byte chooses as for `amqp`. A mended frame is given its size."""
    mode, data = data[:1], data[1:]
    if mode in b"fF":
        data = b"".join(len(each).to_bytes(4) + each for each in data.split(GAP))
    greeting = stream_samples.GREETING * (mode in b"fr")
    # The empty pieces let commits happen, without which nothing is delivered.
    first, second = data[: len(data) * 2 // 3], data[len(data) * 2 // 3 :]
    _converse(accept_stream, greeting, first, *[b""] * 4, second, *[b""] * 4)


def stream_seeds():
    yield b"F" + GAP.join(each[4:] for each in stream_samples.OPENING)
    for frames in stream_samples.samples():
        yield b"r" + b"".join(frames)
        yield b"f" + GAP.join(each[4:] for each in frames)


def mqtt(data):
    """Raw bytes, or packets that are given their lengths. Each CONNECT opens another socket."""
    mode, data = data[:1], data[1:]
    parts = [mqtt_samples.mended(each) for each in data.split(GAP) if each]

    async def talk(node):
        site, connections = Site(Config(), node, Flusher(LOOP, []), Logins(node, Config())), []
        for part in parts if mode == b"f" else [data[: len(data) // 3], data[len(data) // 3 :]]:
            if part[:1] == b"\x10" or not connections:
                connections.append(accept_mqtt(site))
                connections[-1].connection_made(Wire())
            connections[-1].data_received(part)
            await asyncio.sleep(0)
        for connection in connections:
            connection.connection_lost(None)
        for _ in range(4):
            node.clock.jump_to(node.clock.now() + 10**8)
            node.clock.run_due()
        assert not node.queues(), "a session has outlived its expiry"

    _with_node(talk)


def mqtt_seeds():
    for packets in mqtt_samples.samples():
        yield b"r" + b"".join(packets)
        yield b"f" + GAP.join(map(mqtt_samples.unframed, packets))


def stomp(data):
    """The first byte chooses a login of 1.2, one of 1.0, or none."""
    # An ACK must name its session, which no mutation could guess.
    stomp_handshake.unique_name = lambda prefix: stomp_samples.SESSION.decode()
    greeting = {b"2": stomp_samples.GREETING, b"0": stomp_samples.OLD_GREETING}.get(data[:1], b"")
    _converse(accept_stomp, greeting, data[1 : len(data) // 3 + 1], data[len(data) // 3 + 1 :], b"")


def stomp_seeds():
    yield from (b"-" + stomp_samples.GREETING, b"-" + stomp_samples.OLD_GREETING)
    for conversation in stomp_samples.samples():
        yield b"2" + conversation
        yield b"0" + conversation.replace(b"\nid:T_", b"\nmessage-id: T_")


def resp(data):
    _converse(accept_resp, data[: len(data) // 3], data[len(data) // 3 :])


def resp_seeds():
    yield command("RPUSH", "k", "a") + command("HELLO", 3)
    for file in sorted(HERE.glob("resp/scenarios/*")):
        for scenario in file.read_bytes().split(b"\n=== "):
            yield b"".join(line + b"\r\n" for line in re.findall(rb"(?m)^\w*>\?? (.*)", scenario))


def config(data):
    """As rabbitmq.conf, as Erlang terms, or as definitions, by how it begins."""

    async def import_and_export(node):
        await import_definitions(node, Fields(json.loads(text)).values)
        await export_node(node)

    text = data.decode(errors="replace")
    with contextlib.suppress(BrokerError):
        if text.startswith("{"):
            with contextlib.suppress(json.JSONDecodeError, RecursionError):
                _with_node(import_and_export)
        elif text.startswith("["):
            apply_settings(Config(), advanced.overlay([], text, "file"))
        else:
            apply_settings(
                Config(), parse_conf(text.replace("/", "_"), HERE / "none/file", {"USER": "guest"})
            )


def config_seeds():
    yield from (path.read_bytes() for path in sorted(HERE.glob("files/*")) if path.is_file())
    yield from (HERE / "files/keys.txt").read_bytes().splitlines()
    yield b'[{rabbit, [{tcp_listeners, [{"::1", 5672}]}, {loopback_users, []}, {heartbeat, 5}]}].'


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


def proxy(data):
    """A PROXY header. It must be read alike however it is cut, and whatever follows it."""
    try:
        header = read_header(data)
    except BadProxyHeader:
        return
    if header:
        assert read_header(data[: header.size]) == header
        assert not any(read_header(data[:cut]) for cut in range(header.size))
        facts_from(header, ("192.0.2.1", 1))


def proxy_seeds():
    yield from (*HEADERS.values(), binary(extras=ENDED_TLS))


TARGETS = {
    "amqp": (amqp, amqp_seeds),
    "amqp1": (amqp1, amqp1_seeds),
    "stream": (stream, stream_seeds),
    "mqtt": (mqtt, mqtt_seeds),
    "stomp": (stomp, stomp_seeds),
    "resp": (resp, resp_seeds),
    "config": (config, config_seeds),
    "conversion": (conversion, conversion_seeds),
    "filters": (filters, filters_seeds),
    "proxy": (proxy, proxy_seeds),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nThe targets: {', '.join(TARGETS)}")
    target, seeds = TARGETS[sys.argv[1]]
    logging.getLogger("leveret").addHandler(RaiseInternalErrors())
    corpus = tempfile.mkdtemp(prefix="leveret-corpus-")
    for number, seed in enumerate(seeds()):
        Path(corpus, str(number)).write_bytes(seed)
    flags = f"-max_total_time={SECONDS} -timeout=5 -rss_limit_mb=1024 -max_len=4096".split()
    atheris.Setup([sys.argv[0], *flags, *sys.argv[2:], corpus], target)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
