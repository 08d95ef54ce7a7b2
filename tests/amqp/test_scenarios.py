from tests.helpers import ROOT, run_python


def test_every_recorded_scenario_passes(either):
    done = run_python("-m", "conformance.amqp.replay", "--port", either.port, "-j", 16, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
