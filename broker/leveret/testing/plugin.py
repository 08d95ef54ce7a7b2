"""The pytest plugin. Every run of pytest loads it, so the broker is imported only on use."""

import sys
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING

import pytest

import leveret

if TYPE_CHECKING:
    from leveret import Broker


@pytest.fixture(name="leveret")
def fresh_broker() -> Iterator["Broker"]:
    """A running broker for this test alone."""
    with leveret.Broker() as broker:
        yield broker


@pytest.fixture(scope="session")
def leveret_session() -> Iterator["Broker"]:
    """One broker for the whole run, for an application that connects once. See `reset()`."""
    with leveret.Broker() as broker:
        yield broker


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown" and "leveret.testing.broker" in sys.modules:
        names: dict[Broker, str] = {}
        for name, value in getattr(item, "funcargs", {}).items():
            # Not isinstance, which would wake a lazy proxy and believe a mock.
            if issubclass(type(value), leveret.Broker):
                names.setdefault(value, name)
        for broker, name in names.items():
            with suppress(RuntimeError):  # The test has stopped it.
                report.sections.append((f"Leveret broker ({name})", broker.report()))
    return report
