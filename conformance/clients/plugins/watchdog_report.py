"""Pytest plugin: writes each outcome down at once, and ends the process when a test hangs.

A test is noted as failed before it starts, so a new process goes on with the test after it.
"""

import faulthandler
import os
from pathlib import Path

import pytest

HOME = Path(os.environ["ORACLE_HOME"])
LOG = (HOME / "log").open("a")
phases = []


def note(line):
    with (HOME / "results").open("a") as results:
        print(line, file=results)


def pytest_collection_modifyitems(items):
    wanted = set((HOME / "wanted").read_text().splitlines())
    done = {line.partition(" ")[2] for line in (HOME / "results").read_text().splitlines()}
    items[:] = [
        item for item in items if item.nodeid not in done and (not wanted or item.nodeid in wanted)
    ]


def pytest_runtest_logstart(nodeid):
    note(f"failed {nodeid}")
    phases.clear()
    faulthandler.dump_traceback_later(int(os.environ["TEST_LIMIT"]), exit=True, file=LOG)


def pytest_runtest_logreport(report):
    phases.append(report.passed and not hasattr(report, "wasxfail"))
    if report.failed:
        print(f"\n=== {report.nodeid} ({report.when})\n{report.longreprtext}", file=LOG, flush=True)


def pytest_runtest_logfinish(nodeid):
    if all(phases):
        note(f"passed {nodeid}")


@pytest.hookimpl(trylast=True)
def pytest_unconfigure():
    note("end")
    faulthandler.dump_traceback_later(5, exit=True, file=LOG)  # threads that a test left running
