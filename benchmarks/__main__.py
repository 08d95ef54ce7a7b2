"""Runs the benchmarks, and writes their tables and chart into the manual and the README."""

import argparse
import importlib
import os
import platform
import re
import time
from pathlib import Path

import psutil

from benchmarks import headline, pages
from conformance.process import allow_many_sockets

PARTS = (
    "throughput", "plain", "latency", "perftest", "clients", "footprint", "embedded", "history",
    "amqp1", "streams", "mqtt", "stomp", "resp", "jobs", "shovel", "cluster", "nodes",
    "growth", "shapes", "stalls",
)  # fmt: skip


def _machine():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return (
        f"{os.cpu_count()} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, Linux, "
        f"Python {platform.python_version()}."
    )


def _run(part):
    print(f"\n{part}")
    started, rows = time.monotonic(), []
    for row in importlib.import_module(f"benchmarks.{part}").measure():
        print(" | ".join(row), flush=True)
        rows.append(row)
    pages.write(pages.PERFORMANCE, part, pages.table(rows))
    print(f"{part} took {time.monotonic() - started:.0f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parts = parser.parse_args().parts or PARTS
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()!r}")
    allow_many_sockets()
    pages.write(pages.PERFORMANCE, "machine", _machine())
    for part in parts:
        _run(part)
        pages.write(pages.README, "headline", pages.table(headline.rows()))


if __name__ == "__main__":
    main()
