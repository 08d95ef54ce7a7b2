"""Sends seeded random commands to Leveret and to Redis, and compares the replies."""

import argparse
import random
import re
import sys
import tempfile

from conformance.process import BrokerProcess
from conformance.resp import values
from conformance.resp.client import encode
from conformance.resp.notation import Step
from conformance.resp.player import Run

STEPS = 120
# Each {word} is replaced by one of its choices, again and again until none is left.
GRAMMAR = {
    "list": ["@a"] * 8 + ["@b"] * 4 + ["@s"],
    "stream": ["@s"] * 10 + ["@t"] * 3 + ["@a"],
    "key": ["@a", "@b", "@s", "@t"],
    "item": ["x", "x", "y", "z"],
    "n": ["0", "1", "1", "2", "2", "3", "5", "-1", "-1", "-2", "-4", "100", "-100"] * 2 + ["no"],
    "count": ["", "", "COUNT {n}"],
    "side": ["LEFT", "RIGHT"],
    "ms": list("0123456789"),
    "id": ["{ms}-0", "{ms}-1", "{ms}-2", "{ms}"] * 6 + ["bad"],
    "low": ["-", "-", "{id}", "({id}"],
    "high": ["+", "+", "{id}", "({id}"],
    "group": ["g"] * 5 + ["h"],
    "member": ["ann", "bob"],
    "trim": ["MAXLEN {n}", "MAXLEN = 4", "MINID {id}", "MAXLEN {n} {refs}", "{refs} MINID {id}"],
    "refs": ["KEEPREF", "DELREF", "ACKED"] * 4 + ["", "ACKED DELREF"],
    "ids": ["IDS 1 {near}", "IDS 2 {near} {id}", "IDS 3 {near} {near} {near}"] * 4 + ["IDS {n} 1"],
    "near": ["{top}-0", "{top}-1", "{id}", "0-1"],
    "nack": ["SILENT", "FAIL", "FATAL"] * 4 + ["LOUD"],
    "release": ["", "", "FORCE", "RETRYCOUNT {n}"],
    "idle": ["0", "10000", "10000"],
    # Ids far ahead of the clock are the same on both servers, and what tracks them does not expire.
    "ahead": ["90000000000000"],
    "producer": ["p", "p", "q"],
    "once": ["IDMP {producer} {item}", "IDMPAUTO {producer}"],
    "claim": ["", "", "FORCE", "JUSTID", "IDLE 20000", "RETRYCOUNT {n}", "LASTID {id}"],
    "start": ["{id}", "0", "$", "{id} ENTRIESREAD {n}"],
    "command": [
        *["LPUSH {list} {item} {item}", "RPUSH {list} {item} {item} {item}"] * 3,
        "LPUSHX {list} {item}", "RPUSHX {list} {item}", "LPOP {list}", "RPOP {list} {n}",
        "LLEN {list}", "LRANGE {list} {n} {n}", "LRANGE {list} 0 -1", "LINDEX {list} {n}",
        "LSET {list} {n} {item}", "LINSERT {list} BEFORE {item} {item}",
        "LINSERT {list} AFTER {item} {item}", "LREM {list} {n} {item}", "LTRIM {list} {n} {n}",
        "LPOS {list} {item} {count}", "LPOS {list} {item} RANK {n} {count} MAXLEN {n}",
        "LMOVE {list} {list} {side} {side}", "RPOPLPUSH {list} {list}",
        "LMPOP 2 {list} {list} {side} {count}", "BLPOP {list} {list} 0.001",
        "BLMOVE {list} {list} {side} {side} 0.001", "BLMPOP 0.001 1 {list} {side} {count}",
        *["XADD {stream} {top}-* f {item}"] * 8, "XADD {stream} {id} f v",
        "XADD {stream} NOMKSTREAM {trim} {top}-* f v", "XTRIM {stream} {trim}", "XLEN {stream}",
        "XDEL {stream} {id} {id}", "XRANGE {stream} {low} {high} {count}",
        "XREVRANGE {stream} {high} {low} {count}", "XREAD {count} STREAMS {stream} @t {id} {id}",
        "XREAD BLOCK 1 STREAMS {stream} $", "XSETID {stream} {id}",
        *["XGROUP CREATE {stream} {group} {start} MKSTREAM"] * 2,
        "XGROUP SETID {stream} {group} {start}", "XGROUP DESTROY {stream} h",
        "XGROUP CREATECONSUMER {stream} {group} {member}",
        "XGROUP DELCONSUMER {stream} {group} {member}",
        *["XREADGROUP GROUP {group} {member} {count} STREAMS {stream} >"] * 4,
        "XREADGROUP GROUP {group} {member} COUNT 1 NOACK STREAMS {stream} >",
        "XREADGROUP GROUP {group} {member} {count} STREAMS {stream} {id}",
        "XACK {stream} {group} {id} {id}", "XPENDING {stream} {group}",
        "XPENDING {stream} {group} {low} {high} {n}",
        "XPENDING {stream} {group} IDLE 10000 - + 9 {member}",
        *["XCLAIM {stream} {group} {member} 0 {id} {id} {id} {claim}"] * 2,
        "XAUTOCLAIM {stream} {group} {member} 0 {low} {count}",
        "XAUTOCLAIM {stream} {group} {member} 10000 - JUSTID",
        "XDELEX {stream} {refs} {ids}", *["XACKDEL {stream} {group} {refs} {ids}"] * 2,
        *["XNACK {stream} {group} {nack} {ids} {release}"] * 3, "XTRIM {stream} {trim}",
        *["XREADGROUP GROUP {group} {member} {count} CLAIM {idle} STREAMS {stream} >"] * 3,
        "XREADGROUP GROUP {group} {member} CLAIM {idle} NOACK STREAMS {stream} @t > {id}",
        *["XADD @i NOMKSTREAM {once} * {item} v {item} w"] * 3,
        "XADD @i NOMKSTREAM {once} {trim} * f v", "XADD @i {ahead}-* f v", "XINFO STREAM @i",
        "XCFGSET @i IDMP-MAXSIZE {n}", "XIDMPRECORD @i {producer} {item} {ahead}-{ms}", "WATCH @i",
        "COPY {stream} {stream} REPLACE",
        "XINFO GROUPS {stream}", "XINFO CONSUMERS {stream} {group}", "XINFO STREAM {stream}",
        "XINFO STREAM {stream} FULL {count}",
        "DEL {key}", "EXISTS {key} {key}", "TYPE {key}", "RENAME {key} {key}",
        "RENAMENX {key} {key}", "EXPIRE {key} 9000 {condition}", "PERSIST {key}", "KEYS @{glob}",
        "WATCH {key}", "MULTI",
    ],
    "condition": ["", "NX", "XX"],
    "glob": ["*", "?", "[ab]", "[^a]", "[s-a]*", "*\\t"],
}  # fmt: skip
# The player masks times and orders by the command, which it cannot see inside the reply to EXEC.
TIMED = re.compile(r"XINFO|XPENDING|KEYS|XREADGROUP.* CLAIM|HGETALL|SMEMBERS|S(UNION|INTER|DIFF) ")


def commands(seed):
    luck, queued = random.Random(seed), None
    for step in range(STEPS):
        text, grammar = "{command}", GRAMMAR | {"top": [str(step * 10 // STEPS)]}
        if seed // 2 % 2:
            grammar = values.GRAMMAR
        while match := re.search(r"\{(\w+)\}", text):
            text = text.replace(match[0], luck.choice(grammar[match[1]]), 1)
        if queued == 0:
            text, queued = "EXEC", None
        elif queued and TIMED.match(text):
            continue
        elif queued or text == "MULTI":
            queued = queued - 1 if queued else 4
        yield text


def listen(run):
    run.connection("a").call("CONFIG", "SET", "notify-keyspace-events", "KAnmoc")
    run.connection("listener").call("PSUBSCRIBE", f"__keyspace@0__:{run.prefix}*")


def outcome(run, step):
    """The reply, and the notifications that came with it."""
    frames, listener = run.perform(step, None), run.connections.get("listener")
    if listener is not None:
        listener.send(encode(["PING"]))
        while len((frame := listener.read()).items) == 4:
            frames.append(f"{frame.items[3].text} @{frame.items[2].text.partition(run.prefix)[2]}")
    return "; ".join(frames)


def compare(seed, ports, notifies=False):
    """Returns a report if they differ."""
    runs = [Run(("127.0.0.1", port), 5, 2 + seed % 2) for port in ports]
    story = []
    try:
        for run in runs if notifies else ():
            listen(run)
        for text in commands(seed):
            step = Step(0, text, "a", ">", text.split(), {})
            ours, theirs = (outcome(run, step) for run in runs)
            if ours != theirs:
                return "\n".join(
                    [
                        *story,
                        f"FAIL seed {seed}: {text}",
                        f"  Leveret {ours}",
                        f"  Redis   {theirs}",
                    ]
                )
            story.append(f"{text}  -> {ours}")
        return None
    finally:
        for run in runs:
            run.clean_up()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--redis", type=int, required=True, help="Redis's port on 127.0.0.1")
    parser.add_argument("--sequences", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument(
        "--notifications", action="store_true", help="turn them on in both, and compare them too"
    )
    options, different = parser.parse_args(), 0
    with (
        tempfile.TemporaryDirectory() as data,
        BrokerProcess("--data-dir", data, "--redis-port", 0) as broker,
    ):
        ports = broker.ports["resp"], options.redis
        for seed in range(options.first_seed, options.first_seed + options.sequences):
            if report := compare(seed, ports, options.notifications):
                different += 1
                print(report, end="\n\n", flush=True)
    print(f"{options.sequences - different} agreed, {different} differed")
    return 1 if different else 0


if __name__ == "__main__":
    sys.exit(main())
