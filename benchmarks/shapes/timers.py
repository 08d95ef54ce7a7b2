"""Many messages that come due together."""

import random
import time

from benchmarks.shapes.queues import bind
from benchmarks.stage import wait_until
from conformance.bulk import DELIVER, command, declare, message, method

HOUR = 3_600_000


def _delayed(key, delay):
    return message(key, bytes(100), "later", delivery_mode=2, headers={"x-delay": delay})


def delays(stage):
    """500,000 delayed messages, shuffled, due within 5 s."""
    count, arguments = 500_000, {"x-delayed-type": "direct"}
    stage.amqp.do(
        method(
            "exchange.declare", exchange="later", type="x-delayed-message", durable=True,
            arguments=arguments,
        ),
        *[step for name in ("many", "new") for step in (declare(name), bind(name, "later", name))],
    )  # fmt: skip
    shuffled = random.Random(1).sample(range(HOUR, HOUR + 5000), 5000)
    before = stage.cpu()
    stage.repeat(stage.amqp, b"".join(_delayed("many", each) for each in shuffled), count // 5000)
    yield "Processor time to take in each, µs", (stage.cpu() - before) / count * 1e6, 30
    stage.start("--test-controls")
    request = method("basic.consume", queue="new", no_ack=True) + _delayed("new", 100)
    seconds = stage.amqp.until(DELIVER, sending=request)
    yield "A new delay of 100 ms after a restart, ms", seconds * 1000, 150
    before = stage.cpu()
    with stage.bystander() as bystander:
        stage.api("test/advance", b'{"seconds": 7200}')
    assert stage.amqp.ready("many") == count
    yield "Processor time to release each, µs", (stage.cpu() - before) / count * 1e6, 30
    yield "Stall, ms", bystander.longest * 1000, 100
    yield "Peak memory, MB", stage.peak_memory(), 200


def timeout_during_expiry(stage):
    """A 50 ms `BLPOP` while 400,000 messages expire."""
    count, ttl, longest = 400_000, 5000, 0

    def is_over():
        nonlocal longest
        longest = max(longest, stage.redis.until(b"*-1", sending=command("BLPOP", "none", 0.05)))
        return stage.amqp.ready("dead") == count

    stage.amqp.do(declare("dead"), bind("dead"))
    stage.amqp.do(declare("q", message_ttl=ttl, dead_letter_exchange="amq.fanout"))
    started = time.monotonic()
    stage.repeat(stage.amqp, message("q", bytes(100), delivery_mode=2), count)
    assert time.monotonic() - started < ttl / 1000
    assert wait_until(is_over)
    yield "The slowest, ms", longest * 1000, 150


def expiry_on_time(stage):
    """With `x-expire-on-time`, 1,000 TTLs of 1 s among 500,000 of an hour."""
    stage.amqp.do(declare("dead"), bind("dead"))
    stage.amqp.do(declare("q", expire_on_time=True, dead_letter_exchange="amq.fanout"))
    lasting, brief = (message("q", delivery_mode=2, expiration=str(ttl)) for ttl in (HOUR, 1000))
    stage.repeat(stage.amqp, lasting * 500 + brief, 1000)
    seconds = stage.amqp.until(DELIVER, 1000, method("basic.consume", queue="dead", no_ack=True))
    yield "The last is late by, ms", max(0, seconds - 1) * 1000, 100
    yield "Peak memory, MB", stage.peak_memory(), 150


SHAPES = [delays, timeout_during_expiry, expiry_on_time]
