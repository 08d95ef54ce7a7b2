"""Simulates macOS's limits on open files."""

import sys

import pytest

from leveret.server.process import _allow_many_sockets

resource = pytest.importorskip("resource", reason="Windows has no limit to raise")


@pytest.mark.parametrize("most", [256, 10_240, 245_760])
def test_limit_is_raised_about_as_far_as_the_system_lets_it(monkeypatch, most):
    def set_limits(which, wanted):
        if not 0 <= wanted[0] <= most:
            raise ValueError("current limit exceeds maximum limit")
        limits[:] = wanted

    limits = [256, resource.RLIM_INFINITY]
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "darwin")
        patch.setattr(resource, "getrlimit", lambda which: tuple(limits))
        patch.setattr(resource, "setrlimit", set_limits)
        _allow_many_sockets()
    assert limits[0] >= most * 7 // 8
