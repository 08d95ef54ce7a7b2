"""Replay RESP scenarios against a server and compare with replies recorded from Redis.

A *.resp file is a list of scenarios. Each opens with "=== name", and runs twice: on plain
connections (RESP2) and on connections that first say HELLO 3. "=== name [once]" skips the
second run. Lines that start with "#" are comments.

A step starts with a connection's one-letter name ("a" if left out; opened on first use):

    a> COMMAND      send, then read a reply
    a>? COMMAND     send, and check that no reply comes (the client is blocked)
    a>> COMMAND     send without reading; adjacent ones go out in one write (a pipeline)
    a>! "BYTES"     send bytes as they are, without reading
    a<              read a reply or a push
    a<?             check that there is nothing to read
    a.              hang up
    sleep MS

Options follow " | ":

    read N          read N frames
    times N         send the command N times and compare the last reply
    sort            ignore order (of the frames, or of the elements of a single frame)
    sortnames       ignore which channel each of several unsubscribe frames names
    between LO HI   an integer in that range is as good as any other
    type            compare only the type of the reply
    code            compare only the first word of an error

Arguments are bare words, "quoted" with \\r \\n \\t \\xHH \\" \\\\ escapes, or 'literal'. "@" stands
for a prefix unique to the run, <id1> for the first clock-made stream id seen, and <x*9> for
nine x's. Expected replies are the indented lines below a step, one per frame, marked "resp2"
or "resp3" where the two differ:

    +simple  -error  12  "bulk"  nil ($-1)  nil[] (*-1)  null (_)  [array]  {map: x}
    ~[set]  >[push]  (closed)  (nothing)
"""

from __future__ import annotations

import argparse
import fnmatch
import sys
from pathlib import Path

from conformance.resp.notation import (
    CorpusError,
    load,
    save,
)
from conformance.resp.player import Run, play


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument(
        "--record", action="store_true", help="store this server's replies as expected"
    )
    parser.add_argument(
        "--timeout", type=float, default=2.0, help="seconds to wait for a reply (2)"
    )
    parser.add_argument("-k", dest="pattern", default="", help="substring or glob of area/name")
    parser.add_argument(
        "paths",
        metavar="DIR",
        nargs="*",
        type=Path,
        default=[Path(__file__).with_name("scenarios")],
        help="folder or single file",
    )
    args = parser.parse_args()

    if missing := [path for path in args.paths if not path.exists()]:
        parser.error(f"{missing[0]} does not exist")
    paths = [f for p in args.paths for f in (sorted(p.glob("*.resp")) if p.is_dir() else [p])]
    try:
        files = {path: load(path) for path in paths}
    except CorpusError as error:
        parser.error(str(error))

    passed = failed = 0
    for path, scenarios in files.items():
        chosen = [s for s in scenarios if fnmatch.fnmatchcase(s.title, f"*{args.pattern}*")]
        failed_before = failed
        for scenario in chosen:
            for protocol in scenario.protocols:
                run = Run((args.host, args.port), args.timeout, protocol)
                if failure := play(scenario, run, args.record):
                    print(failure, flush=True)
                    failed += 1
                    break
            else:
                passed += 1
        if args.record and chosen and failed == failed_before:
            save(path, scenarios)
    print(f"{passed} passed, {failed} failed")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
