"""RabbitMQ's own load tool, PerfTest, on Leveret and on RabbitMQ, in turn."""

import re
import shutil
import subprocess
from pathlib import Path
from statistics import median

from benchmarks import brokers, rates
from conformance.bulk import Amqp, method
from conformance.rabbitmq import RabbitMq

POM = Path(__file__).with_suffix(".xml")
JARS = Path(__file__).parent.parent / "build" / "perftest"
WARM_UP_SECONDS, SECONDS = 6, 8  # Java is slow until it has compiled its busy code.
QUEUE = "load"
DURABLE = "--size 1000 --qos 500 --confirm 500 --flag persistent"
WORKLOADS = (
    "--autoack",
    "--size 1000 --qos 500",
    DURABLE,
    "--size 1000 --qos 500 --confirm 500 --quorum-queue",
)
# It prints such a line each second.
SAMPLE = re.compile(r"received: (\d+) msg/s.* consumer latency: (?:\d+/){4}(\d+)")


def fetch():
    if not shutil.which("mvn"):
        raise SystemExit("mvn must be on the PATH: see docs/development.md")
    goal = "dependency:copy-dependencies", f"-DoutputDirectory={JARS}"
    subprocess.run(["mvn", "--batch-mode", "--quiet", "--file", POM, *goal], check=True)


def _samples(broker, flags):
    """For each second: the messages received, their p99 in µs, and the broker's CPU so far."""
    java = "java", "-cp", JARS / "*", "com.rabbitmq.perf.PerfTest"
    common = f"--uri {broker.url} --queue {QUEUE} --time {WARM_UP_SECONDS + SECONDS}"
    command = [*java, *common.split(), *flags.split()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        for line in process.stdout:
            if found := SAMPLE.search(line):
                yield int(found[1]), int(found[2]), brokers.cpu_seconds(broker)
    if process.returncode:
        raise SystemExit(f"PerfTest {flags} has exited with status {process.returncode}")


def run(broker, flags):
    """Returns the messages a second, the microseconds of CPU for each, and the p99 in ms."""
    (*_, cpu_before), *samples = list(_samples(broker, flags))[WARM_UP_SECONDS - 1 :]
    with Amqp(broker.port) as client:
        client.do(method("queue.delete", queue=QUEUE))
    received, p99s, cpu = zip(*samples, strict=True)
    messages = sum(received)
    return messages / len(samples), 1e6 * (cpu[-1] - cpu_before) / messages, median(p99s) / 1000


def measure():
    yield *rates.HEADINGS, "Leveret p99 ms", "RabbitMQ p99 ms"
    fetch()
    with RabbitMq() as rabbitmq, brokers.leveret() as leveret:
        for flags in WORKLOADS:
            (*ours, our_p99), (*theirs, their_p99) = run(leveret, flags), run(rabbitmq, flags)
            yield f"`{flags}`", *rates.row([ours + theirs]), f"{our_p99:.1f}", f"{their_p99:.1f}"
