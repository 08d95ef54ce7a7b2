"""A pattern is too slow only if it is so each time."""

from unittest import mock

import pytest

from leveret.core.base import patterns


def test_one_late_match_is_tried_again(monkeypatch):
    late_once = mock.Mock(**{"search.side_effect": [TimeoutError, "a match"]})
    monkeypatch.setattr(patterns, "compile_pattern", lambda _: late_once)
    assert patterns.matches("^jobs$", "jobs")


def test_pattern_that_never_ends_is_refused():
    with pytest.raises(patterns.TooSlow):
        patterns.matches("^(a|aa)+$", "a" * 200 + "b")
