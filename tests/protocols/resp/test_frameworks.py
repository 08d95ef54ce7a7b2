import pytest

from conformance.jobs.application import check
from conformance.jobs.frameworks import FRAMEWORKS
from conformance.jobs.servers import Leveret
from tests.helpers import need, posix_only

BASICS = {"results", "retries", "delayed jobs", "a killed worker"}
EXTRAS = {
    "celery": {"chords", "remote control"},
    "rq": {"dependencies"},
    "bullmq": {"flows", "repeated jobs"},
}


@posix_only
@pytest.mark.parametrize("name", EXTRAS)
def test_framework_runs_unchanged(name, tmp_path):
    framework = FRAMEWORKS[name]
    need(not framework.missing(), framework.missing())
    assert set(check(framework, Leveret, tmp_path)) == BASICS | EXTRAS[name]
