"""Two busy vhosts on one node and on two, and whose processor time their messages take."""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from statistics import median

import psutil

from benchmarks import brokers
from benchmarks.throughput import RUNS, WORKLOADS, generator
from conformance.cluster.postgres import Postgres
from conformance.process import api

VHOSTS = ("/", "second")
MESSAGES = 200_000  # For each vhost.
# The first is mostly acked before it is written. The second is all written, and read back.
MEASURED = ("durable", "durable-backlog")


def _cpu_seconds(*pids):
    parents = [psutil.Process(pid) for pid in pids]
    family = [each for parent in parents for each in [parent, *parent.children()]]
    return sum(sum(each.cpu_times()[:4]) for each in family)  # With children that have ended.


def _run(load, workload, owners, database):
    """Returns the rate, and the microseconds that a message takes of the nodes and the database."""
    node_pids = {node.process.pid for node in owners}
    database_pid = int((database.folder / "postmaster.pid").read_text().split()[0])

    def drive(vhost, owner):
        return load(owner.port, f"{WORKLOADS[workload][0]} -V {vhost}", MESSAGES)["seconds"]

    in_nodes, in_database = _cpu_seconds(*node_pids), _cpu_seconds(database_pid)
    with ThreadPoolExecutor() as pool:
        seconds = max(pool.map(drive, VHOSTS, owners))
    messages = MESSAGES * len(VHOSTS)
    return (
        messages / seconds,
        (_cpu_seconds(*node_pids) - in_nodes) / messages * 1e6,
        (_cpu_seconds(database_pid) - in_database) / messages * 1e6,
    )


@contextlib.contextmanager
def _owners(database, node_count):
    """Gives the node that owns each of `VHOSTS`."""
    url = database.url(database.new_database())
    with contextlib.ExitStack() as stack:
        nodes = [stack.enter_context(brokers.leveret("--store", url)) for _ in range(node_count)]
        api(nodes[-1], f"vhosts/{VHOSTS[1]}", b"{}", "PUT")
        yield nodes[0], nodes[-1]
        owned = {
            node for each in json.loads(api(nodes[0], "vhosts")) for node in each["cluster_state"]
        }
        if len(owned) != node_count:
            raise SystemExit(f"{node_count} nodes should own vhosts, but only {owned} do")


def measure():
    yield "Workload", "Nodes", "Both vhosts /s", "Nodes' µs a message", "PostgreSQL's µs a message"
    with generator() as load, contextlib.closing(Postgres()) as database:
        for workload in MEASURED:
            for node_count in (1, 2):
                with _owners(database, node_count) as owners:
                    runs = [_run(load, workload, owners, database) for _ in range(RUNS)]
                rate, in_nodes, in_database = map(median, zip(*runs, strict=True))
                costs = f"{in_nodes:.1f}", f"{in_database:.1f}"
                yield workload, str(node_count), f"{rate:,.0f}", *costs
