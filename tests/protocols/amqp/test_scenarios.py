import pytest

from tests.helpers import ROOT, run_python

SCENARIOS = ROOT / "conformance/amqp/scenarios"
FAMILIES = sorted({file.name.partition("-")[0] for file in SCENARIOS.glob("*.amqp")})


@pytest.mark.parametrize("family", FAMILIES)
def test_recorded_scenarios_pass(either, family):
    flags = "--port", either.port, "-j", 16, *sorted(SCENARIOS.glob(f"{family}*.amqp"))
    done = run_python("-m", "conformance.amqp.replay", *flags, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
