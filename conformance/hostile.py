"""Misbehaves towards a broker whose memory is capped, while a healthy client carries on."""

import argparse
import resource
import tempfile
import time
from pathlib import Path

from conformance.amqp import hostile as amqp
from conformance.amqp1 import hostile as amqp1
from conformance.bulk import Bystander
from conformance.crash.ledger import require
from conformance.mqtt import hostile as mqtt
from conformance.process import BrokerProcess, allow_many_sockets, api
from conformance.resp import hostile as resp
from conformance.stomp import hostile as stomp
from conformance.stream import hostile as stream

MEMORY_CAP = 2**30
CASE_SECONDS = 30
ROUND_TRIP_SECONDS = 1
CASES = [case for each in (amqp, amqp1, stream, mqtt, stomp, resp) for case in each.CASES]


def _cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))


def run(case):
    with tempfile.TemporaryDirectory() as folder:
        conf = Path(folder, "rabbitmq.conf")
        conf.write_text(f"total_memory_available_override_value = {MEMORY_CAP}")
        flags = "--data-dir", folder, "--config", conf, "--redis-port", 0, "--stream-port", 0
        flags += "--mqtt-port", 0, "--stomp-port", 0
        with BrokerProcess(*flags, preexec_fn=_cap_memory) as broker:
            api(broker, "overview")
            started = time.monotonic()
            with Bystander(broker.port) as bystander:
                case(broker)
            seconds = time.monotonic() - started
            peak = Path(f"/proc/{broker.process.pid}/status").read_text().split("VmHWM:")[1]
    print(
        f"{case.__name__.replace('_', ' '):36} {seconds:5.1f} s"
        f"   peak {int(peak.split()[0]) // 1000:4} MB"
        f"   longest round trip {bystander.longest * 1000:4.0f} ms",
        flush=True,
    )
    require([line for line in broker.lines if "internal error" in line], "the broker failed")
    require([seconds] * (seconds > CASE_SECONDS), "took too long")
    require([bystander.longest] * (bystander.longest > ROUND_TRIP_SECONDS), "stalled the others")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "word", nargs="?", default="", help="only the cases with this in their name"
    )
    word = parser.parse_args().word
    allow_many_sockets()
    for case in [case for case in CASES if word in case.__name__] or parser.error("no such case"):
        run(case)


if __name__ == "__main__":
    main()
