"""The audit of `make jobs-crash` excuses nothing but what a bare pop can lose."""

import pytest

from conformance.jobs.crash import dropped_by_framework


def audit(missing, bare_pops):
    """Of ten jobs, the workers had come as far as the fifth."""
    answered, begun = set(range(10)), {0, 1, 2, 3} - missing
    return dropped_by_framework(answered, answered - begun - missing, begun, bare_pops)


def test_job_at_the_head_may_go_in_a_bare_pop():
    assert audit({4}, bare_pops=1) == {4}


@pytest.mark.parametrize(
    ("missing", "bare_pops"), [({4}, 0), ({4, 5}, 1), ({5}, 1), ({9}, 1), ({4, 9}, 2)]
)
def test_any_other_loss_is_the_servers(missing, bare_pops):
    with pytest.raises(AssertionError, match="the server lost"):
        audit(missing, bare_pops)
