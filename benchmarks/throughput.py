"""The same AMQP workloads on Leveret and on RabbitMQ, in turn."""

import contextlib
import json
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks import brokers, chart
from conformance.rabbitmq import RabbitMq

SECONDS, RUNS = 3, 3
# Name: the generator's flags, and how many messages the warm-up has.
WORKLOADS = {
    "firehose": ("-s 16", 50_000),
    "work-queue": ("-s 1024 -H -a -f 500", 30_000),
    "topic": ("-s 256 -H -x topic -b 200 -q 4 -a -f 500 -w 5000", 30_000),
    "fanout": ("-s 256 -x fanout -q 10 -w 2000", 5_000),
    "many-clients": ("-s 256 -H -q 100 -a -f 1 -w 1", 10_000),
    "large": ("-s 1000000 -a -f 20 -w 50", 200),
    "round-trip": ("-s 256 -H -a -f 1 -w 1", 2_000),
    "durable": ("-s 1024 -H -d -c 1000 -a -f 1000", 20_000),
    "durable-backlog": ("-s 1024 -H -d -c 1000 -a -f 1000 -B", 20_000),
    "durable-quorum": ("-s 1024 -H -d -c 1000 -a -f 1000 -t quorum", 10_000),
}
HEADINGS = "Workload", "Ratio", "Leveret /s", "RabbitMQ /s", "Leveret p99 ms", "RabbitMQ p99 ms"


class Result(NamedTuple):
    rate: float
    p99_ms: float
    ratio: float  # To the last of the brokers that were compared.


@contextlib.contextmanager
def generator(name="amqpload"):
    """Gives a function that runs that program and returns its figures."""
    with tempfile.TemporaryDirectory() as folder:
        binary, source = Path(folder, name), Path(__file__).with_name(f"{name}.c")
        subprocess.run(["cc", "-O2", "-o", binary, source], check=True)

        def load(port, flags, messages):
            command = [binary, "-P", str(port), "-n", str(messages), *flags.split()]
            return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)

        yield load


def compare(load, workload, *ports, seconds=SECONDS):
    """Each run is sized from a warm-up. The figures are medians."""
    flags, warm_up = WORKLOADS[workload]
    sizes = [int(warm_up * seconds / load(port, flags, warm_up)["seconds"]) for port in ports]
    rounds = [
        [load(port, flags, size) for port, size in zip(ports, sizes, strict=True)]
        for _ in range(RUNS)
    ]
    return [
        Result(
            median(each[index]["per_second"] for each in rounds),
            median(each[index]["p99_us"] for each in rounds) / 1000,
            median(each[index]["per_second"] / each[-1]["per_second"] for each in rounds),
        )
        for index in range(len(ports))
    ]


def row(workload, ours, theirs):
    rates = f"{ours.rate:,.0f}", f"{theirs.rate:,.0f}"
    return workload, f"{ours.ratio:.1f}x", *rates, f"{ours.p99_ms:.2f}", f"{theirs.p99_ms:.2f}"


def measure():
    yield HEADINGS
    ratios = {}
    with generator() as load, RabbitMq() as rabbitmq, brokers.leveret() as leveret:
        for workload in WORKLOADS:
            ours, theirs = compare(load, workload, leveret.port, rabbitmq.port)
            ratios[workload] = ours.ratio
            yield row(workload, ours, theirs)
    chart.save(ratios)
