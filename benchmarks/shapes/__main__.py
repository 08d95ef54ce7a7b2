"""Measures the shapes that production has, and fails if any figure is past its limit."""

import argparse
import sys

from benchmarks.shapes import MISSED, SHAPES, measure
from conformance.process import allow_many_sockets


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)}")
    names = parser.parse_args().names or SHAPES
    if unknown := set(names) - set(SHAPES):
        parser.error(f"there is no shape {unknown.pop()!r}")
    allow_many_sockets()
    missed = 0
    for title, what, result, limit in measure(names):
        print(f"{title}\n" * bool(title) + f"    {what:<58}{result:>16}{limit:>8}", flush=True)
        missed += MISSED in result
    print(f"{missed} missed" if missed else "All are within their limits")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())
