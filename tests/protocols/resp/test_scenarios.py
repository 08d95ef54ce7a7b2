from urllib.parse import urlsplit

import pytest

from tests.helpers import ROOT, run_python

FILES = sorted((ROOT / "conformance/resp/scenarios").glob("*.resp"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_recorded_scenarios_pass(either, file):
    flags = "--port", urlsplit(either.redis_url).port, "--timeout", 20
    done = run_python("-m", "conformance.resp.replay", *flags, file, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
