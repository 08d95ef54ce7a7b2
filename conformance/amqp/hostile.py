"""The cases of `make hostile` that speak AMQP 0-9-1, or use the API."""

import contextlib
import json
import socket
import struct
import urllib.error
import urllib.parse

from conformance.amqp.wire import BODY, HEADER, PROTOCOL_HEADER, encode_frame, encode_header
from conformance.bulk import DELIVER, Amqp, declare, message, method
from conformance.crash.ledger import require
from conformance.process import api

MEGABYTE = bytes(10**6)
PUBLISH = method("basic.publish", routing_key="q")


def _refused(client, cause, data):
    client.until(cause.encode(), sending=data)


def ask_without_reading(client, request):
    client.socket.settimeout(1)
    with contextlib.suppress(TimeoutError):
        for _ in range(2000):
            client.socket.sendall(request)
        require(["all"], "read from a client that reads nothing")


def _bind(queue, key):
    return method("queue.bind", queue=queue, exchange="amq.topic", routing_key=key)


def huge_declared_sizes(broker):
    with Amqp(broker.port) as first, Amqp(broker.port) as second:
        _refused(first, "exceeds frame_max", b"\x01\x00\x01\xff\xff\xff\xff")
        _refused(second, "larger than", PUBLISH + encode_frame(HEADER, 1, encode_header(2**62, {})))


def deeply_nested_tables(broker):
    table = b""
    for _ in range(15_000):
        table = b"\x01kF" + struct.pack(">I", len(table)) + table
    header = struct.pack(">HHQHI", 60, 0, 0, 0x2000, len(table)) + table
    with Amqp(broker.port) as client:
        _refused(client, "nested", PUBLISH + encode_frame(HEADER, 1, header))
    require(["JSON"] * (_status(broker, "definitions", b"[" * 10**6) != 400), "accepted")


def handshakes_that_never_finish(broker):
    with contextlib.ExitStack() as stack:
        address = "127.0.0.1", broker.port
        silent = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(1000)]
        for each in silent[::2]:
            each.sendall(PROTOCOL_HEADER)
        for each in silent:
            while each.recv(4096):
                pass


def consumers_that_never_read(broker):
    with Amqp(broker.port) as deaf, Amqp(broker.port) as client:
        deaf.do(declare("q"), method("basic.consume", queue="q", no_ack=True))
        for _ in range(120):
            client.do(message("q", MEGABYTE) * 10)
        require(["all"] * (client.ready("q") < 1100), "delivered to a deaf consumer")


def askers_that_never_read(broker):
    returned = method("basic.publish", routing_key="nowhere", mandatory=True)
    returned += message("", MEGABYTE).removeprefix(method("basic.publish"))
    with Amqp(broker.port) as client:
        ask_without_reading(client, returned)


def consumers_that_never_ack(broker):
    require(["some"] * (_left_by_a_hoarder(broker) > 0), "held back, though bodies can be let go")


def transactions_that_never_ack(broker):
    left = _left_by_a_hoarder(broker, method("tx.select"))
    require(["all"] * (left == 0), "delivered though memory was short")


def _left_by_a_hoarder(broker, mode=b""):
    with Amqp(broker.port) as client:
        client.do(declare("q"))
        for _ in range(120):
            client.do(message("q", bytes(10_000)) * 1000)
        client.socket.settimeout(3)
        client.socket.sendall(mode + method("basic.consume", queue="q"))
        with contextlib.suppress(TimeoutError):
            while client.socket.recv(1 << 20):
                pass
        left = client.ready("q")
        client.do(method("queue.delete", queue="q"))
    return left


def transactions_that_never_commit(broker):
    with Amqp(broker.port) as client:
        client.do(declare("q"))
        for channel in range(2, 5):
            client.do(method("channel.open", channel), method("tx.select", channel))
        data = b"".join(message("q", MEGABYTE, channel=channel) for channel in range(2, 5))
        _refused(client, "exceed the limit", data * 100)


def bodies_that_never_end(broker):
    def begun(channel):
        return [
            method("channel.open", channel),
            method("basic.publish", channel),
            encode_frame(HEADER, channel, encode_header(16 * 10**6, {})),
            encode_frame(BODY, channel, bytes(10**5)) * 159,
        ]

    with Amqp(broker.port) as client:
        data = b"".join(part for channel in range(2, 22) for part in begun(channel))
        _refused(client, "exceed the limit", data)


def pathological_topics(broker):
    with Amqp(broker.port) as client:
        keys = ["#." * depth + "*.#.z" for depth in range(120)]
        client.do(declare("q"), *(_bind("q", key) for key in keys))
        client.do(message("a." * 127 + "a", exchange="amq.topic") * 1000)


def pathological_regular_expressions(broker):
    with Amqp(broker.port) as client:
        client.do(*(declare(f"{'a' * 60}!{number}") for number in range(200)))
    for pattern in ("(a|aa)+$", "(a*)*b", "((a{999}){999}){999}"):
        policy = json.dumps({"pattern": pattern, "definition": {"max-length": 1}}).encode()
        statuses = (
            _status(broker, "policies/%2F/slow", policy, "PUT"),
            _status(broker, f"queues?use_regex=true&name={urllib.parse.quote(pattern)}"),
        )
        require([status for status in statuses if status >= 500], "failed")


def exchange_and_dead_letter_cycles(broker):
    names = [f"ring-{number}" for number in range(2000)]
    with Amqp(broker.port) as client:
        client.do(
            *(method("exchange.declare", exchange=name, type="fanout") for name in names),
            *(
                method("exchange.bind", source=name, destination=names[index - 1])
                for index, name in enumerate(names)
            ),
            declare("q"),
            declare("loop", message_ttl=0, dead_letter_exchange=names[0]),
            *(method("queue.bind", queue=name, exchange=names[7]) for name in ("q", "loop")),
        )
        consume = method("basic.consume", queue="q", no_ack=True)
        client.until(DELIVER, 20, consume + message("", exchange=names[0]) * 10)


def _status(broker, *request):
    try:
        api(broker, *request)
    except urllib.error.HTTPError as error:
        return error.code
    return 200


CASES = (
    huge_declared_sizes, deeply_nested_tables, handshakes_that_never_finish,
    consumers_that_never_read, askers_that_never_read, consumers_that_never_ack,
    transactions_that_never_ack, transactions_that_never_commit, bodies_that_never_end,
    pathological_topics, pathological_regular_expressions, exchange_and_dead_letter_cycles,
)  # fmt: skip
