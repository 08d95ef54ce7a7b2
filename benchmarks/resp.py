"""redis-benchmark on Leveret and on Redis, in turn."""

import csv
import subprocess
from statistics import median

from benchmarks import brokers
from conformance.bulk import Resp, command

COMMANDS = ("SET", "LPUSH", "RPOP", "ZADD", "XADD")
RUNS = 3
SYNCED = ("--appendonly", "yes", "--appendfsync", "always")
# Name: Leveret's flags, Redis's, the depth of the pipeline, and how many requests.
MODES = {
    "in memory": (["--in-memory"], (), 1, 100_000),
    "in memory, `-P 32`": (["--in-memory"], (), 32, 1_000_000),
    "on disk": ([], SYNCED, 1, 50_000),
}


def _rates(port, depth, requests):
    with Resp(port) as client:
        client.do(command("FLUSHALL"))
    flags = f"-p {port} -P {depth} -n {requests} -t {','.join(COMMANDS)} --csv"
    done = subprocess.run(["redis-benchmark", *flags.split()], capture_output=True, check=True)
    return {row["test"]: float(row["rps"]) for row in csv.DictReader(done.stdout.decode().split())}


def measure():
    yield "Mode", "Command", "Ratio", "Leveret /s", "Redis /s"
    for mode, (our_flags, their_flags, *load) in MODES.items():
        with (
            brokers.leveret("--redis-port", 0, *our_flags) as leveret,
            brokers.redis(*their_flags) as redis,
        ):
            ports = leveret.ports["resp"], redis.port
            rounds = [[_rates(port, *load) for port in ports] for _ in range(RUNS)]
        for name in COMMANDS:
            ratio = median(ours[name] / theirs[name] for ours, theirs in rounds)
            rates = [f"{median(each[index][name] for each in rounds):,.0f}" for index in (0, 1)]
            yield mode, name, f"{ratio:.2f}x", *rates
