"""What RabbitMQ's own tools print, and their exit codes.

To add a command, add its `$` line to transcript.txt. Then record, with RabbitMQ's tools on the
PATH and their broker fresh:  python -m tests.cli.transcript PORT
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from tests.helpers import connect

FILE = Path(__file__).with_suffix(".txt")


def set_the_scene(broker):
    """The connection has to stay open."""
    connection = connect(broker, heartbeat=0)
    channel = connection.channel()
    channel.confirm_delivery()
    channel.queue_declare("jobs", durable=True, arguments={"x-max-length": 10, "x-expires": 10**8})
    channel.queue_declare("safe", durable=True, arguments={"x-queue-type": "quorum"})
    channel.exchange_declare("sorter", "headers", arguments={"alternate-exchange": "rest"})
    channel.queue_bind("jobs", "sorter", "key", {"a": 1, "b": [True, "x"], "c": {"d": None}})
    for _ in range(3):
        channel.basic_publish("", "jobs", b"hello")
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume("jobs", lambda *_: None, consumer_tag="worker")
    return connection


def entries():
    """Each command, with the lines that follow it."""
    blocks = re.split(r"(?m)^\$ ", FILE.read_text())[1:]
    return [(command, lines) for command, *lines in map(str.splitlines, blocks)]


def outcome(done):
    text = re.sub(r"<\w+@[\w.-]+>", "<pid>", done.stdout)
    return [*re.sub(r"\w+@[\w-]+", "<node>", text).splitlines(), f"[exit {done.returncode}]"]


if __name__ == "__main__":
    scene, recorded = set_the_scene(SimpleNamespace(port=int(sys.argv[1]))), []
    for command, _ in entries():
        done = subprocess.run(shlex.split(command), capture_output=True, text=True, input="")
        recorded += [f"$ {command}", *outcome(done)]
    FILE.write_text("\n".join(recorded) + "\n")
