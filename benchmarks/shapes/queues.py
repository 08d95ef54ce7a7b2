"""Many queues, many readers, and consumers that do not ack."""

import json
import time
from statistics import median

from benchmarks.stage import MB, wait_until
from benchmarks.throughput import WORKLOADS, generator
from conformance.bulk import DELIVER, declare, message, method

KB = bytes(1000)


def names(count):
    return [f"queue-{number}" for number in range(count)]


def bind(queue, exchange="amq.fanout", key=""):
    return method("queue.bind", queue=queue, exchange=exchange, routing_key=key)


def put_policy(stage, definition, pattern="^queue-"):
    body = json.dumps({"pattern": pattern, "definition": definition}).encode()
    stage.api("policies/%2F/policy", body, "PUT")


def wide_fanout(stage):
    """One persistent 1 MB message to 1,000 durable queues."""
    queues = names(1000)
    stage.amqp.do(*map(declare, queues), *map(bind, queues))
    with stage.bystander() as bystander:
        stage.repeat(stage.amqp, message("", bytes(MB), "amq.fanout", delivery_mode=2), 1)
    yield "Disk, MB", stage.disk(), 30
    yield "Peak memory, MB", stage.peak_memory(), 150
    yield "Stall, ms", bystander.longest * 1000, 100
    stage.start()
    consumes = b"".join(method("basic.consume", queue=name) for name in queues)
    stage.amqp.until(DELIVER, len(queues), consumes)
    yield "Peak memory while all are delivered after a restart, MB", stage.peak_memory(), 150


def dying_consumer(stage):
    """A consumer takes 500 x 1 MB, acks none and dies."""
    for kind, mode in (("Persistent", 2), ("Transient", 1)):
        stage.start()
        stage.amqp.do(declare(kind))
        stage.repeat(stage.amqp, message(kind, bytes(MB), delivery_mode=mode), 500)
        with stage.connect() as consumer:
            consumer.until(DELIVER, 500, method("basic.consume", queue=kind))
        assert wait_until(lambda queue=kind: stage.amqp.ready(queue) == 500)
        time.sleep(1)
        yield f"{kind}: memory afterwards, MB", stage.memory(), 200
        yield f"{kind}: peak memory, MB", stage.peak_memory(), 300


def idle_queues(stage):
    """Restart with 3,000 idle queues of 150 x 1 KB and a one-day TTL."""
    queues = names(3000)
    stage.amqp.do(*(declare(name, message_ttl=86_400_000) for name in queues))
    for name in queues:
        stage.amqp.do(message(name, KB, delivery_mode=2) * 150)
    stage.start()
    time.sleep(5)
    assert stage.amqp.ready(queues[-1]) == 150
    yield "Peak memory, MB", stage.peak_memory(), 150


def stream_readers(stage):
    """500 readers at different offsets of a 10 MB stream."""
    entries, readers, prefetch = 40_000, 500, 10
    stage.amqp.do(declare("stream", queue_type="stream"))
    stage.repeat(stage.amqp, message("stream", bytes(250)), entries)
    stage.start()
    for offset in range(0, entries, entries // readers):
        consume = method("basic.consume", queue="stream", arguments={"x-stream-offset": offset})
        qos = method("basic.qos", prefetch_count=prefetch)
        stage.connect().until(DELIVER, prefetch, qos + consume)
    yield "Peak memory, MB", stage.peak_memory(), 150


def priority_queues(stage):
    """1,000 queues with 10 priorities, 70 x 4 KB each."""
    queues = names(1000)
    stage.amqp.do(*(declare(name, max_priority=10) for name in queues))
    for name in queues:
        stage.amqp.do(*(message(name, KB * 4, priority=number % 10) for number in range(70)))
    yield "Messages not accepted", sum(70 - stage.amqp.ready(name) for name in queues), 0
    yield "Peak memory, MB", stage.peak_memory(), 300


def uneven_bursts(stage):
    """Bursts of 1 to 80 persistent messages of 100 KB, each purged."""
    stage.amqp.do(declare("q"))
    for count in range(1, 81):
        stage.repeat(stage.amqp, message("q", KB * 100, delivery_mode=2), count)
        stage.amqp.do(method("queue.purge", queue="q"))
    yield "Memory afterwards, MB", stage.memory(), 120


def busy_beside_idle(stage):
    """A busy transient queue beside 30 idle backlogs of 2 MB."""

    def cost():
        before = stage.cpu()
        load(stage.broker.port, WORKLOADS["work-queue"][0], 300_000)
        return stage.cpu() - before

    ratios, queues = [], names(30)
    with generator() as load:
        for _ in range(3):
            stage.amqp.do(*(method("queue.delete", queue=name) for name in queues))
            alone = cost()
            for name in queues:
                stage.amqp.do(declare(name), message(name, KB) * 2000)
            ratios.append(cost() / alone)
    yield "Processor time of a message, times that without them", median(ratios), 1.5


def policy_that_dead_letters(stage):
    """A policy dead-letters 300 queues of 500."""
    stage.amqp.do(declare("dead"), bind("dead"))
    for name in names(300):
        stage.amqp.do(declare(name), message(name, bytes(100), delivery_mode=2) * 500)
    stage.await_store()
    with stage.bystander() as bystander:
        put_policy(stage, {"max-length": 0, "dead-letter-exchange": "amq.fanout"})
        assert wait_until(lambda: stage.amqp.ready("dead") == 300 * 500)
    yield "Stall, ms", bystander.longest * 1000, 100


def wide_policy(stage):
    """One policy over 50,000 queues."""
    stage.start(watermark=600)  # The queues themselves take 5 KB each.
    stage.amqp.do(*map(declare, names(50_000)))
    with stage.bystander() as bystander:
        put_policy(stage, {"max-length": 10})
    yield "Stall, ms", bystander.longest * 1000, 100


def many_bindings(stage):
    """Deleting a queue with 100,000 bindings."""
    stage.amqp.do(declare("q"), *(bind("q", "amq.topic", f"a.{n}.*") for n in range(100_000)))
    with stage.bystander() as bystander:
        stage.amqp.do(method("queue.delete", queue="q"))
        time.sleep(4)
    yield "Stall, ms", bystander.longest * 1000, 100


def stragglers(stage):
    """1 message in 100 left unacked, of 200,000 x 1 KB."""
    count = 200_000
    stage.amqp.do(declare("q"))
    stage.repeat(stage.amqp, message("q", KB, delivery_mode=2), count)
    stage.amqp.until(DELIVER, count, method("basic.consume", queue="q"))
    stage.amqp.do(*(method("basic.ack", delivery_tag=n) for n in range(count) if n % 100))
    started = time.monotonic()
    wait_until(lambda: stage.disk() < 30, 20)
    yield "Seconds until the disk is under 30 MB", time.monotonic() - started, 20
    time.sleep(3)
    yield "Disk 3 s later, MB", stage.disk(), 30


SHAPES = [
    wide_fanout, dying_consumer, idle_queues, stream_readers, priority_queues, uneven_bursts,
    busy_beside_idle, policy_that_dead_letters, wide_policy, many_bindings, stragglers,
]  # fmt: skip
