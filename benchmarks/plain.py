"""The workloads of `throughput`, in shorter runs, on a Leveret that is not compiled."""

from benchmarks import brokers
from benchmarks.throughput import HEADINGS, WORKLOADS, compare, generator, row
from conformance.rabbitmq import RabbitMq

SECONDS = 1.5


def measure():
    yield HEADINGS
    with generator() as load, RabbitMq() as rabbitmq, brokers.leveret(plain=True) as leveret:
        for workload in WORKLOADS:
            results = compare(load, workload, leveret.port, rabbitmq.port, seconds=SECONDS)
            yield row(workload, *results)
