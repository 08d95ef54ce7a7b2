"""Jobs a second through Celery, RQ and BullMQ, on Leveret and on a Redis that syncs, in turn.

One producer enqueues a job at a time while the workers run, and the last result stops the clock.
"""

import tempfile
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from benchmarks import brokers
from benchmarks.resp import SYNCED
from conformance.jobs.application import Application
from conformance.jobs.frameworks import FRAMEWORKS

RUNS = 3
# Name: its workers, and how many jobs.
LOADS = {
    "Celery": ("2 processes", 1500),
    "RQ": ("1, which forks for each job", 300),
    "BullMQ": ("1, with 8 jobs at a time", 3000),
}


def _rate(framework, port, count):
    server = SimpleNamespace(redis_url=f"redis://127.0.0.1:{port}")
    with (
        tempfile.TemporaryDirectory() as folder,
        Application(framework, server, Path(folder), patience=30) as application,
    ):
        (seconds,) = application.run_client(f"time {count}", seconds=600)
    return count / float(seconds)


def _rates(framework, count):
    with brokers.leveret("--redis-port", 0) as leveret, brokers.redis(*SYNCED) as redis:
        return [_rate(framework, port, count) for port in (leveret.ports["resp"], redis.port)]


def measure():
    yield "Framework", "Workers", "Ratio", "Leveret /s", "Redis /s"
    for name, (workers, count) in LOADS.items():
        framework = FRAMEWORKS[name.lower()]
        if framework.missing():
            raise SystemExit(f"{framework.missing()} is not installed: see docs/development.md")
        rounds = [_rates(framework, count) for _ in range(RUNS)]
        ratio = median(ours / theirs for ours, theirs in rounds)
        rates = [f"{median(column):,.0f}" for column in zip(*rounds, strict=True)]
        yield name, workers, f"{ratio:.2f}x", *rates
