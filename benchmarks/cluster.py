"""PostgreSQL beside SQLite, and a relayed client beside a direct one."""

import contextlib

from benchmarks import brokers
from benchmarks.throughput import compare, generator
from conformance.cluster.postgres import Postgres

WORKLOADS = ("durable", "durable-backlog", "work-queue", "round-trip")


def measure():
    yield "Workload", "SQLite /s", "PostgreSQL /s", "Through a relay /s"
    with (
        generator() as load,
        contextlib.closing(Postgres()) as database,
        brokers.leveret() as single,
        brokers.leveret("--store", database.url()) as owner,
        brokers.leveret("--store", database.url()) as relay,
    ):
        for workload in WORKLOADS:
            direct, relayed, alone = compare(load, workload, owner.port, relay.port, single.port)
            shown = [f"{each.rate:,.0f} ({each.ratio:.2f}x)" for each in (direct, relayed)]
            yield workload, f"{alone.rate:,.0f}", *shown
