"""Times each operation at a usual size, and at ten times that.

A case gives, for each of its operations, the seconds taken and how many times it was done.
"""

import contextlib
import random
import time

from benchmarks import brokers
from conformance.bulk import DELIVER, Amqp, Resp, command, declare, message, method
from conformance.process import api

MESSAGES = 100_000


def _shuffled(numbers):
    return random.Random(1).sample(numbers, len(numbers))


def _drain(client, queue, count, no_ack=True):
    return client.until(DELIVER, count, method("basic.consume", queue=queue, no_ack=no_ack))


def queues(broker, client, size):
    names = [f"queue-{number}" for number in range(size)]
    yield "declare", client.do(*map(declare, names)), size
    yield "delete", client.do(*(method("queue.delete", queue=name) for name in names)), size


def topic_bindings(broker, client, size):
    client.do(declare("q"))
    keys = [f"region.{number}.*" for number in range(size)]

    def each(name):
        return [method(name, queue="q", exchange="amq.topic", routing_key=key) for key in keys]

    yield "bind", client.do(*each("queue.bind")), size
    published = b"".join(message(f"region.{n}.a", exchange="amq.topic") for n in range(100))
    yield "publish", client.do(published * (MESSAGES // 100)), MESSAGES
    yield "unbind", client.do(*each("queue.unbind")), size


def consumers(broker, client, size, queue_type="classic"):
    client.do(declare("q", queue_type=queue_type))
    yield "consume", client.do(method("basic.consume", queue="q") * size), size
    yield "deliver", client.until(DELIVER, MESSAGES, message("q") * MESSAGES), MESSAGES
    client.do(method("basic.ack", delivery_tag=MESSAGES - size, multiple=True))
    yield "close", client.do(method("channel.close"), method("channel.open")), size


def quorum_consumers(broker, client, size):
    yield from consumers(broker, client, size, "quorum")


def unacked_messages(broker, client, size):
    client.do(declare("q"), message("q", delivery_mode=2) * size)
    _drain(client, "q", size, no_ack=False)
    tags = _shuffled(range(1, size + 1))
    nacks = [method("basic.nack", delivery_tag=tag, requeue=True) for tag in tags]
    yield "requeue out of order", client.until(DELIVER, size, b"".join(nacks)), size
    acks = [method("basic.ack", delivery_tag=size + tag) for tag in tags]
    yield "ack out of order", client.do(*acks, declare("stored")), size


def connections(broker, client, size):
    with contextlib.ExitStack() as stack:
        opened = [stack.enter_context(Amqp(broker.port)) for _ in range(size)]
        yield (
            "declare on each",
            sum(c.do(method("queue.declare", exclusive=True)) for c in opened),
            size,
        )
        yield "round trip", sum(client.do() for _ in range(5000)), 5000
        close = method("connection.close", 0), method("connection.close-ok", 0)
        yield "close", sum(each.until(close[1], sending=close[0]) for each in opened), size


def priorities(broker, client, size):
    client.do(declare("q", max_priority=size))
    published = b"".join(message("q", priority=level) for level in range(size))
    yield "publish", client.do(published * (MESSAGES // size)), MESSAGES
    yield "deliver", _drain(client, "q", MESSAGES), MESSAGES


def delayed_messages(broker, client, size):
    arguments = {"x-delayed-type": "fanout"}
    client.do(
        method(
            "exchange.declare", exchange="later", type="x-delayed-message", durable=True,
            arguments=arguments,
        ),
        declare("q"),
        method("queue.bind", queue="q", exchange="later"),
    )  # fmt: skip
    delays = _shuffled(range(3_600_000, 3_700_000, 100))
    published = b"".join(message("", exchange="later", headers={"x-delay": d}) for d in delays)
    yield "publish", client.do(published * (size // len(delays))), size
    started = time.perf_counter()
    api(broker, "test/advance", b'{"seconds": 7200}')
    yield "release", time.perf_counter() - started, client.ready("q")


def pending_stream_entries(broker, client, size):
    ids = [f"{number}-1" for number in range(1, size + 1)]
    with Resp(broker.ports["resp"]) as redis:
        redis.do(*(command("XADD", "s", each, "f", "v") for each in ids))
        redis.do(command("XGROUP", "CREATE", "s", "g", 0))
        read = command("XREADGROUP", "GROUP", "g", "c", "COUNT", 10, "STREAMS", "s", ">")
        yield "XREADGROUP", redis.do(read * (size // 10)), size
        yield "XPENDING", redis.do(command("XPENDING", "s", "g") * 5000), 5000
        acks = [command("XACK", "s", "g", each) for each in _shuffled(ids)]
        yield "XACK out of order", redis.do(*acks), size


CASES = {
    queues: 2000,
    topic_bindings: 5000,
    consumers: 2000,
    quorum_consumers: 2000,
    unacked_messages: 20_000,
    connections: 500,
    priorities: 25,
    delayed_messages: 100_000,
    pending_stream_entries: 10_000,
}


def _run(case, size):
    with (
        brokers.leveret(
            "--redis-port", 0, *["--test-controls"] * (case is delayed_messages)
        ) as broker,
        Amqp(broker.port) as client,
    ):
        return {name: seconds / count * 1e6 for name, seconds, count in case(broker, client, size)}


def measure():
    yield "What grows", "From", "Operation", "µs each", "At ten times", "Factor"
    for case, size in CASES.items():
        usual, large = _run(case, size), _run(case, 10 * size)
        for name in usual:
            times = f"{usual[name]:.1f}", f"{large[name]:.1f}", f"{large[name] / usual[name]:.1f}"
            yield case.__name__.replace("_", " "), f"{size:,}", name, *times
