"""What the history costs: the same workload with it on and off, in turn."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks import brokers
from benchmarks.throughput import WORKLOADS, generator

MESSAGES, STARTS, PAIRS = 100_000, 5, 6


def _pairs(load, flags, off):
    """The same program may be faster in one process than in another, so there are many."""
    for start in range(STARTS):
        with brokers.leveret() as one, brokers.leveret("--config", off) as other:
            ports = [one.port, other.port]
            for port in ports:
                load(port, flags, 5 * MESSAGES)  # It fills the ring.
            for pair in range(PAIRS):
                order = ports[::-1] if (start + pair) % 2 else ports
                rates = {port: load(port, flags, MESSAGES)["per_second"] for port in order}
                yield [rates[port] for port in ports]


def measure():
    yield "Workload", "On /s", "Off /s", "Cost"
    with_ids = WORKLOADS["work-queue"][0]
    workloads = {"work-queue": with_ids, "the same, without ids": with_ids.replace(" -H", "")}
    with tempfile.TemporaryDirectory() as folder, generator() as load:
        off = Path(folder, "off.conf")
        off.write_text("history.size = 0")
        for name, flags in workloads.items():
            pairs = list(_pairs(load, flags, off))
            rates = [f"{median(column):,.0f}" for column in zip(*pairs, strict=True)]
            yield name, *rates, f"{1 - median(on / off for on, off in pairs):.1%}"
