"""What the history costs: the same workload with it on and off, in turn."""

import tempfile
from pathlib import Path
from statistics import median

from benchmarks import brokers
from benchmarks.throughput import WORKLOADS, generator

MESSAGES, PAIRS = 500_000, 15


def measure():
    yield "Workload", "On /s", "Off /s", "Cost"
    with_ids = WORKLOADS["work-queue"][0]
    workloads = {"work-queue": with_ids, "the same, without ids": with_ids.replace(" -H", "")}
    with tempfile.TemporaryDirectory() as folder, generator() as load:
        off = Path(folder, "off.conf")
        off.write_text("history.size = 0")
        for name, flags in workloads.items():
            with brokers.leveret() as one, brokers.leveret("--config", off) as other:
                # The first pair fills the ring.
                _, *pairs = [
                    [load(each.port, flags, MESSAGES)["per_second"] for each in (one, other)]
                    for _ in range(1 + PAIRS)
                ]
            rates = [f"{median(column):,.0f}" for column in zip(*pairs, strict=True)]
            yield name, *rates, f"{1 - median(on / off for on, off in pairs):.1%}"
