"""Backs up a large backlog under load, restores it, and checks every message."""

import argparse
import multiprocessing
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pika
import psutil

from conformance.bulk import Amqp, declare, message, method
from conformance.process import BrokerProcess, api

BODY_BYTES = 10_000
AT_ONCE = 100
LONGEST_WAIT_SECONDS = 1
MEGABYTE = 1_000_000


def body(queue, number):
    return f"{queue:<8}{number:012}".encode() * (BODY_BYTES // 20)


class Feeder:
    """Publishes numbered messages, and waits for their confirms."""

    def __init__(self, port, queue):
        self.sent, self._queue, self._client = 0, queue, Amqp(port)
        self._client.do(declare(queue), method("confirm.select"))

    def send(self, count):
        """Returns the seconds until the last was confirmed."""
        bodies = [body(self._queue, self.sent + each) for each in range(count)]
        frames = b"".join(message(self._queue, each, delivery_mode=2) for each in bodies)
        self.sent += count
        return self._client.until(b"\0\x3c\0\x50" + self.sent.to_bytes(8), sending=frames)


def feed(port, queue, at_once, confirmed, longest):
    feeder = Feeder(port, queue)
    while True:
        longest.value = max(feeder.send(at_once), longest.value)
        confirmed.value = feeder.sent


def run(*words):
    started = time.monotonic()
    subprocess.run([sys.executable, "-m", "leveret", *map(str, words)], check=True)
    return time.monotonic() - started


def check(broker, queue, at_least):
    with pika.BlockingConnection(pika.URLParameters(broker.url)) as connection:
        channel = connection.channel()
        count = channel.queue_declare(queue, passive=True).method.message_count
        assert count >= at_least, f"{queue} has {count} messages, and {at_least} were confirmed"
        deliveries = channel.consume(queue, auto_ack=True, inactivity_timeout=30)
        for number, (_, _, found) in zip(range(count), deliveries, strict=False):
            assert found == body(queue, number), f"message {number} of {queue} is wrong"
    print(f"{queue}: {count:,} messages, whole and in order")


def back_up_under_load(broker, folder, file):
    """Returns what had been confirmed at its start, and the longest wait for a confirm."""
    loads = {"flood": AT_ONCE, "single": 1}
    confirmed = {queue: multiprocessing.Value("q") for queue in loads}
    longest = {queue: multiprocessing.Value("d") for queue in loads}
    for queue, at_once in loads.items():
        arguments = broker.port, queue, at_once, confirmed[queue], longest[queue]
        multiprocessing.Process(target=feed, args=arguments, daemon=True).start()
    time.sleep(3)
    before = {queue: each.value for queue, each in confirmed.items()}
    print(f"before it, the longest wait was {max(each.value for each in longest.values()):.3f} s")
    for each in longest.values():
        each.value = 0
    process = psutil.Process(broker.process.pid)
    memory = peak = process.memory_info().rss
    started, is_purged = time.monotonic(), False
    command = [sys.executable, "-m", "leveret", "backup", file, "--data-dir", folder]
    with subprocess.Popen(command) as backup:
        while backup.poll() is None:
            if not is_purged and file.with_suffix(".partial").exists():
                # Its pages are the last to be copied, and the flood now writes over them.
                api(broker, "queues/%2F/purged/contents", method="DELETE")
                is_purged = True
            peak = max(peak, process.memory_info().rss)
            time.sleep(0.05)
    assert (backup.returncode, is_purged) == (0, True)
    seconds, meanwhile = time.monotonic() - started, confirmed["flood"].value - before["flood"]
    print(f"it took {seconds:.1f} s, in which {meanwhile * BODY_BYTES // MEGABYTE} MB came in")
    print(f"the broker's memory went from {memory // MEGABYTE} to at most {peak // MEGABYTE} MB")
    time.sleep(3)  # For whatever the backup has put off.
    for each in multiprocessing.active_children():
        each.terminate()
    return before, max(each.value for each in longest.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=2000, help="of the backlog")
    size = parser.parse_args().megabytes * MEGABYTE
    with tempfile.TemporaryDirectory() as temporary:
        folder, file = Path(temporary, "data"), Path(temporary, "backup")
        if shutil.disk_usage(temporary).free < 4 * size:
            sys.exit(f"this needs {4 * size // MEGABYTE} MB in {temporary}")
        with BrokerProcess("--data-dir", folder) as broker:
            feeders = {queue: Feeder(broker.port, queue) for queue in ("kept", "purged")}
            for feeder in feeders.values():
                while feeder.sent * BODY_BYTES < size // 2:
                    feeder.send(10 * AT_ONCE)
            confirmed, longest = back_up_under_load(broker, folder, file)
        shutil.rmtree(folder)
        print(f"the restore took {run('restore', file, '--data-dir', folder):.1f} s")
        with BrokerProcess("--data-dir", folder) as broker:
            for queue, count in ({q: each.sent for q, each in feeders.items()} | confirmed).items():
                check(broker, queue, count)
    print(f"the longest wait for a confirm was {longest:.3f} s")
    sys.exit(longest > LONGEST_WAIT_SECONDS)


if __name__ == "__main__":
    main()
