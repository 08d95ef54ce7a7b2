"""Memory, disk and stalls in the shapes that production has, each against its limit.

A shape's docstring names it. It yields its figures: what was measured, the result and the limit.
"""

from benchmarks.shapes import keys, machine, queues, timers
from benchmarks.stage import new_stage

SHAPES = {each.__name__: each for part in (queues, timers, keys, machine) for each in part.SHAPES}
MISSED = "**missed**"


def measure(names=SHAPES):
    yield "Shape", "Measure", "Result", "Limit"
    for shape in map(SHAPES.get, names):
        title = shape.__doc__.rstrip(".")
        with new_stage() as stage:
            for what, result, limit in shape(stage):
                shown = f"{result:,.{0 if result >= 10 or result == int(result) else 2}f}"
                yield title, what, f"{shown} {MISSED}" if result > limit else shown, f"{limit:,}"
                title = ""
