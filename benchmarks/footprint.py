"""Start-up time and memory, beside RabbitMQ's."""

import contextlib
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from benchmarks import brokers
from benchmarks.throughput import WORKLOADS, generator
from conformance.bulk import Amqp, declare
from conformance.process import BrokerProcess
from conformance.rabbitmq import RabbitMq

QUEUES, CONNECTIONS, BACKLOG = 5000, 2000, 1_000_000
SETTLE_SECONDS = 6


@contextlib.contextmanager
def _leveret_at_once():
    with tempfile.TemporaryDirectory() as folder, BrokerProcess("--data-dir", folder) as broker:
        Amqp(broker.port).close()
        yield broker


def _start_seconds(start):
    started = time.perf_counter()
    with start():
        return time.perf_counter() - started


def _settled(broker):
    time.sleep(SETTLE_SECONDS)
    return brokers.resident_bytes(broker)


def _memory(start):
    with start() as broker, contextlib.ExitStack() as clients:
        idle = _settled(broker)
        for _ in range(CONNECTIONS):
            client = clients.enter_context(Amqp(broker.port))
        connected = _settled(broker)
        client.do(*(declare(f"queue-{number}") for number in range(QUEUES)))
        with_queues = _settled(broker)
    return (
        idle / 1e6,
        (connected - idle) / CONNECTIONS / 1e3,
        (with_queues - connected) / QUEUES / 1e3,
    )


def _backlog_peak(start):
    with generator() as load, start() as broker, ThreadPoolExecutor() as pool:
        flags = f"{WORKLOADS['durable-backlog'][0]} -T 600"
        run, peak = pool.submit(load, broker.port, flags, BACKLOG), 0
        while not run.done():
            peak = max(peak, brokers.resident_bytes(broker))
            time.sleep(0.05)
        run.result()
    return peak / 1e6


def measure():
    yield "Measure", "Leveret", "RabbitMQ", "RabbitMQ / Leveret"
    names = (
        "Until the first connection is open, ms",
        "Idle, MB",
        "A connection with a channel, KB",
        "A durable queue, KB",
        f"Peak while {BACKLOG:,} persistent 1 KB messages are queued and drained, MB",
    )
    figures = [
        [1000 * median(_start_seconds(bare) for _ in range(3)), *_memory(full), _backlog_peak(full)]
        for bare, full in ((_leveret_at_once, brokers.leveret), (RabbitMq,) * 2)
    ]
    for name, ours, theirs in zip(names, *figures, strict=True):
        yield name, f"{ours:,.1f}", f"{theirs:,.1f}", f"{theirs / ours:.1f}x"
