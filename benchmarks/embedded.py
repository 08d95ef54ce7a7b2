"""What a broker for each test costs."""

import gc
import time
from statistics import median

import pika
import psutil

from leveret import Broker

WARM_UP, CYCLES = 100, 1000


def _cycle():
    started = time.perf_counter()
    with Broker() as broker:
        pika.BlockingConnection(pika.URLParameters(broker.url)).close()
    return time.perf_counter() - started


def _held():
    gc.collect()
    process = psutil.Process()
    objects = len(gc.get_objects())
    return process.num_threads(), process.num_fds(), objects, process.memory_info().rss // 1000


def measure():
    yield "Measure", "Result"
    for _ in range(WARM_UP):
        _cycle()
    before = _held()
    seconds = median(_cycle() for _ in range(CYCLES))
    yield "Start, connect with pika and stop (median)", f"{seconds * 1000:.1f} ms"
    names = "Threads", "Open files and sockets", "Python objects", "Resident KB"
    for name, first, last in zip(names, before, _held(), strict=True):
        yield f"{name} gained in {CYCLES:,} such cycles", f"{last - first:,}"
