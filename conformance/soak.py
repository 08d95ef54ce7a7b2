"""Keeps a broker busy with clients that come and go, and checks that memory and disk stay flat."""

import argparse
import itertools
import random
import tempfile
import time
from pathlib import Path
from statistics import median

import psutil

from conformance.bulk import DELIVER, Amqp, Resp, command, declare, message, method
from conformance.crash.ledger import require
from conformance.process import BrokerProcess, api

SAMPLES = 20
BATCH = 50
ALLOWED_GROWTH = {"memory MB": 5, "disk MB": 5, "open files": 5}


def _amqp_visit(broker, luck, number):
    """Leaves without a word, and with messages unacked."""
    own, shared = f"own-{number}", luck.choice(["classic", "quorum", "stream"])
    body = bytes(luck.choice([10, 1000, 20_000]))
    with Amqp(broker.port) as client:
        client.do(
            declare(shared, queue_type=shared, max_length_bytes=2_000_000),
            method("queue.declare", queue=own, exclusive=True, arguments={"x-message-ttl": 9999}),
            method("queue.bind", queue=own, exchange="amq.topic", routing_key=f"{own}.#"),
            method("confirm.select"),
            method("basic.qos", prefetch_count=BATCH),
            message(shared, body, delivery_mode=2) * BATCH,
            message(own, body, "amq.topic") * BATCH,
            message(f"nowhere-{number}"),
        )
        client.until(DELIVER, BATCH, method("basic.consume", queue=own))
        client.do(
            method("basic.ack", delivery_tag=BATCH // 2, multiple=True),
            method("basic.consume", queue=shared),
        )


def _redis_visit(broker, luck, number):
    key = f"list-{number}"
    with Resp(broker.ports["resp"]) as client:
        client.do(
            command("RPUSH", key, *range(BATCH)),
            command("PEXPIRE", key, 500),
            command("XADD", "events", "MAXLEN", 1000, "*", "n", number),
            command("XGROUP", "CREATE", "events", key, 0),
            command("XREADGROUP", "GROUP", key, "c", "COUNT", 5, "STREAMS", "events", ">"),
            command("XGROUP", "DESTROY", "events", key),
        )
        last = command("SUBSCRIBE", key), command("BLPOP", f"empty-{number}", 0)
        client.socket.sendall(luck.choice(last))


def _sample(broker, folder):
    process = psutil.Process(broker.process.pid)
    disk = sum(path.stat().st_size for path in Path(folder).iterdir())
    figures = process.memory_info().rss / 1e6, disk / 1e6, process.num_fds()
    return dict(zip(ALLOWED_GROWTH, figures, strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = parser.parse_args().minutes * 60 / SAMPLES
    luck, numbers, samples = random.Random(1), itertools.count(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        BrokerProcess("--data-dir", folder, "--redis-port", 0) as broker,
    ):
        for _ in range(SAMPLES):
            deadline = time.monotonic() + seconds
            while time.monotonic() < deadline:
                number = next(numbers)
                _amqp_visit(broker, luck, number)
                _redis_visit(broker, luck, number)
                api(broker, luck.choice(["overview", "queues", "connections"]))
                time.sleep(0.01)
            samples.append(_sample(broker, folder))
            shown = "   ".join(f"{name} {value:.1f}" for name, value in samples[-1].items())
            print(f"{2 * (number + 1):7} connections   {shown}", flush=True)
    require([line for line in broker.lines if "[ERROR]" in line], "errors were logged")
    quarter = SAMPLES // 4
    for name, allowed in ALLOWED_GROWTH.items():
        series = [each[name] for each in samples]
        growth = median(series[-quarter:]) - median(series[quarter : 2 * quarter])
        print(f"{name}: {growth:+.1f} from the second quarter to the last")
        require([growth] * (growth > allowed), f"{name} grew")


if __name__ == "__main__":
    main()
