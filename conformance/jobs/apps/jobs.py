"""The work that each Python framework is given."""

import time

from common import attempts, note


def add(left, right):
    return left + right


def total(numbers):
    return sum(numbers)


def now():
    return time.time()


def fail_twice():
    note("flaky")
    if attempts("flaky") < 3:
        raise ValueError("not yet")
    return attempts("flaky")


def hang_once():
    note("hanging")
    if attempts("hanging") == 1:
        time.sleep(600)
    return attempts("hanging")


def finish_slowly(tag):
    time.sleep(0.04)
    note("finished", tag)
