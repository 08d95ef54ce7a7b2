"""Latency at fixed rates that both brokers can keep up, counted from when each message was due."""

from statistics import median

from benchmarks import brokers
from benchmarks.throughput import WORKLOADS, generator
from conformance.rabbitmq import RabbitMq

SECONDS, RUNS = 3, 3
RATES = {"work-queue": (1000, 10_000), "durable": (1000, 5000), "durable-quorum": (1000, 5000)}
# What a message's wait ends with: the prefix of the generator's figures for that.
ENDS = {"delivery": "", "confirm": "confirm_"}
KEPT_UP = 0.95  # Of the rate.


def _cells(runs, prefix, rate):
    remark = " (fell behind)" * (median(run["per_second"] for run in runs) < KEPT_UP * rate)
    for percentile in ("p50", "p99"):
        yield f"{median(run[f'{prefix}{percentile}_us'] for run in runs) / 1000:.2f}{remark}"


def _rows(load, workload, rate, ports):
    flags = f"{WORKLOADS[workload][0]} -r {rate}"
    for port in ports:
        load(port, flags, rate)  # A warm-up.
    rounds = [[load(port, flags, SECONDS * rate) for port in ports] for _ in range(RUNS)]
    ours, theirs = zip(*rounds, strict=True)
    for end, prefix in ENDS.items():
        if f"{prefix}p50_us" in ours[0]:
            cells = *_cells(ours, prefix, rate), *_cells(theirs, prefix, rate)
            yield workload, f"{rate:,}", end, *cells


def measure():
    figures = "Leveret p50 ms", "Leveret p99 ms", "RabbitMQ p50 ms", "RabbitMQ p99 ms"
    yield "Workload", "Messages /s", "Until the", *figures
    with generator() as load, RabbitMq() as rabbitmq, brokers.leveret() as leveret:
        for workload, rates in RATES.items():
            for rate in rates:
                yield from _rows(load, workload, rate, (leveret.port, rabbitmq.port))
