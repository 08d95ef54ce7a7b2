"""Runs a small application of each job framework, with real workers, on a Leveret on disk."""

import argparse
import random
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from conformance.jobs.application import check
from conformance.jobs.crash import crash
from conformance.jobs.frameworks import FRAMEWORKS
from conformance.jobs.servers import Leveret, Redis


def run(framework, folder, options):
    assert not framework.missing(), f"{framework.missing()} is not installed"
    if options.kills:
        luck = random.Random(options.seed)
        answered, dropped = crash(framework, options.server, folder, options.kills, luck)
        yield f"{options.kills} kills, {answered} jobs, none lost by the server"
        if framework.layout.bare_pops:
            yield f"{dropped} dropped in a bare pop"
    else:
        yield from check(framework, options.server, folder)


def passes(name, options):
    print(name, flush=True)
    with tempfile.TemporaryDirectory() as folder:
        try:
            for line in run(FRAMEWORKS[name], Path(folder), options):
                print(f"  {line}", flush=True)
        except AssertionError as error:
            print("  FAILED:", *traceback.format_exception_only(error), flush=True)
            return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"of {', '.join(FRAMEWORKS)}")
    parser.add_argument(
        "--redis",
        dest="server",
        action="store_const",
        const=Redis,
        default=Leveret,
        help="run on the redis-server on the PATH instead",
    )
    parser.add_argument("--kills", type=int, default=0, help="kill the server under load instead")
    parser.add_argument("--seed", type=int, default=1, help="for the moments of the kills")
    options = parser.parse_args()
    known = [name for name, it in FRAMEWORKS.items() if it.layout or not options.kills]
    if unknown := set(options.names) - set(known):
        parser.error(f"{unknown.pop()} is not one of {', '.join(known)}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))  # So that children are ended too.
    failed = [name for name in options.names or known if not passes(name, options)]
    return f"Failed: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    sys.exit(main())
