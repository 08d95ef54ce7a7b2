import pytest

from tests.helpers import ROOT, run_python

FILES = sorted((ROOT / "conformance/amqp/scenarios").glob("*.amqp"))


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_recorded_scenarios_pass(either, file):
    flags = "--port", either.port, "-j", 16
    done = run_python("-m", "conformance.amqp.replay", *flags, file, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
