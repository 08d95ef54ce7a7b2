"""Targets whose input is a whole conversation with a broker."""

import asyncio
import re
from pathlib import Path

from conformance.amqp.wire import METHODS, PROTOCOL_HEADER, encode_frame
from conformance.amqp1 import conversations
from conformance.bulk import Amqp, command, declare, message, method
from conformance.fuzz.rig import LOOP, Wire, converse, with_node
from conformance.logins.proxied import ENDED_TLS, binary
from conformance.logins.proxy import HEADERS
from conformance.mqtt import conversations as mqtt_samples
from conformance.stomp import conversations as stomp_samples
from conformance.stream import conversations as stream_samples
from leveret.config.model import Config
from leveret.login.logins import Logins
from leveret.net.outbox import Flusher
from leveret.net.proxy import facts_from
from leveret.net.proxy_header import BadProxyHeader, read_header
from leveret.protocols.amqp.accept import accept as accept_amqp
from leveret.protocols.amqp1.accept import accept as accept_amqp1
from leveret.protocols.mqtt.accept import accept as accept_mqtt
from leveret.protocols.resp.accept import accept as accept_resp
from leveret.protocols.site import Site
from leveret.protocols.stomp import handshake as stomp_handshake
from leveret.protocols.stomp.accept import accept as accept_stomp
from leveret.protocols.stream.accept import accept as accept_stream

CONFORMANCE = Path(__file__).parent.parent
# Frames are mended, or next to no mutation would get past their lengths. This stands between them.
GAP = b"\xce\xce"


def amqp(data):
    """The first byte chooses between raw bytes and mended frames, before or after the login."""
    mode, data = data[:1], data[1:]
    if mode in b"fF":
        frames = [each for each in data.split(GAP) if len(each) >= 2]
        data = b"".join(encode_frame(each[0], each[1], each[2:]) for each in frames)
    greeting = PROTOCOL_HEADER + Amqp.greeting * (mode in b"fr")
    converse(accept_amqp, greeting, data[: len(data) // 3], data[len(data) // 3 :])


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
    converse(accept_amqp1, greeting, data[: len(data) // 3], data[len(data) // 3 :])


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
    converse(accept_stream, greeting, first, *[b""] * 4, second, *[b""] * 4)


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

    with_node(talk)


def mqtt_seeds():
    for packets in mqtt_samples.samples():
        yield b"r" + b"".join(packets)
        yield b"f" + GAP.join(map(mqtt_samples.unframed, packets))


def stomp(data):
    """The first byte chooses a login of 1.2, one of 1.0, or none."""
    # An ACK must name its session, which no mutation could guess.
    stomp_handshake.unique_name = lambda prefix: stomp_samples.SESSION.decode()
    greeting = {b"2": stomp_samples.GREETING, b"0": stomp_samples.OLD_GREETING}.get(data[:1], b"")
    converse(accept_stomp, greeting, data[1 : len(data) // 3 + 1], data[len(data) // 3 + 1 :], b"")


def stomp_seeds():
    yield from (b"-" + stomp_samples.GREETING, b"-" + stomp_samples.OLD_GREETING)
    for conversation in stomp_samples.samples():
        yield b"2" + conversation
        yield b"0" + conversation.replace(b"\nid:T_", b"\nmessage-id: T_")


def resp(data):
    converse(accept_resp, data[: len(data) // 3], data[len(data) // 3 :])


def resp_seeds():
    yield command("RPUSH", "k", "a") + command("HELLO", 3)
    for file in sorted(CONFORMANCE.glob("resp/scenarios/*")):
        for scenario in file.read_bytes().split(b"\n=== "):
            yield b"".join(line + b"\r\n" for line in re.findall(rb"(?m)^\w*>\?? (.*)", scenario))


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
